"""AFA / AF / B10 of the baselines on Fashion-MNIST, in four of HERO's settings."""

import argparse
from pathlib import Path

import numpy as np
from common import print_table, work_folder

import hero_flwr

SETTINGS = {"Easy": (100, 0), "Mild": (10, 0.5), "Rho-hard": (100, 1), "Joint-hard": (0.1, 1)}
METHODS = {
    "Local-Only": {"method": "local"},
    "FedAvg": {},
    "FedAvg, `method.weighting=equal`": {"method.weighting": "equal"},
    "FedAvg, `train.replay=100`": {"train.replay": 100},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="the Fashion-MNIST files")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    with work_folder(arguments.out) as folder:

        def cell(number: int, keys: dict, setting: str) -> str:
            stream = dict(zip(("alpha", "rho"), SETTINGS[setting], strict=True))
            shared = {"dataset.path": arguments.path, "stream": stream, "engine": "inprocess", **keys}
            results = [
                hero_flwr.run("fashion-mlp", out=folder / f"{number}-{setting}-{seed}", seed=seed, **shared)
                for seed in range(arguments.seeds)
            ]
            return " / ".join(f"{np.mean([r.summary[key] for r in results]):.0f}" for key in ("afa", "af", "b10"))

        rows = ([name, *(cell(n, keys, s) for s in SETTINGS)] for n, (name, keys) in enumerate(METHODS.items()))
        print_table(["Method", *SETTINGS], rows)
