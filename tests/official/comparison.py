"""What a method's official code computes on some inputs, beside ours.

Each file of `cases/` is named after a method and lists its `COMPARISONS`. `python docs/generate.py` makes
docs/fidelity.md of them. The numbers came from running the official code on the case's inputs, and none of it is here.
"""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Comparison:
    what: str
    """As a table's cell, such as "The client's loss with two old tasks"."""
    source: str
    """The repository, its commit and the file, as in "owner/name@1234567 models/client.py"."""
    official: Sequence[float]
    ours: Callable[[], Sequence[float]]
    """It runs the method's own classes."""
    tolerance: float = 1e-5
    """The largest difference, as a share of the largest official value."""
    settings: str = ""
    """Those that it needs and that are not the defaults, such as "method.detach=false"."""
    differs: str = ""
    """Why the two are meant to differ. Then `recorded` has our values."""
    recorded: Sequence[float] = ()


def distance(found, expected):
    assert np.shape(found) == np.shape(expected)
    return float(np.abs(np.subtract(found, expected)).max() / np.abs(expected).max())


def comparisons():
    """By method."""
    files = sorted(Path(__file__).with_name("cases").glob("[a-z]*.py"))
    return {file.stem: importlib.import_module(f"official.cases.{file.stem}").COMPARISONS for file in files}
