"""The bytes of a message, by carrier."""

from collections import Counter

import numpy as np
from flwr.app import RecordDict

from hero_flwr import bfloat16
from hero_flwr.carriers import CarrierError, records
from hero_flwr.carriers.kinds import kind_named
from hero_flwr.flower_internals import serialized_sizes


def measure(content: RecordDict, message_type: str) -> list[tuple[str, int, int]]:
    """(carrier, payload bytes, serialized bytes) for a valid message.

    Class ids and masks have the row `<carrier>.ids`. Headers and Flower's envelope have the row `framing`.
    """
    kinds = records.read_header(content)["kinds"]
    sizes, framing = serialized_sizes(content, message_type)
    payload: Counter[str] = Counter()
    serialized: Counter[str] = Counter()
    for full_name, array in content.array_records["arrays"].items():
        carrier, _, name = full_name.partition("/")
        row = f"{carrier}.ids" if name in kind_named(kinds[carrier]).ids else carrier
        payload[row] += int(np.prod(array.shape)) * bfloat16.item_bytes(array.dtype)
        serialized[row] += sizes[full_name]
    return [*((row, payload[row], serialized[row]) for row in sorted(serialized)), ("framing", 0, framing)]


def measure_refused(content: RecordDict, message_type: str) -> list[tuple[str, int, int]]:
    """Likewise for a message that may be malformed. One whose carriers cannot be told apart has the row `refused`."""
    try:
        records.unpack(content)
        return measure(content, message_type)
    except CarrierError:
        payload = sum(len(array.data) for record in content.array_records.values() for array in record.values())
        return [("refused", payload, max(payload, sum(record.count_bytes() for record in content.values())))]
