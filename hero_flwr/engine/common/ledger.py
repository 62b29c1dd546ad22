"""ledger.csv: every reply that has left a site. The site and the server each keep one, in the same form."""

import hashlib
import math
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from flwr.app import Array, RecordDict

from hero_flwr import bfloat16, files
from hero_flwr.carriers import CarrierError, records

FILE = "ledger.csv"
COLUMNS = ("format", "time", "run", "site", "round", "exchange", "carrier", "kind", "shape", "bytes", "digest")
MOST_SHAPES = 4


def enter(path: Path, run: str, site: str, request: RecordDict, reply: RecordDict) -> None:
    """A row for each carrier and one for the header. They are on the disk when this returns."""
    asked = {}
    with suppress(CarrierError):
        asked = records.read_header(request)
    now = datetime.now(UTC).isoformat(timespec="milliseconds")
    start = (files.FORMAT, now, run, site, str(asked.get("round", 0))[:20], str(asked.get("exchange"))[:80])
    with path.open("ab") as file:
        file.write(files.csv_bytes([*[COLUMNS] * (not file.tell()), *((*start, *row) for row in _rows(reply))]))
        file.flush()
        os.fsync(file.fileno())


def _rows(reply: RecordDict) -> Iterator[tuple[str, str, str, int, str]]:
    """The reply may be malformed, since a refused one has left its site too."""
    kinds, carriers = {}, defaultdict[str, dict[str, Array]](dict)
    with suppress(CarrierError):
        kinds = records.read_header(reply)["kinds"]
    for record in reply.array_records.values():
        for full_name, array in record.items():
            name, _, key = full_name.partition("/")
            carriers[name][key] = array
    for name, arrays in sorted(carriers.items()):
        total = hashlib.sha256()
        for key in sorted(arrays):
            total.update(key.encode())
            total.update(arrays[key].data)
        shape = " ".join(f"{key}{list(array.shape)}".replace(" ", "") for key, array in sorted(arrays.items()))
        if len(arrays) > MOST_SHAPES:
            shape = f"{len(arrays)} arrays of {sum(math.prod(array.shape) for array in arrays.values())} values"
        yield name[:80], kinds.get(name, "")[:80], shape[:400], sum(map(_payload, arrays.values())), total.hexdigest()
    texts = (
        f"{name}/{key}={value!r}" for name, record in reply.config_records.items() for key, value in record.items()
    )
    header = "\n".join(sorted(texts)).encode(errors="replace")
    yield "framing", "", "", len(header), hashlib.sha256(header).hexdigest()


def _payload(array: Array) -> int:
    try:
        return min(len(array.data), math.prod(array.shape) * bfloat16.item_bytes(array.dtype))
    except (TypeError, ValueError, SyntaxError):
        return len(array.data)
