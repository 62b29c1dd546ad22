"""privacy.csv: every noisy release of a client. Unlike its state, the file never goes back to an earlier version.

So a reply counts even if the server has dropped it. Each run has one in the client's state folder, which begins with
the rows of the run that it starts from. A deployed site has another in its kit, for all its runs.
"""

import csv
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from hero_flwr import files
from hero_flwr.engine.common import accounting
from hero_flwr.errors import InputError
from hero_flwr.training.record_privacy import Release

FILE = "privacy.csv"


class Entry(NamedTuple):
    run: str
    round: int
    message: str
    """A repeated message, whose reply has the same bits, has the same mark and is entered once."""
    unit: str
    split: str
    """A digest of the run, and of how it divides the samples into tasks."""
    task: int | None
    sample_rate: float
    noise: float
    steps: int


COLUMNS = ("format", *Entry._fields)


def read(path: Path) -> list[Entry]:
    """A last line without its end was cut short by a crash, before its reply could leave."""
    entries = []
    try:
        rows = list(csv.reader(_whole_lines(path).decode("utf-8-sig").splitlines()))
        if rows and tuple(rows[0]) != COLUMNS:
            raise ValueError
        for version, run, number, message, unit, split, task, rate, noise, steps in rows[1:]:
            files.check_format(int(version), path)
            release = Release(float(rate), float(noise), int(steps))
            is_valid = 0 < release.sample_rate <= 1 and 0 < release.noise < math.inf and release.steps > 0
            if not is_valid or unit not in ("record", "client"):
                raise ValueError
            entries.append(Entry(run, int(number), message, unit, split, int(task) if task else None, *release))
    except (ValueError, csv.Error):
        raise InputError(f"{path} is damaged, so the ε that is spent is not known. Restore it from a copy.") from None
    return entries


def unseen(entries: Sequence[Entry], new: Sequence[Entry]) -> list[Entry]:
    """Those of `new` that `entries` lacks. A crash may have left only the first rows of a message."""
    held = defaultdict[Entry, int](int)
    for entry in entries:
        held[entry] += 1
    missing = []
    for entry in new:
        held[entry] -= 1
        missing += [entry] * (held[entry] < 0)
    return missing


def append(path: Path, entries: Sequence[Entry]) -> None:
    """They are on the disk when this returns."""
    if not entries:
        return
    if not (size := len(_whole_lines(path))):
        files.write_bytes(path, header := files.csv_bytes([COLUMNS]))
        size = len(header)
    with path.open("ab") as file:
        file.truncate(size)
        file.write(files.csv_bytes((files.FORMAT, *entry) for entry in entries))
        file.flush()
        os.fsync(file.fileno())


def spending(entries: Iterable[Entry]) -> list[accounting.Spending]:
    runs = defaultdict[tuple[str, str], dict[int | None, list[Release]]](dict)
    for entry in entries:
        release = Release(entry.sample_rate, entry.noise, entry.steps)
        runs[entry.split, entry.unit].setdefault(entry.task, []).append(release)
    return list(runs.values())


def epsilon(entries: Iterable[Entry], delta: float) -> float:
    """With both units among the entries, it protects a record."""
    return accounting.epsilon(spending(entries), delta)


def _whole_lines(path: Path) -> bytes:
    content = path.read_bytes() if path.exists() else b""
    return content[: content.rfind(b"\n") + 1]
