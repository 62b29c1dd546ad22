"""The limit on what a server may keep of each client, which refuses a run before it could exhaust the memory.

CAN and FedAGC keep a model for each client, and FedCIL keeps two generators.
"""

from hero_flwr.carriers import Carrier
from hero_flwr.errors import InputError

MAX_HELD = 4 << 30
"""Bytes. All of them are written to every checkpoint."""


def require_room(carrier: Carrier, copies: int, what: str, setting: str) -> None:
    """`what` is held for each client, and `setting` makes it smaller."""
    size = copies * sum(array.nbytes for array in carrier.arrays.values())
    if size > MAX_HELD:
        raise InputError(
            f"The server would hold {what} for each client, {size / 2**30:.1f} GiB in all, and its limit is "
            f"{MAX_HELD >> 30} GiB. Use fewer clients, or a smaller {setting}."
        )
