"""Groups of chemically similar scaffolds that hold about as many molecules each.

The arithmetic is in whole numbers, so every machine finds the same groups.
"""

from typing import Any

import numpy as np

ITERATIONS = 10
_SCALE = 1 << 16


def fingerprints(packed: np.ndarray) -> Any:
    """A sparse matrix of zeros and ones, with a row for each scaffold."""
    from scipy import sparse

    blocks = [np.unpackbits(packed[start : start + 8192], axis=1) for start in range(0, len(packed), 8192)]
    return sparse.vstack([sparse.csr_array(block.view(bool)) for block in blocks], "csr", np.int64)


def group(scaffolds: np.ndarray, bits: Any, parts: int) -> np.ndarray:
    """Each molecule's group, given its scaffold. With fewer scaffolds than `parts`, each is a group."""
    present, position, counts = np.unique(scaffolds, return_inverse=True, return_counts=True)
    groups = np.empty(len(present), np.int64)
    for number, members in enumerate(_divide(np.arange(len(present)), bits[present], counts, min(parts, len(present)))):
        groups[members] = number
    return groups[position]


def _divide(members: np.ndarray, bits: Any, counts: np.ndarray, parts: int) -> list[np.ndarray]:
    """A scaffold that fills a group by itself is one. The rest are halved, again and again."""
    if parts <= 1:
        return [members]
    if counts.max() * parts >= counts.sum():
        first, left = np.arange(len(members)) == counts.argmax(), 1
    else:
        first, left = _halve(bits, counts, parts), parts // 2
    sides = ((first, left), (~first, parts - left))
    return [part for side, share in sides for part in _divide(members[side], bits[side], counts[side], share)]


def _halve(bits: Any, counts: np.ndarray, parts: int) -> np.ndarray:
    """Balanced 2-means: sort along the line between the two centres, cut at the wanted size, and repeat.

    It starts from the substructure that divides the molecules most evenly, and then from the scaffolds' sizes.
    Returns the mask of the side for `parts // 2` groups.
    """
    left, total, overall = parts // 2, counts.sum(), counts @ bits
    evenest = np.arange(len(overall)) == np.abs(2 * overall - total).argmin()
    along, first = bits @ (1 + _SCALE * evenest), np.zeros(len(counts), bool)
    for _ in range(ITERATIONS):
        order = np.argsort(along, kind="stable")
        cut = np.abs(counts[order].cumsum() * parts - total * left).argmin() + 1
        first[:] = False
        first[order[: np.clip(cut, left, len(counts) - (parts - left))]] = True
        held, near = counts[first].sum(), (counts * first) @ bits
        along = bits @ ((overall - near) * _SCALE // (total - held) - near * _SCALE // held)
    return first
