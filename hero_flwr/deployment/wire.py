"""wire.csv: a run's share of the bytes that the gateway has counted for each site."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path

from hero_flwr import files

COUNTER_SECONDS = 0.2
"""How often the gateway publishes its counters."""
Counts = Sequence[dict[str, int]]


def write_counters(work: Path, counts: Counts) -> bool:
    """Not synced, as the counters start again with the server. A full disk must not stop the gateway."""
    try:
        (work / "counters.new").write_text(json.dumps(counts))
        (work / "counters.new").replace(work / "counters.json")
    except OSError:
        return False
    return True


class WireLog:
    """Adds what has crossed since this was made to what earlier attempts at the run had already sent."""

    def __init__(self, work: Path, folder: Path) -> None:
        self._counters, self._path = work / "counters.json", folder / "wire.csv"
        self._offset = {key: -count for key, count in self._read().items()}
        if self._path.exists():
            for row in csv.DictReader(self._path.read_text().splitlines()):
                self._offset[int(row["client"]), row["direction"]] += int(row["bytes"])

    def _read(self) -> dict[tuple[int, str], int]:
        counts = json.loads(self._counters.read_text())
        return {(client, direction): count for client, site in enumerate(counts) for direction, count in site.items()}

    def write(self) -> None:
        rows = [(*key, count + self._offset[key]) for key, count in self._read().items()]
        files.write_bytes(self._path, files.csv_bytes([("client", "direction", "bytes"), *rows]))
