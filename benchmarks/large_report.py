"""How long `hero report` takes over a grid of HERO-Core's shape: 2 datasets × 10 methods × 9 cells × 5 seeds.

Nothing is trained beyond one tiny run. The others are copies with logs of full size (20 clients, 10 tasks,
400 rounds) and random scores. With --recompute, their stored summaries are out of date and every log is parsed.
"""

import argparse
import itertools
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from common import print_table, work_folder

import hero_flwr
from hero_flwr import files
from hero_flwr.reports.runs import Run, read

CLIENTS, TASKS, ROUNDS, ACTIVE = 20, 10, 40, 5
LOGS = ("traffic.csv", "timing.csv")


def tiny_run(folder: Path) -> None:
    """A real run, whose traffic and timing are then replaced by those of a full-size one."""
    stream = {"clients": CLIENTS, "tasks": TASKS, "rounds": 1, "participation": ACTIVE / CLIENTS, "rho": 1}
    hero_flwr.run(out=folder, stream=stream, train={"epochs": 1}, engine={"name": "inprocess"})
    traffic, timing = ([(folder / name).read_text().partition("\n")[0].split(",")] for name in LOGS)
    for number in range(1, TASKS * ROUNDS + 1):
        stage = (number - 1) // ROUNDS
        messages = [("train", k) for k in range(ACTIVE)] + [("eval", k) for k in range(CLIENTS) if number % ROUNDS == 0]
        for (phase, k), way, carrier in itertools.product(messages, ("down", "up"), ("weights", "framing")):
            traffic.append([stage, number, phase, k, way, carrier, 44_000_000 * (carrier == "weights"), 44_000_900])
        timing += [[stage, number, k, phase, 1.5, 900, 1] for phase, k in messages]
        timing += [[stage, number, "server", phase, 0.5, 900, None] for phase in ("compute", "wall")]
    for name, rows in zip(LOGS, (traffic, timing), strict=True):
        (folder / name).write_bytes(files.csv_bytes(rows))


def derive(source: Path, folder: Path, data: str, method: int, alpha: float, rho: float, seed: int) -> None:
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("state", "report.*", "diagnostics.csv"))
    for name in ("config.yaml", "stream/config.yaml", "method.yaml"):
        content = read(folder / name)
        if name == "method.yaml":
            content["name"] = f"method-{method}"
        else:
            content |= {"seed": seed, "dataset": {"name": data, "path": None}}
            content["stream"] |= {"alpha": alpha, "rho": rho, "rounds": ROUNDS}
        if name == "config.yaml":
            content["method"]["name"] = f"method-{method}"
        files.write_yaml(folder / name, content)
    files.write_json(folder / "run.json", {"id": "0", "stream_hash": files.digest([data, alpha, rho, seed])})
    rng = np.random.default_rng([method, seed, int(10 * alpha), int(10 * rho)])
    level, rows = 60 + 3 * method - 8 * rho - 5 / (1 + alpha) + rng.normal(), []
    for stage, client in itertools.product(range(TASKS), range(CLIENTS)):
        for task, noise in enumerate(rng.normal(0, 6, stage + 1)):
            score = min(100, level * (0.8 + 0.015 * method) ** (stage - task) + noise + 10)
            rows.append([stage, ROUNDS * (stage + 1), client, task, "test", "global", "accuracy", score, 50])
    header = (source / "scores.csv").read_text().partition("\n")[0].split(",")
    (folder / "scores.csv").write_bytes(files.csv_bytes([header, *rows]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="Make the runs in this folder, or reuse them.")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--recompute", action="store_true")
    arguments = parser.parse_args()
    grid = list(itertools.product(("first", "second"), range(10), (100, 10, 0.1), (0, 0.5, 1), range(arguments.seeds)))
    with work_folder(arguments.keep) as work:
        if not (work / "tiny" / "results.csv").exists():
            tiny_run(work / "tiny")
        for job in grid:
            folder = work / "runs" / "-".join(map(str, job))
            if not folder.exists():
                derive(work / "tiny", folder, *job)
            if arguments.recompute:
                (folder / "report.json").unlink(missing_ok=True)
            elif not (folder / "report.json").exists():
                files.write_json(folder / "report.json", Run(folder).details, indent=2)  # as a run's end does
        started, command = time.perf_counter(), ["report", str(work / "runs"), "--out", str(work / "report")]
        subprocess.run([sys.executable, "-m", "hero_flwr", *command], check=True, stdout=subprocess.DEVNULL)
        wall, used = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
        counts = [len(list((work / "report").glob(pattern))) for pattern in ("tables/*.tex", "figures/*.pdf")]
        row = [len(grid), *counts, f"{wall:.1f}", f"{used.ru_utime + used.ru_stime:.1f}"]
        print_table(["Runs", "Tables", "Figures", "Seconds", "CPU seconds"], [row])


if __name__ == "__main__":
    main()
