"""Bytes at three levels, and the fixed cost of a round, in a deployment of two sites on this machine."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from common import print_table, work_folder

import hero_flwr

BASE = {
    "model": {"name": "cnn"},
    "stream": {"tasks": 1, "clients": 2, "rounds": 4, "alpha": 100, "train_per_class": 20},
    "train": {"epochs": 1},
}
LEVELS = ("payload", "serialized", "wire")


def seconds_a_round(result: hero_flwr.Result) -> float:
    """The median over the rounds that have no evaluation."""
    return statistics.median(result.table("timing").query("phase == 'wall' and 0 < round < round.max()")["seconds"])


def rows(folder: Path) -> Iterator[list[object]]:
    for carrier, method in (("Weights", "fedavg"), ("Prototypes", "fedproto"), ("Logits", "fd")):
        deployed = hero_flwr.deploy.local(BASE, method=method, out=folder / method)
        direct = hero_flwr.run(BASE, method=method, engine="inprocess", out=folder / f"{method}-inprocess")
        for way in ("up", "down"):
            sizes = [deployed.summary[f"{level}_bytes_{way}"] for level in LEVELS]
            times = [f"{seconds_a_round(result):.2f}" if way == "up" else "" for result in (deployed, direct)]
            yield [
                f"{carrier} (`{method}`)",
                way,
                *(f"{size:,}" for size in sizes),
                f"{sizes[2] / sizes[0]:.2f}",
                *times,
            ]


if __name__ == "__main__":
    header = [
        "Carrier",
        "Direction",
        "Payload",
        "Serialized",
        "Wire",
        "Wire ÷ payload",
        "s a round, deployed",
        "in-process",
    ]
    with work_folder(None) as scratch:
        print_table(header, rows(scratch))
        three = hero_flwr.deploy.local(stream={"tasks": 1, "clients": 3, "rounds": 21}, out=scratch / "three")
        print(f"\nThree sites with the digits MLP: {seconds_a_round(three):.2f} s a round")
