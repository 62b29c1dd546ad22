"""Memory and disk on Ray: against the numbers of clients and workers, and over a long run."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from common import print_table, watch_run, work_folder


def against_clients(path: str, folder: Path) -> Iterator[list[object]]:
    """Every client trains and keeps a private model. The data is the same, however many share it."""
    for clients, workers in ((20, 1), (20, 2), (200, 2)):
        keys = {
            "dataset.name": "cifar100",
            "dataset.path": path,
            "method.name": "fedproto",
            "model.name": "[cnn,resnet8]",
        }
        keys |= {"stream.tasks": 1, "stream.rounds": 1, "stream.train_per_class": 20, "train.epochs": 1}
        samples = watch_run(
            keys | {"stream.clients": clients, "engine.workers": workers}, folder / f"{clients}-{workers}"
        )
        yield [clients, workers, f"{max(s[1] for s in samples):,.0f}", f"{max(s[2] for s in samples):,.0f}"]


def over_time(folder: Path) -> Iterator[list[object]]:
    keys = {"method.name": "fedproto", "stream.tasks": 1, "stream.clients": 200, "stream.participation": 0.05}
    samples = watch_run(keys | {"stream.rounds": 300, "train.epochs": 1}, folder / "long")
    for first in range(0, 300, 75):
        part = [sample for sample in samples if first < sample[0] < first + 75]
        yield [f"{first + 1} to {first + 75}", f"{max(s[1] for s in part):,.0f}", f"{max(s[2] for s in part):.1f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="the CIFAR-100 files")
    with work_folder(None) as scratch:
        print_table(
            ["Clients", "Workers", "Peak memory, MiB", "State on disk, MiB"],
            against_clients(parser.parse_args().path, scratch),
        )
        print()
        print_table(["Rounds", "Peak memory, MiB", "State on disk, MiB"], over_time(scratch))
