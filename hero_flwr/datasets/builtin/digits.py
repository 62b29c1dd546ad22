"""scikit-learn's 8×8 digits, which need no download."""

import importlib.util
from pathlib import Path

import numpy as np

from hero_flwr.datasets.base import Dataset, Reader, Source


def read(_: Source) -> Dataset:
    """Every fourth image of each digit is a test sample."""
    # The file is read directly because importing scikit-learn would cost every worker a second.
    spec = importlib.util.find_spec("sklearn")
    assert spec and spec.origin
    table = np.loadtxt(Path(spec.origin).parent / "datasets/data/digits.csv.gz", delimiter=",", dtype=np.int64)
    labels = table[:, -1]
    is_test = np.zeros(len(table), bool)
    for digit in range(10):
        is_test[np.flatnonzero(labels == digit)[3::4]] = True
    order = np.argsort(is_test, kind="stable")
    images = (table[order, :-1].reshape(-1, 1, 8, 8) / 16).astype(np.float32)
    return Dataset(images, labels[order], int((~is_test).sum()), list("0123456789"), "image", [0.5], [0.5])


READERS = [
    Reader("digits", read, "1,797 handwritten digits, 8×8; built in", "image", needs_files=False, tier="extended")
]
