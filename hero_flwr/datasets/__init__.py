"""Datasets as memory-mapped arrays. A module here that defines `READERS` is registered."""

from hero_flwr.datasets.base import Dataset, Download, Inputs, Reader, Source
from hero_flwr.datasets.registry import load, reader_for, readers, resolve

__all__ = ["Dataset", "Download", "Inputs", "Reader", "Source", "load", "reader_for", "readers", "resolve"]
