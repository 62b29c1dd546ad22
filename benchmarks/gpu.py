"""Rounds on a machine's GPU against the same on its cores: python benchmarks/gpu.py CIFAR100"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from common import print_table, watch_run, work_folder

STREAM = {"dataset.name": "cifar100", "stream.scenario": "static", "stream.clients": 20, "stream.alpha": 100}
STREAM |= {"stream.train_per_class": 80, "stream.rounds": 5, "train.epochs": 1}
WORKLOADS = {
    "FedAvg, `resnet18-cifar`, 5 of 20 clients, batches of 64": {
        "model.name": "resnet18-cifar",
        "stream.participation": 0.25,
        "train.batch_size": 64,
    },
}
ENGINES = {"Cores": {"engine.gpus_per_client": 0}, "GPU, one worker": {"engine.workers": 1}, "GPU, default": {}}
ENGINES["GPU, all fast paths"] = {"engine.gpu_fast": True, "engine.cuda_graphs": True, "engine.precision": "bf16"}


def seconds(keys: dict[str, object], out: Path) -> float:
    """The median round without the first, which warms up, and the last, which is scored."""
    watch_run(keys, out)
    return pd.read_csv(out / "timing.csv").query("phase == 'wall' and round > 1")["seconds"][:-1].median()


def measure(data: Path, work: Path) -> Iterator[list[str]]:
    for number, (name, keys) in enumerate(WORKLOADS.items()):
        shared = STREAM | keys | {"dataset.path": data}
        cores, *others = (seconds(shared | own, work / f"{number}-{k}") for k, own in enumerate(ENGINES.values()))
        yield [name, f"{cores:.2f} s", *(f"{time:.2f} s, {cores / time:.1f} times faster" for time in others)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cifar100", type=Path)
    with work_folder(None) as folder:
        print_table(["Workload", *ENGINES], measure(parser.parse_args().cifar100, folder))
