"""`hero sweep --dry-run --estimate` against the sweep itself, as ratios of predicted to actual.

    python benchmarks/estimate.py [NAME...] [--path FASHION_MNIST] [--cpu]

`--cpu` counts CPU seconds, for a machine that does other work. It leaves out the sweeps on Ray.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from common import print_table

FASHION: dict[str, Any] = {"extends": "fashion-mlp", "engine.name": "inprocess"}
SWEEPS: dict[str, dict[str, Any]] = {
    "tuned": {
        "engine.name": "inprocess",
        "stream.rounds": 10,
        "sweep": {"method": ["fedavg", "fedprox"], "seed": [0, 1]},
        "tune.train.lr": [0.01, 0.1],
        "keep_state": False,
    },
    "replay": FASHION
    | {
        "sweep": {"method": ["replay", "joint"], "setting": ["easy", "joint-hard"]},
        "per_method.replay.train.replay": 200,
    },
    "stage-ends": FASHION | {"sweep.method": ["fot", "fedcbdr", "fedweit"]},
    "evaluation": FASHION
    | {"stream.tasks": 1, "stream.rounds": 40, "eval.every": 4, "sweep.method": ["fedproto", "local", "fml"]},
    "ten-tasks": FASHION | {"stream.tasks": 10, "stream.rounds": 20, "sweep.method": ["joint"]},
    "ray": FASHION | {"engine.name": "ray", "sweep": {"method": ["fedavg", "fedproto"], "seed": [0, 1, 2]}},
}
ESTIMATE = """
import json, sys, time
import hero_flwr
from hero_flwr.engine.common.allocator import keep_freed_memory
from hero_flwr.sweeps import probe
keep_freed_memory()
probe.clock = getattr(time, sys.argv[2])
print(json.dumps(hero_flwr.sweep(sys.argv[1], dry_run=True, estimate=True).estimate))
"""


def actual(config: Path, out: Path, cpu: bool) -> tuple[float, float, float]:
    """Seconds, MiB on disk at the end, and the peak MiB of all its processes, with shared pages counted once."""
    started, peak, used = time.perf_counter(), 0, 0.0
    command = [sys.executable, "-m", "hero_flwr", "sweep", str(config), "--out", str(out)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            used = sum(process.cpu_times()[:2])
            family = process.children(recursive=True)
            own = process.memory_info().rss
            peak = max(peak, own + sum(member.memory_full_info().pss for member in family))
        time.sleep(0.5)
    if process.returncode:
        raise SystemExit(f"The sweep {config.stem} failed.")
    disk = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
    return used if cpu else time.perf_counter() - started, disk / 2**20, peak / 2**20


def compare(name: str, path: str | None, cpu: bool) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        config = Path(scratch, f"{name}.yaml")
        config.write_text(json.dumps(SWEEPS[name] | {"paths.fashion-mnist": path}))
        started, clock = time.perf_counter(), "process_time" if cpu else "perf_counter"
        found = json.loads(subprocess.check_output([sys.executable, "-c", ESTIMATE, config, clock]))
        took = time.perf_counter() - started
        predicted = (3600 * found["hours"], found["disk_mb"], found["memory_mb"])
        pairs = zip(predicted, actual(config, Path(scratch, "out"), cpu), strict=True)
    return [name, *(f"{guess:,.0f} / {real:,.0f} = {guess / real:.2f}" for guess, real in pairs), f"{took:.0f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(SWEEPS))
    parser.add_argument("--path", help="The folder of Fashion-MNIST. Unset, it is downloaded.")
    parser.add_argument("--cpu", action="store_true")
    given = parser.parse_args()
    names = given.names or [name for name, keys in SWEEPS.items() if not (given.cpu and keys["engine.name"] == "ray")]
    header = ["Sweep", "Seconds", "Disk, MiB", "Memory, MiB", "Seconds to estimate"]
    print_table(header, (compare(name, given.path, given.cpu) for name in names))
