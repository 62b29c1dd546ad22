"""What a process keeps of its sites between messages. Files stay the truth, so losing any of it only costs time."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

LARGEST_SHARE = 8
"""One value may take an eighth of the budget. Clients come in turn, so larger ones would evict each other unused."""


class Cache:
    """Holds values within `budget` bytes, and drops the least recently used first. Nobody may change a value."""

    def __init__(self, budget: int = 0) -> None:
        self.budget, self.size = budget, 0
        self._held: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()

    def get(self, key: Hashable) -> Any:
        """None if it is not held."""
        if key not in self._held:
            return None
        self._held.move_to_end(key)
        return self._held[key][0]

    def put(self, key: Hashable, value: Any, size: int) -> bool:
        """Returns whether the value is now held."""
        self.drop(key)
        if not 0 < size * LARGEST_SHARE <= self.budget:
            return False
        self._held[key] = (value, size)
        self.size += size
        while self.size > self.budget:
            self.drop(next(iter(self._held)))
        return True

    def drop(self, key: Hashable) -> None:
        self.size -= self._held.pop(key, (None, 0))[1]
