"""TensorBoard's view of a run, made from the committed rows of its CSV logs."""

import csv
import importlib.util
import socket
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from hero_flwr.config import EngineSettings
from hero_flwr.engine.server.journal import COLUMNS
from hero_flwr.errors import InputError

Point = tuple[int, str]
"""A round and a tag."""


def require_tensorboard(settings: EngineSettings) -> None:
    if settings.tensorboard and importlib.util.find_spec("tensorboard") is None:
        raise InputError(
            "engine.tensorboard=true needs TensorBoard. Install it with: pip install 'hero-flwr[tensorboard]'"
        )


class Board:
    """Its first `update` replaces what earlier attempts wrote, so a resumed run has each point once."""

    def __init__(self, run: Path) -> None:
        self._run, self._read = run, dict.fromkeys(COLUMNS, 0)
        self._file = run / "tensorboard" / f"events.out.tfevents.{time.time():.6f}.{socket.gethostname()}"

    def update(self) -> None:
        """Add the rounds that were committed since the last call."""
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.compat.proto.summary_pb2 import Summary
        from tensorboard.summary.writer.record_writer import RecordWriter

        events, now = [], time.time()
        if not self._file.exists():
            self._file.parent.mkdir(exist_ok=True)
            for older in self._file.parent.glob("events.out.tfevents.*"):
                older.unlink()
            self._read = dict.fromkeys(COLUMNS, 0)
            events.append(Event(wall_time=now, file_version="brain.Event:2"))
        for (step, tag), value in sorted(self._new_points().items()):
            summary = Summary(value=[Summary.Value(tag=tag, simple_value=value)])
            events.append(Event(wall_time=now, step=step, summary=summary))
        with self._file.open("ab") as file:
            writer = RecordWriter(file)
            for event in events:
                writer.write(event.SerializeToString())

    def _new_points(self) -> dict[Point, float]:
        sums: dict[Point, float] = defaultdict(float)
        weights: dict[Point, float] = defaultdict(float)

        def add(row: dict[str, str], tag: str, value: str, weight: int | None = None) -> None:
            """To a weighted mean, or without `weight` to a sum."""
            if value and weight != 0:
                sums[int(row["round"]), tag] += float(value) * (weight or 1)
                weights[int(row["round"]), tag] += weight or 0

        for row in self._new_rows("scores"):
            add(row, f"{row['metric']}/{row['split']}", row["score"], int(row["samples"]))
        for row in self._new_rows("diagnostics"):
            add(row, f"{'server' if row['client'] == 'server' else 'clients'}/{row['name']}", row["value"], 1)
        for row in self._new_rows("traffic"):
            add(row, f"payload_bytes/{row['direction']}", row["payload_bytes"])
        for row in self._new_rows("timing"):
            if row["phase"] == "wall":
                add(row, "seconds/round", row["seconds"])
        return {point: total / (weights[point] or 1) for point, total in sums.items()}

    def _new_rows(self, log: str) -> Iterator[dict[str, str]]:
        with (self._run / f"{log}.csv").open("rb") as file:
            header = file.readline()
            file.seek(max(self._read[log], len(header)))
            lines = (header + file.read()).decode().splitlines(keepends=True)
            self._read[log] = file.tell()
        return csv.DictReader(lines)
