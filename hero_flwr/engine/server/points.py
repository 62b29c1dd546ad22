"""A run's CSV logs as one number for each round and tag."""

import csv
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

Point = tuple[int, str]
"""A round and a tag."""


class Points:
    """Reads each row once. The logs must hold committed rows alone, as they do between rounds."""

    def __init__(self, run: Path) -> None:
        self._run = run
        self._read: dict[str, int] = defaultdict(int)
        self._sums: dict[Point, float] = defaultdict(float)
        self._weights: dict[Point, float] = defaultdict(float)

    def take(self, last: float = math.inf) -> dict[int, dict[str, float]]:
        """The rounds up to `last` that no earlier call gave, in order."""
        self._read_logs()
        rounds: dict[int, dict[str, float]] = defaultdict(dict)
        for point in sorted(point for point in self._sums if point[0] <= last):
            rounds[point[0]][point[1]] = self._sums.pop(point) / (self._weights.pop(point) or 1)
        return dict(rounds)

    def _read_logs(self) -> None:
        for row in self._new_rows("scores"):
            self._add(row, f"{row['metric']}/{row['split']}", row["score"], int(row["samples"]))
        for row in self._new_rows("metrics"):
            self._add(row, f"{row['metric']}/{row['split']}/{row['model']}", row["score"], int(row["samples"]))
        for row in self._new_rows("diagnostics"):
            self._add(row, f"{'server' if row['client'] == 'server' else 'clients'}/{row['name']}", row["value"], 1)
        for row in self._new_rows("traffic"):
            self._add(row, f"payload_bytes/{row['direction']}", row["payload_bytes"])
        for row in self._new_rows("timing"):
            if row["phase"] == "wall":
                self._add(row, "seconds/round", row["seconds"])
        for row in self._new_rows("costs"):
            self._add_cost(row)

    def _add(self, row: dict[str, str], tag: str, value: str, weight: int | None = None) -> None:
        """To a weighted mean, or without `weight` to a sum."""
        if value and weight != 0:
            self._sums[int(row["round"]), tag] += float(value) * (weight or 1)
            self._weights[int(row["round"]), tag] += weight or 0

    def _add_cost(self, row: dict[str, str]) -> None:
        """Work and time add up. Of what a client holds, or has spent of its privacy, the largest counts."""
        point = (int(row["round"]), f"costs/{row['name']}")
        if row["name"] in ("flops", "simulated_seconds", "late"):
            self._add(row, point[1], row["value"])
        elif row["value"]:
            self._sums[point], self._weights[point] = max(self._sums[point], float(row["value"])), 0

    def _new_rows(self, log: str) -> Iterator[dict[str, str]]:
        path = self._run / f"{log}.csv"
        if not path.exists():
            return iter(())
        with path.open("rb") as file:
            header = file.readline()
            file.seek(max(self._read[log], len(header)))
            lines = (header + file.read()).decode().splitlines(keepends=True)
            self._read[log] = file.tell()
        return csv.DictReader(lines)
