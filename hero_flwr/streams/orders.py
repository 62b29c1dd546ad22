"""Task orders at a controlled Kendall distance from the reference order (HERO, eq. 9)."""

import math
from bisect import bisect_right
from fractions import Fraction
from itertools import accumulate

import numpy as np


def draw_orders(clients: int, tasks: int, rho: float, rng: np.random.Generator) -> list[list[int]]:
    """For each client, a distance from the band, then a permutation uniformly from those at that distance."""
    distances = [_draw_distance(tasks, rho, rng) for _ in range(clients)]
    table = _cumulative_counts(tasks, max(distances))
    return [_draw_permutation(table, distance, rng) for distance in distances]


def _draw_distance(tasks: int, rho: float, rng: np.random.Generator) -> int:
    """The band is [max(0, ρ/2 − 0.1), ρ/2] of all pairs. Fractions keep its ends exact."""
    pairs, half = math.comb(tasks, 2), Fraction(str(rho)) / 2
    low, high = max(Fraction(0), half - Fraction(1, 10)) * pairs, half * pairs
    if math.ceil(low) <= math.floor(high):
        return int(rng.integers(math.ceil(low), math.floor(high) + 1))
    centre = (low + high) / 2
    return math.floor(centre) + int(rng.random() < centre % 1)


def _cumulative_counts(tasks: int, most: int) -> list[list[int]]:
    """`table[n][d]` counts the permutations of n items that have fewer than d inversions."""
    table = [[0] + [1] * (most + 1)]
    for n in range(1, tasks + 1):
        below = table[-1]
        table.append([0, *accumulate(below[d + 1] - below[max(0, d + 1 - n)] for d in range(most + 1))])
    return table


def _draw_permutation(table: list[list[int]], distance: int, rng: np.random.Generator) -> list[int]:
    """Draw a rank among the permutations at `distance`, and unfold it through the inversion table."""
    remaining = list(range(len(table) - 1))
    count = table[-1][distance + 1] - table[-1][distance]
    rank = int.from_bytes(rng.bytes(count.bit_length() // 8 + 9), "big") % count
    order = []
    while remaining:
        below = table[len(remaining) - 1]
        rank += below[max(0, distance + 1 - len(remaining))]
        rest = bisect_right(below, rank) - 1
        order.append(remaining.pop(distance - rest))
        rank, distance = rank - below[rest], rest
    return order
