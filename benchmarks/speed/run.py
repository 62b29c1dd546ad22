"""Seconds a round, side by side with HtFLlib and stock Flower. Use a machine that is doing nothing else."""

import argparse
import itertools
import json
import os
import shlex
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from timing import Timing, time_hero, time_peer

import hero_flwr
from hero_flwr import datasets, offline, streams

HERE = Path(__file__).resolve().parent
CORES = len(os.sched_getaffinity(0))
Row = tuple[str, str, float, float, Timing, Timing | None]
"""The workload, the peer, our seconds a round and the peer's, and the two timings."""


def shards(run: Path) -> Iterator[tuple[str, int, np.ndarray, np.ndarray]]:
    """The very samples that a finished run dealt to its clients."""
    stream = streams.load(run / "stream")
    data = datasets.load(stream.dataset)
    for split in ("train", "test"):
        for client in range(stream.plan.clients):
            chosen = stream.shards[split].of(client, 0)
            yield split, client, data.x[chosen], data.y[chosen]


def against_htfllib(arguments: argparse.Namespace, name: str, work: Path) -> Iterator[Row]:
    preset, path, group, classes, rounds, skip = {
        "cifar": ("htfl-cifar100-dirichlet", arguments.cifar100, "HtFE-img-2", 100, 3, 1),
        "har": ("htfl-har", arguments.har, "HtFE-sen-8", 6, 24, 10),
    }[name]
    keys = {"dataset.path": path, "model.name": group, "stream.rounds": rounds}
    keys |= {"method.name": f"{HERE}/timed_methods.py:FEDPROTO"}
    ours, peer = time_hero(preset, keys | arguments.keys, work / "run"), None
    if arguments.htfllib:
        for split, client, x, y in shards(work / "run"):
            (work / "dataset" / name / split).mkdir(parents=True, exist_ok=True)
            x = (x / 127.5 - 1).astype(np.float32) if x.dtype == np.uint8 else x
            np.savez_compressed(work / "dataset" / name / split / f"{client}.npz", data={"x": x, "y": y})
        (work / "system").mkdir()
        flags = f"-dev cpu -algo FedProto -lam 10 -lbs 10 -lr 0.01 -ls 1 -data {name} -m {group} -ncl {classes}"
        command = [*shlex.split(arguments.htfllib), *flags.split(), "-nc", client + 1, "-gr", rounds - 1]
        switches = {"OMP_NUM_THREADS": str(CORES), "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1", "PYTHONUNBUFFERED": "1"}
        peer = time_peer(command, "-+Round number", r"-{50} \d", work / "system", os.environ | switches)
    yield f"FedProto, {group}", "HtFLlib", ours.per_round(skip), peer.per_round(skip) if peer else np.nan, ours, peer
    alone = steps_of(work / "run", skip, rounds)["value"].sum() / (rounds - skip) / CORES
    yield "The same", "Our steps ÷ cores", ours.per_round(skip), alone, ours, None


def steps_of(run: Path, skip: int, last: int) -> pd.DataFrame:
    """The CPU seconds of each client's training steps, from the round after `skip` to `last`."""
    return hero_flwr.Result(run).table("diagnostics").query(f"name == 'step_seconds' and {skip} < round <= {last}")


