"""Columns that give the label away, as a copy of it does, or the measurement that it was derived from."""

import numpy as np

from hero_flwr.datasets.own.table_features import Features
from hero_flwr.datasets.own.table_identifiers import MANY_ROWS
from hero_flwr.errors import listing

TOLERANCE = 0.05
"""The mistakes that a look-up may make, as a share of those of always naming the largest class."""


def label_copies(by_column: dict[str, list[str]], features: Features, y: np.ndarray, label: str) -> list[str]:
    """A warning for each column from which the label can be looked up. `by_column` has each column's features."""
    sizes, found = np.bincount(y), []
    if (mistakes := len(y) - sizes.max()) < 5 or len(y) < 20:
        return []
    indicators: dict[int, str] = {}
    for name, keys in by_column.items():
        codes = features[name] if name in keys else sum(at * features[key] for at, key in enumerate(keys, 1))
        values, ids = np.unique(codes, return_inverse=True)
        pairs, counts = np.unique(ids * len(sizes) + y, return_counts=True)
        value, classes = np.divmod(pairs, len(sizes))
        right = _looked_up(value, classes, counts, int(sizes.argmax()))
        if name in keys and len(y) >= MANY_ROWS and np.count_nonzero(np.diff(classes)) < len(sizes):
            right = len(y) if len(pairs) == len(values) else right  # each class has a range of its own
        codes = np.asarray(codes)
        known = ~np.isnan(codes)
        if len(y) - right <= TOLERANCE * mistakes:
            found.append(([name], f"Column {name} determines the label, {label}, in {right:,} of {len(y):,} rows"))
        elif len(y) / 2 <= known.sum() < len(y) and label_copies({name: [name]}, {name: codes[known]}, y[known], label):
            found.append(([name], f"Column {name} determines the label, {label}, where it has a value"))
        elif len(values) == 2 and len(pairs) == len(sizes):
            indicators |= {int(classes[value == side][0]): name for side in (0, 1) if (value == side).sum() == 1}
    if len(indicators) >= max(2, len(sizes) - 1):
        names = list(indicators.values())
        found.append((names, f"The columns {listing(names)} together determine the label, {label}"))
    return [
        f"{fact}. If that is a copy, a source or a consequence of the label, the scores mean nothing: "
        f"leave it out with dataset.ignore=[{','.join(names)}]."
        for names, fact in found
    ]


def _looked_up(value: np.ndarray, classes: np.ndarray, counts: np.ndarray, largest: int) -> int:
    """How many rows have the most common class of their value. A value that occurs once stands for `largest`."""
    starts = np.flatnonzero(np.diff(value, prepend=-1))
    is_alone = np.add.reduceat(counts, starts) == 1
    return int(np.where(is_alone, classes[starts] == largest, np.maximum.reduceat(counts, starts)).sum())
