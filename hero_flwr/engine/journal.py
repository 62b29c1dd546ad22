"""A run's CSV logs and its checkpoint, which are committed together."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from hero_flwr import files, trees
from hero_flwr.errors import RunError

COLUMNS = {
    "scores": ["stage", "round", "client", "task", "split", "model", "metric", "score", "samples"],
    "traffic": ["stage", "round", "phase", "client", "direction", "carrier", "payload_bytes", "serialized_bytes"],
    "timing": ["stage", "round", "client", "phase", "seconds", "peak_memory_mb", "worker"],
    "diagnostics": ["stage", "round", "client", "name", "value"],
}
EVENT_COLUMNS = ["stage", "round", "client", "event", "detail"]
SITES_FILE = "state/sites.safetensors"


def checkpoint_file(folder: Path) -> Path:
    return folder / "state" / "checkpoint.safetensors"


def read_checkpoint(folder: Path) -> dict[str, Any] | None:
    path = checkpoint_file(folder)
    if path.exists():
        return trees.loads(path.read_bytes(), path)
    if (folder / "results.csv").exists():
        raise RunError(
            f"{path} is missing, as it is in a sweep with keep_state=false. "
            "Restore it, or run the folder's config.yaml again with a new --out."
        )
    timing = folder / "timing.csv"
    # The first checkpoint precedes round 1, so a log of a later round shows that there was one.
    if timing.exists() and any(line.split(",")[1:2] == ["1"] for line in timing.read_text().splitlines()):
        raise RunError(f"{path} is missing. Restore it, or give --out a new folder to start again.")
    return None


def write_sites(folder: Path, sites: list[dict[str, Any]]) -> None:
    """The clients' descriptions. In the checkpoint they would make every round's cost grow with their number."""
    files.write_bytes(folder / SITES_FILE, trees.dumps(sites))


def read_sites(folder: Path, checkpoint: dict[str, Any]) -> list[dict[str, Any]]:
    if "sites" in checkpoint:  # a checkpoint may also hold them itself
        return checkpoint["sites"]
    path = folder / SITES_FILE
    if not path.exists():
        raise RunError(f"{path} is missing. Restore it, or give --out a new folder to start again.")
    return trees.loads(path.read_bytes(), path)


class Journal:
    """Rows wait in memory until `commit`. The checkpoint records each log's length, so that the rows of a
    round that was cut short are dropped when the run resumes."""

    def __init__(self, folder: Path, checkpoint: dict[str, Any] | None) -> None:
        self._folder = folder
        self._rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        self.stage = self.round = 0
        for name, columns in COLUMNS.items():
            path = folder / f"{name}.csv"
            size = path.stat().st_size if path.exists() else 0
            if checkpoint is None:
                files.write_bytes(path, files.csv_bytes([columns]))
            elif size < checkpoint["logs"][name]:
                raise RunError(f"{path} is shorter than at the last checkpoint. Restore it, or start in a new folder.")
            else:
                os.truncate(path, checkpoint["logs"][name])
        for leftover in (folder / "state").glob(f".*{files.PARTIAL}"):
            leftover.unlink()

    def add(self, log: str, *cells: Any) -> None:
        self._rows[log].append((self.stage, self.round, *cells))

    def event(self, client: int | None, event: str, detail: str) -> None:
        """Written at once and kept through a resume: events.csv is the run's history."""
        path = self._folder / "events.csv"
        header = [] if path.exists() else [EVENT_COLUMNS]
        with path.open("ab") as file:
            file.write(files.csv_bytes([*header, (self.stage, self.round, client, event, detail)]))

    def commit(self, state: dict[str, Any]) -> None:
        sizes = {}
        for name in COLUMNS:
            with (self._folder / f"{name}.csv").open("ab") as file:
                if rows := self._rows.pop(name, None):
                    file.write(files.csv_bytes(rows))
                    file.flush()
                    os.fsync(file.fileno())
                sizes[name] = file.tell()
        files.write_bytes(checkpoint_file(self._folder), trees.dumps({**state, "round": self.round, "logs": sizes}))