def against_flower(arguments: argparse.Namespace, model: str, work: Path) -> Iterator[Row]:
    job, skip = {"epochs": 5, "batch_size": 32, "lr": 0.01}, 4 if model == "cnn" else 1
    keys = {"dataset.name": "cifar100", "dataset.path": arguments.cifar100, "model.name": model}
    keys |= {"method.name": f"{HERE}/timed_methods.py:FEDAVG", "stream.tasks": 1, "stream.clients": 20}
    keys |= {"stream.participation": 0.25, "stream.rounds": skip + 3, "stream.alpha": 1, "stream.train_per_class": 50}
    keys |= {"train.augment": True, **{f"train.{key}": value for key, value in job.items()}}
    ours, peers = time_hero("", keys | arguments.keys, work / "run"), {}
    for split, client, x, y in shards(work / "run"):
        (work / split).mkdir(exist_ok=True)
        np.savez(work / split / f"{client}.npz", x=x.transpose(0, 2, 3, 1), y=y)
    trace = streams.load(work / "run" / "stream").plan.participation[0]
    (work / "job.json").write_text(json.dumps(job | {"model": model, "clients": 20, "rounds": trace}))
    for workers in (count for count in range(1, 6) if CORES % count == 0 and arguments.flower):
        environment = os.environ | offline.local_ray_environment(work) | {"FLWR_LOG_LEVEL": "ERROR"}
        peers[workers] = time_peer(
            [*shlex.split(arguments.flower), work, workers], "round 0 done", r"round [1-9]\d* done", work, environment
        )
    workers, peer = min(peers.items(), key=lambda item: item[1].per_round(skip), default=(0, None))
    seconds = peer.per_round(skip) if peer else np.nan
    yield f"FedAvg, `{model}`", f"Stock Flower, {workers} workers", ours.per_round(skip), seconds, ours, peer
    steps = steps_of(work / "run", skip, skip + 2)
    alone = steps["value"].sum() / 2 / CORES
    yield (
        f"FedAvg, `{model}`, without evaluation",
        "Our steps ÷ cores",
        ours.per_round(skip, skip + 2),
        alone,
        ours,
        None,
    )
    packed = steps.groupby("round")["value"].agg(best_packing).mean()
    yield "The same", "Our steps, whole clients packed best", ours.per_round(skip, skip + 2), packed, ours, None


def best_packing(seconds: Sequence[float]) -> float:
    """The shortest round that these clients allow, when each stays on one core."""
    choices = itertools.product(range(min(CORES, len(seconds))), repeat=len(seconds))
    return min(np.bincount(cores, seconds).max() for cores in choices)


def against_fewer_clients(arguments: argparse.Namespace, _: str, work: Path) -> Iterator[Row]:
    """Shards have the same size on both sides, and are tiny, so that training hides no cost of the engine."""
    keys = {"dataset.name": "cifar100", "dataset.path": arguments.cifar100, "stream.tasks": 1, "stream.rounds": 12}
    keys |= {"engine.workers": CORES}  # so that no round runs before Ray is up
    timings = []
    for clients in (2000, 200):
        sizes = {
            "stream.clients": clients,
            "stream.participation": 20 / clients,
            "stream.train_per_class": clients // 25,
        }
        timings.append(time_hero("", keys | sizes | {"stream.alpha": 100} | arguments.keys, work / str(clients)))
    many, few = timings
    yield "FedAvg, `mlp`, 2,000 clients", "200 clients", many.per_round(1, 11), few.per_round(1, 11), many, few


WORKLOADS = {
    "cifar": against_htfllib,
    "har": against_htfllib,
    "cnn": against_flower,
    "resnet18": against_flower,
    "clients": against_fewer_clients,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cifar100", type=Path, required=True)
    parser.add_argument("--har", type=Path, required=True, help="as PFLlib's generator writes it")
    parser.add_argument("--htfllib", help="the command that starts HtFLlib, as in 'python /abs/HtFLlib/system/main.py'")
    parser.add_argument("--flower", default=shlex.join([sys.executable, f"{HERE}/stock_flower.py"]), help="likewise")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--plain", dest="keys", action="store_const", const={"engine.fast": False}, default={})
    arguments = parser.parse_args()
    print("| Workload | Peer | s a round | Peer's | Peer's ÷ ours | To round 1, s | Whole run, s | Peak PSS, MiB |")
    print("|---" * 8 + "|")
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as work:
            for workload, against, seconds, theirs, *sides in WORKLOADS[name](arguments, name, Path(work)):
                start_up = " / ".join(f"{side.start_up:.1f}" for side in sides if side)
                whole = " / ".join(f"{side.ends[-1]:.0f}" for side in sides if side)
                memory = " / ".join(f"{side.peak_mb:,.0f}" for side in sides if side)
                figures = f"{seconds:.2f} | {theirs:.2f} | {theirs / seconds:.2f} | {start_up} | {whole} | {memory}"
                print(f"| {workload} | {against} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
