"""A run's CSV logs and its checkpoint, which are committed together."""

import os
import zlib
from collections import defaultdict
from operator import itemgetter
from pathlib import Path
from typing import Any

from hero_flwr import files, integrity, trees
from hero_flwr.errors import RunError

COLUMNS = {
    "scores": ["stage", "round", "client", "task", "split", "model", "metric", "score", "samples"],
    "traffic": ["stage", "round", "phase", "client", "direction", "carrier", "payload_bytes", "serialized_bytes"],
    "timing": ["stage", "round", "client", "phase", "seconds", "peak_memory_mb", "worker"],
    "diagnostics": ["stage", "round", "client", "name", "value"],
}
ADDED_COLUMNS = {
    "metrics": COLUMNS["scores"],
    "class_counts": ["stage", "round", "client", "split", "table", "label", "column", "samples"],
    "costs": ["stage", "round", "client", "phase", "name", "value"],
}
"""The logs that runs of earlier releases lack."""
EVENT_COLUMNS = ["stage", "round", "client", "event", "detail"]
SITES_FILE = "state/sites.safetensors"


def checkpoint_file(folder: Path) -> Path:
    return folder / integrity.CHECKPOINT


def read_checkpoint(folder: Path) -> dict[str, Any] | None:
    path = checkpoint_file(folder)
    if path.exists():
        return trees.loads(path.read_bytes(), path)
    if (folder / "results.csv").exists():
        raise RunError(
            f"{path} is missing, as it is in a sweep with keep_state=false. Restore it, or repeat the run with --fresh."
        )
    timing = folder / "timing.csv"
    # The first checkpoint precedes round 1, so a log of a later round shows that there was one.
    if timing.exists() and any(line.split(",")[1:2] == ["1"] for line in timing.read_text().splitlines()):
        raise RunError(f"{path} is missing. Restore it, or start again with --fresh.")
    return None


def write_sites(folder: Path, sites: list[dict[str, Any]]) -> None:
    """The clients' descriptions. In the checkpoint they would make every round's cost grow with their number."""
    files.write_bytes(folder / SITES_FILE, trees.dumps(sites))


def read_sites(folder: Path, checkpoint: dict[str, Any]) -> list[dict[str, Any]]:
    if "sites" in checkpoint:  # a checkpoint may also hold them itself
        return checkpoint["sites"]
    path = folder / SITES_FILE
    if not path.exists():
        raise RunError(f"{path} is missing. Restore it, or start again with --fresh.")
    return trees.loads(path.read_bytes(), path)


class Journal:
    """Rows wait in memory until `commit`. The checkpoint records each log's length and checksum, so that the rows
    of a round that was cut short are dropped when the run resumes, and any other change is noticed."""

    def __init__(self, folder: Path, checkpoint: dict[str, Any] | None) -> None:
        self._folder = folder
        self._rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        self._seal: integrity.Seal | None = checkpoint.get("seal") if checkpoint else None
        self._logs: dict[str, tuple[int, int]] = {}
        self.stage = self.round = 0
        if checkpoint:
            integrity.require_intact(folder)
        for name, columns in (COLUMNS | ADDED_COLUMNS).items():
            path = folder / f"{name}.csv"
            if checkpoint and name == "costs" and name not in checkpoint["logs"]:
                continue  # a total of the later rounds would pass for the run's
            if checkpoint is None or name not in checkpoint["logs"]:
                files.write_bytes(path, files.csv_bytes([columns]))
            else:
                os.truncate(path, checkpoint["logs"][name])
            self._logs[name] = (path.stat().st_size, zlib.crc32(path.read_bytes()))
        for leftover in (folder / "state").glob(f".*{files.PARTIAL}"):
            leftover.unlink()

    def add(self, log: str, *cells: Any) -> None:
        if log in self._logs:
            self._rows[log].append((self.stage, self.round, *cells))

    def event(self, client: int | None, event: str, detail: str) -> None:
        """Written at once and kept through a resume: events.csv is the run's history."""
        path = self._folder / "events.csv"
        header = [] if path.exists() else [EVENT_COLUMNS]
        with path.open("ab") as file:
            file.write(files.csv_bytes([*header, (self.stage, self.round, client, event, detail)]))

    def commit(self, state: dict[str, Any]) -> None:
        """Rows are written in the order of their rounds, though an evaluation may be logged a round late."""
        for name, (size, checksum) in self._logs.items():
            content, path = (
                files.csv_bytes(sorted(self._rows.pop(name, ()), key=itemgetter(1))),
                self._folder / f"{name}.csv",
            )
            with path.open("ab") as file:
                if file.tell() != size:
                    raise integrity.damaged(path, "was changed while the run was writing it")
                if content:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
            self._logs[name] = (size + len(content), zlib.crc32(content, checksum))
        self._seal = self._seal or integrity.seal(self._folder, files.read(self._folder / "run.json"))
        self._seal["files"] |= {f"{name}.csv": list(measure) for name, measure in self._logs.items()}
        sizes = {name: size for name, (size, _) in self._logs.items()}
        whole = {**state, "round": self.round, "logs": sizes, "seal": self._seal}
        files.write_bytes(checkpoint_file(self._folder), trees.dumps(whole, "checkpoint", shared=True))
