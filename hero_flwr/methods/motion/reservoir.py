"""Reservoir sampling (Vitter's algorithm R), which holds a uniform sample of everything that was ever offered.

MOTION uses it to choose the nodes that are never merged away, and the molecules that are stored.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np


@dataclass
class Reservoir:
    capacity: int
    held: list[int]
    offered: int = 0

    def offer(self, items: Iterable[int], rng: np.random.Generator) -> list[int]:
        """Returns the items that were turned away or put out."""
        out = []
        for item in items:
            self.offered += 1
            if len(self.held) < self.capacity:
                self.held.append(item)
                continue
            if (slot := int(rng.integers(self.offered))) < self.capacity:
                self.held[slot], item = item, self.held[slot]
            out.append(item)
        return out
