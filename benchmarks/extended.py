"""HERO-Extended's methods beside FedAvg, approximations too: python benchmarks/extended.py DATA [STUDY...]

DATA is Fashion-MNIST's folder, or CIFAR-100's for the studies on a frozen ViT.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, stdev

from common import print_table, work_folder

import hero_flwr
from hero_flwr.config.reading import parse_overrides
from hero_flwr.reports.formats import title

AFFCL_CLIP = {"per_method.affcl.method.replay_clip": 10}
"""Without it, AF-FCL diverges on some seeds under the preset's SGD."""
STUDIES = {
    "personalized": ("personalized", {}, "fedavg fedala fedas fedl2p"),
    "personalized-class-il": ("incremental", {"stream.alpha": 0.1}, "fedavg fedala fedas fedl2p"),
    "domain": ("domain", {}, "fedavg feddbe fedomg"),
    "incremental": ("incremental", {}, "fedavg fedcil fot fedssi"),
    "incremental-domain-il": ("domain", {"stream.rho": 0}, "fedavg fot fedssi"),
    "online": ("online", {}, "fedavg replay ofcl"),
    "heterogeneous": ("heterogeneous", AFFCL_CLIP, "fedavg replay fedweit affcl stamp fedagc can"),
    "pretrained": ("pretrained", {}, "fedavg pilora pfedmxf"),
    "pretrained-heterogeneous": ("pretrained", {"stream.rho": 1}, "fedavg fedta"),
}
"""The track whose sweep is run, what the study changes in it, and its methods."""
HEADER = ["Study", "Method", "AFA", "ΔAFA", "AF", "B10", "MiB up / down"]


def spread(numbers: list[float], sign: str = "") -> str:
    return f"{fmean(numbers):{sign}.1f}" + (f" ± {stdev(numbers):.1f}" if len(numbers) > 1 else "")


def measure(study: str, given: argparse.Namespace, work: Path) -> Iterator[list[str]]:
    track, keys, names = STUDIES[study]
    keys = keys | {"dataset.path": given.data, "sweep.method": names.split(), **parse_overrides(given.set)}
    done = hero_flwr.sweep(f"hero-extended-{track}", out=work / study, progress=True, **keys)
    if done.failed:
        raise SystemExit(done.failed[0]["error"])
    rows = {name: [result.summary for result in done.results if result.method == name] for name in names.split()}
    for name, runs in rows.items():
        gains = [run["afa"] - base["afa"] for run, base in zip(runs, rows["fedavg"], strict=True)]
        others = [f"{fmean(run[key] for run in runs):.1f}" for key in ("af", "b10")]
        sizes = [f"{fmean(run[f'payload_bytes_{way}'] for run in runs) / 2**20:.0f}" for way in ("up", "down")]
        scores = [spread([run["afa"] for run in runs]), "" if name == "fedavg" else spread(gains, "+")]
        yield [study, title(runs[0]), *scores, *others, " / ".join(sizes)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("studies", nargs="*", help=f"of {', '.join(STUDIES)}; default: those on Fashion-MNIST")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the sweeps")
    arguments = parser.parse_args()
    if unknown := set(arguments.studies) - set(STUDIES):
        parser.error(f"there is no study {unknown.pop()}")
    chosen = arguments.studies or [study for study, (track, *_) in STUDIES.items() if track != "pretrained"]
    with work_folder(arguments.keep) as folder:
        print_table(HEADER, (row for study in chosen for row in measure(study, arguments, folder)))
