"""TensorBoard's view of a run."""

import importlib.util
import socket
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hero_flwr.config import EngineSettings
from hero_flwr.engine.server.points import Point as Point
from hero_flwr.engine.server.points import Points
from hero_flwr.engine.server.tracking import TrackedRun, Tracker
from hero_flwr.errors import InputError


def require_tensorboard(settings: EngineSettings) -> None:
    if settings.tensorboard and importlib.util.find_spec("tensorboard") is None:
        raise InputError(
            "engine.tensorboard=true needs TensorBoard. Install it with: pip install 'hero-flwr[tensorboard]'"
        )


class TensorBoard(Tracker):
    """It replaces what earlier attempts wrote, so a resumed run has each point once."""

    def start(self, run: TrackedRun) -> int:
        self._file = run.folder / "tensorboard" / f"events.out.tfevents.{time.time():.6f}.{socket.gethostname()}"
        self._file.parent.mkdir(exist_ok=True)
        for older in self._file.parent.glob("events.out.tfevents.*"):
            older.unlink()
        self._append(file_version="brain.Event:2")
        return 0

    def log(self, round_number: int, values: Mapping[str, float]) -> None:
        from tensorboard.compat.proto.summary_pb2 import Summary

        summary = Summary(value=[Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()])
        self._append(step=round_number, summary=summary)

    def _append(self, **fields: Any) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        with self._file.open("ab") as file:
            RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())


class Board:
    """Writes the TensorBoard files of any run folder, whatever its settings."""

    def __init__(self, run: Path) -> None:
        self._run, self._points = run, Points(run)
        self._tracker: TensorBoard | None = None

    def update(self) -> None:
        """Add the rounds that were committed since the last call."""
        if self._tracker is None:
            self._tracker = TensorBoard()
            self._tracker.start(TrackedRun.of(self._run))
        for number, values in self._points.take().items():
            self._tracker.log(number, values)
