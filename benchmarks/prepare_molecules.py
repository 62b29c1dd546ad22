"""Time and memory to prepare 440,000 molecules, and to start again: python benchmarks/prepare_molecules.py OGB_FOLDER

The folder's molecules are repeated. Each copy's SMILES get another ring, so no SMILES occurs twice, and there
are about as many scaffolds as in a real collection of this size: nothing is gained by remembering a molecule.
"""

import argparse
import gzip
import itertools
import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
from common import print_table, work_folder

RAW = ("node-feat", "edge-feat", "edge", "num-node-list", "num-edge-list", "graph-label")


def repeat(source: Path, target: Path, count: int) -> int:
    table = pd.read_csv(source / "mapping/mol.csv.gz")
    copies = -(-count // len(table))
    for name in ("raw", "mapping", "split/scaffold"):
        (target / name).mkdir(parents=True)
    for name in RAW:
        (target / f"raw/{name}.csv.gz").write_bytes((source / f"raw/{name}.csv.gz").read_bytes() * copies)
    rings = [f"O=C9N{''.join(atoms)}9" for atoms in itertools.product("CNS", repeat=4)]
    if copies > len(rings):
        raise SystemExit(f"{source} is too small: it would be repeated more than {len(rings)} times.")
    whole = pd.concat(table.assign(smiles=table["smiles"] + f".{ring}") for ring in rings[:copies])
    (target / "mapping/mol.csv.gz").write_bytes(gzip.compress(whole.to_csv(index=False).encode(), 1))
    (target / "split/scaffold/test.csv").write_text("".join(f"{row}\n" for row in range(0, len(whole), 10)))
    return len(whole)


def measure(step: str, arguments: list[str], cache: Path) -> list[str]:
    started = time.perf_counter()
    command = [sys.executable, "-m", "hero_flwr", *arguments]
    process = subprocess.Popen(command, stdout=sys.stderr, env=os.environ | {"HERO_CACHE": str(cache)})
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{step} failed")
    seconds = (usage.ru_utime + usage.ru_stime, time.perf_counter() - started)
    return [step, *(f"{value:.1f}" for value in seconds), f"{usage.ru_maxrss / 1024:.0f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="an OGB molecule folder, such as ogbg_moltox21")
    parser.add_argument("--molecules", type=int, default=440_000)
    parser.add_argument("--reader", choices=["ogbg-molpcba", "smiles"], default="ogbg-molpcba")
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the data and the cache")
    given = parser.parse_args()
    with work_folder(given.keep) as work:
        total = repeat(given.folder, work / "data", given.molecules)
        path = work / "data" / ("mapping" if given.reader == "smiles" else "")
        data = ["data", given.reader, "--path", str(path)]
        stream = ["stream", "molpcba", f"dataset.name={given.reader}", f"dataset.path={path}", "stream.tasks=25"]
        steps = {
            f"Prepare {total:,} molecules": data,
            "Open them again": data,
            "Open them and make a stream, G = 25": [*stream, "--out", str(work / "stream")],
        }
        rows = [measure(step, arguments, work / "cache") for step, arguments in steps.items()]
        print_table(["Step", "CPU seconds", "Wall seconds", "Peak MiB"], rows)
