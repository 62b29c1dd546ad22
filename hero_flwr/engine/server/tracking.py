"""What an experiment tracker implements. TensorBoard and Weights & Biases are two such classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hero_flwr import files
from hero_flwr.config.reading import flatten


@dataclass(frozen=True)
class TrackedRun:
    folder: Path
    id: str
    """It stays the same when the run resumes."""
    settings: Mapping[str, Any]
    """By their dotted keys."""
    sweep: Path | None
    """The folder of the sweep that it belongs to."""

    @classmethod
    def of(cls, folder: Path) -> "TrackedRun":
        root = folder.absolute().parent.parent
        in_sweep = folder.parent.name in ("jobs", "tuning") and (root / "sweep.json").exists()
        settings = flatten(files.read(folder / "config.yaml"))
        return cls(folder, files.read(folder / "run.json")["id"], settings, root if in_sweep else None)


class Tracker:
    """Gets a run's logs on the server, round by round. Name a subclass in `engine.trackers`, as `file.py:Class`.

    One is made, without arguments, each time that a run starts or resumes.
    """

    def start(self, run: TrackedRun) -> int | None:
        """Return the first round that `log` should get, or None to go on after the last one that it took."""
        return None

    def log(self, round_number: int, values: Mapping[str, float]) -> None:
        """All values of one saved round, by tags such as `accuracy/test`. Rounds come in order, from 0."""

    def finish(self, summary: Mapping[str, Any] | None) -> None:
        """`summary` is the run's row of results.csv, or None if the run has stopped before its end."""
