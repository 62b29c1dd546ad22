"""Datasets as memory-mapped arrays.

`builtin` reads public datasets, `own` reads a user's tables, image folders and arrays, and `io` handles files for both.
To add a dataset, add a module that defines `READERS` to `builtin` or `own`.
"""

from hero_flwr.datasets.base import Dataset, Download, Inputs, Reader, Source
from hero_flwr.datasets.registry import load, load_recorded, reader_for, readers, resolve

__all__ = [
    "Dataset",
    "Download",
    "Inputs",
    "Reader",
    "Source",
    "load",
    "load_recorded",
    "reader_for",
    "readers",
    "resolve",
]
