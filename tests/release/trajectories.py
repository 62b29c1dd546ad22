"""A run as a few lines of numbers, a stream as digests, and the files that hold their recordings.

To record again after a deliberate change, run this from the repository's root, and say why in the commit:

    PYTHONPATH=tests python -m release.trajectories [NAME...]

A name is a method, `own_method` or `streams`. With no name, everything is recorded.
"""

import csv
import dataclasses
import hashlib
import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import torch
from graph_support import write_table
from release import cases

import hero_flwr
from hero_flwr.engine.server.journal import read_checkpoint

RECORDED = Path(__file__).with_name("recorded")
STREAM_FILES = ("tasks", "client_shards", "orders", "participation")

TOLERANCE = 1e-3
"""The share by which a loss, another diagnostic or a figure of the server's state may differ.

Across the instruction sets of one x86 machine, from SSE4 to AVX2, they differ by less than a hundredth of this."""
PREDICTIONS = 2
"""How many predictions of one client on one task may differ, since two logits can be as good as equal."""
LOOSER = {("fedgen", "server generator"): 0.5, ("mfcl", "server teacher_carriers"): 0.01, ("fedktl", "server"): 0.01}
"""Tolerances for networks in which a bias precedes a BatchNorm, so that Adam moves it by rounding noise. What these
networks compute also shows in the losses, which have the usual tolerance."""
LOOSER |= {("motion", "server"): 0.01, ("motion", "diagnostic moved_share"): 0.02}
"""MOTION keeps the coordinates above a quantile, and processors round differently at that edge."""


def rows(folder, log):
    with (folder / f"{log}.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def trajectory(name, folder, changes=None):
    """Run the method's case. Each line of the result has a title and numbers, in the order of the run's logs."""
    hero_flwr.run(cases.settings(name) | (changes or {}), out=folder)
    lines, payload = defaultdict(list), defaultdict(lambda: defaultdict(int))
    for row in rows(folder, "diagnostics"):
        lines[f"diagnostic {row['name']}, round {row['round']}"].append(float(row["value"]))
    for row in rows(folder, "scores"):
        lines[f"correct, round {row['round']}"].append(round(float(row["score"]) * int(row["samples"]) / 100))
    for row in rows(folder, "traffic"):
        if size := int(row["payload_bytes"]):
            payload[f"bytes {row['phase']} {row['direction']} {row['carrier']}"][row["round"]] += size
    lines |= {title: list(rounds.values()) for title, rounds in payload.items()}
    for attribute, value in read_checkpoint(folder)["strategy"].items():
        if len(values := np.concatenate([[], *_floats(value)])):
            # The size of the values, and a projection that also notices their signs and order.
            projection = values @ np.cos(np.arange(len(values))) / np.sqrt(len(values))
            lines[f"server {attribute}"] = [np.sqrt(np.mean(values**2)), projection]
    return dict(sorted(lines.items()))


def _floats(value):
    if isinstance(value, np.ndarray | torch.Tensor | float):
        array = np.asarray(value).ravel()
        if array.dtype.kind == "f":
            yield array[np.isfinite(array)].astype(np.float64)
    elif dataclasses.is_dataclass(value):
        yield from _floats([getattr(value, field.name) for field in dataclasses.fields(value)])
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _floats(item)


def allowance(name, title, recorded):
    """How far each number of a line may be from its recording."""
    match title.replace(",", "").split()[0]:
        case "bytes":
            return 0
        case "correct":
            return PREDICTIONS
        case "server":
            return LOOSER.get((name, title), LOOSER.get((name, "server"), TOLERANCE)) * recorded[0]
    return LOOSER.get((name, title.partition(",")[0]), TOLERANCE) * np.maximum(np.abs(recorded), 0.01)


def differences(name, lines):
    """A sentence for each line that is not as recorded."""
    recorded = {title: list(map(float, text.split())) for title, text in read(name).items()}
    found = []
    for title in sorted(recorded.keys() | lines.keys()):
        then, now = recorded.get(title, []), lines.get(title, [])
        if len(then) != len(now) or not np.all(np.abs(np.subtract(now, then)) <= allowance(name, title, then)):
            found.append(f"{title} was [{_text(then)}] and is now [{_text(now)}]")
    return found


def stream_digests(kind, folder):
    keys = cases.STREAMS[kind]
    if kind == "molecules":
        keys = keys | {"dataset.path": str(write_table(folder / "molecules.csv"))}
    hero_flwr.stream(keys, out=folder / kind)
    contents = {name: json.loads((folder / kind / f"{name}.json").read_text()) for name in STREAM_FILES}
    texts = {name: json.dumps(content, sort_keys=True) for name, content in contents.items()}
    return " ".join(f"{name}={hashlib.sha256(text.encode()).hexdigest()[:10]}" for name, text in texts.items())


def _text(numbers):
    return " ".join(f"{number:.0f}" if number == np.round(number) else f"{number:.7g}" for number in numbers)


def read(name):
    return dict(line.rsplit(": ", 1) for line in (RECORDED / f"{name}.txt").read_text().splitlines())


def record(names):
    print(f"Recording the code in {Path(hero_flwr.__file__).parent}")
    with tempfile.TemporaryDirectory() as temporary, pytest.MonkeyPatch.context() as patch:
        cases.skip_slow_writes(patch)
        patch.setenv("HERO_CACHE", f"{temporary}/cache")
        for name in names:
            if name == "streams":
                lines = {kind: stream_digests(kind, Path(temporary)) for kind in cases.STREAMS}
            else:
                lines = {title: _text(numbers) for title, numbers in trajectory(name, Path(temporary, name)).items()}
            (RECORDED / f"{name}.txt").write_text("".join(f"{title}: {text}\n" for title, text in lines.items()))


if __name__ == "__main__":
    record(sys.argv[1:] or [*cases.METHODS, "streams"])
