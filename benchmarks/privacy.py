"""Test accuracy on Fashion-MNIST under differential privacy. The validation split chooses each learning rate."""

import argparse
import warnings
from pathlib import Path

from common import print_table, work_folder

import hero_flwr

SHARED = {
    "engine.name": "inprocess",
    "dataset.name": "fashion-mnist",
    "model.name": "mlp",
    "stream.scenario": "static",
    "stream.clients": 5,
    "stream.rounds": 10,
    "stream.train_per_class": 2000,
    "stream.validation": 0.1,
    "train.epochs": 1,
    "train.batch_size": 256,
    "eval.every": 0,
}
METHODS = {"fedavg": {}, "fml": {}, "fd": {}, "fedproto": {"method.lam": 0.1}}
CONDITIONS = {
    "No noise": ({"train.batch_size": 32}, (0.03, 0.1)),
    "Record, ε = 8": ({"privacy.epsilon": 8}, (1, 2)),
    "Record, ε = 1": ({"privacy.epsilon": 1}, (0.25, 0.5)),
    "Client, ε = 8": ({"privacy.epsilon": 8, "privacy.unit": "client", "privacy.clip": 0.1}, (0.1, 0.3)),
}
"""Each has its settings, and the learning rates that are tried."""

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--path", help="Fashion-MNIST's folder; without it, the data is downloaded")
    parser.add_argument("--out", type=Path, help="runs are kept here, and resume")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", hero_flwr.HeroWarning)

    def cell(folder: Path, method: str, number: int) -> str:
        condition, rates = list(CONDITIONS.values())[number]
        keys = SHARED | METHODS[method] | condition | {"method.name": method, "dataset.path": arguments.path}
        runs = {lr: hero_flwr.run(keys | {"train.lr": lr}, out=folder / f"{method}-{number}-{lr}") for lr in rates}
        best = max(rates, key=lambda lr: runs[lr].validation_accuracy)
        return f"{runs[best].accuracy:.1f} ({best})"

    with work_folder(arguments.out) as folder:
        rows = ([method, *(cell(folder, method, number) for number in range(len(CONDITIONS)))] for method in METHODS)
        print_table(["Method", *CONDITIONS], rows)
