"""What the gateway publishes for the server's other processes, and wire.csv: a run's share of its byte counts."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path

from hero_flwr import files

COUNTER_SECONDS = 0.2
"""How often the gateway publishes its counters."""
CONTACTS, ADMITTED = "contacts.json", "admitted.json"
NEWS = "news"
"""A file to which the ServerApp adds a byte when it has sent messages."""
Counts = Sequence[dict[str, int]]


def write_counters(work: Path, counts: Counts) -> bool:
    """Not synced, as the counters start again with the server. A full disk must not stop the gateway."""
    return publish(work / "counters.json", counts)


def publish(path: Path, content: object) -> bool:
    try:
        path.with_suffix(".new").write_text(json.dumps(content))
        path.with_suffix(".new").replace(path)
    except OSError:
        return False
    return True


class WireLog:
    """Adds what has crossed since this was made to what earlier attempts at the run had already sent.

    `members` has each client's number in the kit, if the run does not have all sites.
    """

    def __init__(self, work: Path, folder: Path, members: Sequence[int] | None = None) -> None:
        self._counters, self._path, self._members = work / "counters.json", folder / "wire.csv", members
        self._offset = {key: -count for key, count in self._read().items()}
        if self._path.exists():
            for row in csv.DictReader(self._path.read_text().splitlines()):
                self._offset[int(row["client"]), row["direction"]] += int(row["bytes"])

    def _read(self) -> dict[tuple[int, str], int]:
        counts = json.loads(self._counters.read_text())
        counts = counts if self._members is None else [counts[number] for number in self._members]
        return {(client, direction): count for client, site in enumerate(counts) for direction, count in site.items()}

    def write(self) -> None:
        rows = [(*key, count + self._offset[key]) for key, count in self._read().items()]
        files.write_bytes(self._path, files.csv_bytes([("client", "direction", "bytes"), *rows]))
