"""Files that a dataset lists and that may lie outside `dataset.path`. Its cache holds only while they are unchanged."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path

from hero_flwr import files
from hero_flwr.errors import InputError

_RECORD = "listed.json"


def record(scratch: Path, paths: Sequence[str]) -> None:
    """A reader calls this before it reads the files. Those that it unpacked are covered by their archive."""
    outside = [path for path in paths if not path.startswith(f"{scratch.resolve()}{os.sep}")]
    files.write_json(scratch / _RECORD, {"paths": outside, "digest": _digest(outside)})


def keep(scratch: Path, folder: Path) -> None:
    if (scratch / _RECORD).exists():
        (scratch / _RECORD).rename(folder / _RECORD)


def require_unchanged(folder: Path) -> None:
    if (folder / _RECORD).exists():
        listed = json.loads((folder / _RECORD).read_bytes())
        if _digest(listed["paths"]) != listed["digest"]:
            raise InputError("A file that the dataset lists has changed while it was read. Run the command again.")


def _digest(paths: Sequence[str]) -> str:
    total = hashlib.sha256()
    for stat in map(os.stat, paths):
        total.update(f"{stat.st_size} {stat.st_mtime_ns};".encode())
    return total.hexdigest()
