"""What a reader is given and what it returns."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hero_flwr import files
from hero_flwr.config import Settings
from hero_flwr.datasets import graphs
from hero_flwr.errors import InputError

Modality = Literal["image", "sensor", "table", "text", "node", "molecule"]
Tier = Literal["core", "portability", "extended", "htfl"]
MAX_CLASSES = 10_000
KEPT = ".kept"
"""The part of a scratch folder that outlives a failed or interrupted read, for the next attempt."""
PixelScale = tuple[tuple[float, ...], tuple[float, ...]]
_CENTRED, _UNSCALED = ((0.5,), (0.5,)), ((0.0,), (1.0,))


@dataclass(frozen=True)
class Inputs:
    """What a model must know about its data. Text is token ids below `vocabulary`, padded with 0."""

    modality: Modality
    shape: tuple[int, ...]
    classes: int
    vocabulary: int = 0
    label_matrix: bool = False
    """Whether samples that are not molecules have several labels each."""
    pixel_scale: PixelScale | None = field(default=_CENTRED, repr=False)
    """The mean and std that were taken from pixels of 0 to 1. None for floats of unknown range."""
    tokenizer: str = field(default="", repr=False)
    """A digest of the vocabulary, if the ids are those of a pretrained tokenizer."""

    @property
    def is_graph(self) -> bool:
        return self.modality in graphs.ARRAYS

    @property
    def multilabel(self) -> bool:
        """Whether `classes` counts labels or assays, for each of which a sample has 1, 0 or −1 (missing)."""
        return self.modality == "molecule" or self.label_matrix

    @property
    def metric(self) -> str:
        return "ap" if self.multilabel else "accuracy"

    def mask(self, chosen: Sequence[int] | np.ndarray) -> np.ndarray:
        """For each class, whether it is among `chosen`."""
        return np.isin(np.arange(self.classes), chosen)


@dataclass
class Dataset:
    """All samples in one index space: the first `train` are the training split, the rest the test split.

    Images are [N, C, H, W]. A model sees `(x - mean) / std`, taken along the first axis of a sample, after
    uint8 images have been scaled to [0, 1]. Token ids reach it as they are. `y` is each sample's class or, for
    multi-label data, [N, labels] of 1, 0 and −1 (missing).
    """

    x: np.ndarray
    y: np.ndarray
    train: int
    class_names: Sequence[str]
    modality: Modality
    mean: Sequence[float] = (0.0,)
    std: Sequence[float] = (1.0,)
    vocabulary: int = 0
    domains: np.ndarray | None = None
    domain_names: Sequence[str] = ()
    clients: np.ndarray | None = None
    client_names: Sequence[str] = ()
    feature_names: Sequence[str] = ()
    """A table's columns or a vocabulary's tokens. Sites with their own files must agree on them."""
    notes: Sequence[str] = ()
    """What the reader decided or left out, shown to the user."""
    warnings: Sequence[str] = field(default=(), kw_only=True)
    """What may make a score misleading. It is shown before a run, and kept in the report."""
    graph: graphs.Graph = field(default_factory=dict)
    """For nodes and molecules: the arrays that `datasets.graphs` describes."""
    positions: np.ndarray | None = None
    """For each index of `stream.indices`, the sample that it names, or −1 for a row that was left out.

    Indices count the source's training samples, or all its samples if it has no split. None means the first `train`.
    """
    given_shape: Sequence[int] | None = None
    """The shape in which the user passed a sample, if an exported model is to take it in that form."""
    given_channels_last: bool | None = None
    groups: np.ndarray | None = None
    """An id for each sample. Samples with one id, such as a patient's visits, stay on one side of every split."""
    offsets: Sequence[float] = ()
    """What was subtracted from each feature of a table so that float32 keeps its differences. Empty if nothing was."""
    encodings: Sequence[str] = ()
    """For each of a table's columns that is used, a line that says what it became."""
    columns: Sequence[Mapping[str, Any]] = ()
    """The `name` of each of those columns, and its `categories` if it is not a number."""
    filled: np.ndarray | None = None
    """A mask of a table's values that were missing. None if there were none."""
    tokenizer: str | None = field(default=None, repr=False, kw_only=True)
    """The tokenizer.json of a pretrained tokenizer that has made the ids."""

    @property
    def inputs(self) -> Inputs:
        shape, is_matrix = tuple(self.graph.get("atoms", self.x).shape[1:]), self.y.ndim == 2 and not self.graph
        classes = len(self.class_names)
        return Inputs(self.modality, shape, classes, self.vocabulary, is_matrix, self._pixel_scale, self._tokens)

    @property
    def _pixel_scale(self) -> PixelScale | None:
        if self.modality != "image":
            return _CENTRED
        mean, std = (tuple(np.ravel(values).astype(float).tolist()) for values in (self.mean, self.std))
        return (mean, std) if self.x.dtype == np.uint8 or (mean, std) in (_CENTRED, _UNSCALED) else None

    @cached_property
    def _tokens(self) -> str:
        return files.digest(list(self.feature_names)) if self.tokenizer else ""

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the samples, their labels and their order, wherever the files lie."""
        total = hashlib.sha256(f"{self.train} {self.x.shape} {self.x.dtype}".encode())
        for array in (self.x, self.y, self.domains, self.clients, self.groups, *map(self.graph.get, graphs.MEASURED)):
            for chunk in _chunks(array) if array is not None else ():
                total.update(np.ascontiguousarray(chunk).data)
        return total.hexdigest()[:16]

    def check(self, origin: str) -> None:
        """Refuse arrays that do not fit together, before anything trains on them."""
        count, classes = len(self.y), len(self.class_names)
        if not count or len(self.x) != count or self.x.ndim < 2 or not 0 <= self.train <= count:
            raise InputError(
                f"{origin} has samples of shape {self.x.shape} and {count} labels. "
                "It needs at least one sample, and one label for each."
            )
        if classes > MAX_CLASSES:
            raise InputError(f"{origin} has {classes:,} classes; the limit is {MAX_CLASSES:,}. Check the labels.")
        graphs.check(self.modality, self.x, self.y, self.graph, classes, origin)
        if self.inputs.label_matrix:
            if self.y.shape[1] != classes or not np.isin(self.y, (graphs.MISSING, 0, 1)).all():
                raise InputError(f"{origin}: y must be one class a sample, or {classes} columns of 1, 0 and -1.")
            self.y = self.y.astype(np.int8)
        for what, names in (
            ("y", self.class_names),
            ("domains", self.domain_names),
            ("clients", self.client_names),
        ):
            ids = getattr(self, what)
            if ids is None or (what == "y" and self.inputs.multilabel):
                continue
            if ids.shape != (count,) or ids.dtype.kind not in "iu" or ids.min() < 0 or ids.max() >= len(names):
                raise InputError(
                    f"{origin}: {what} must be one whole number from 0 to {len(names) - 1} a sample."
                    + " Regression is not supported." * (what == "y" and ids.dtype.kind == "f")
                )
            setattr(self, what, ids.astype(np.int64))
        if self.x.dtype.kind not in "biuf":
            raise InputError(f"{origin} has samples of type {self.x.dtype}. They must be numbers.")
        start = 0
        for chunk in _chunks(self.x) if self.x.dtype.kind == "f" else ():
            bad = np.flatnonzero(~np.isfinite(chunk).reshape(len(chunk), -1).all(axis=1))
            if len(bad):
                raise InputError(f"{origin}: sample {start + bad[0]} has NaN or infinity. Fill or remove it.")
            start += len(chunk)


def _chunks(array: np.ndarray) -> list[np.ndarray]:
    rows = max(1, (1 << 24) // max(1, array[:1].nbytes))
    return [array[start : start + rows] for start in range(0, len(array), rows)]


@dataclass(frozen=True)
class Download:
    """A public file. `checksum` is `md5:...` or `sha256:...`, and `mirrors` are other addresses of the same bytes."""

    url: str
    checksum: str
    mirrors: Sequence[str] = ()

    @property
    def filename(self) -> str:
        return self.url.rpartition("/")[2]


@dataclass(frozen=True)
class Source:
    """The user's file or folder, which is only read; the reader's options; an empty scratch folder."""

    path: Path
    options: Any
    scratch: Path

    def allocate(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """An array on disk for the samples of a dataset that should not be held in memory."""
        return np.lib.format.open_memmap(self.scratch / "x.npy", "w+", dtype, shape)


@dataclass(frozen=True)
class Reader:
    """How one dataset is read. Raise `version` when `read` changes, so that caches are made again."""

    name: str
    read: Callable[[Source], Dataset]
    description: str = ""
    modality: str = "any"
    layout: str = ""
    """Which files `dataset.path` must hold, as a phrase."""
    downloads: Sequence[Download] = ()
    options: type[Settings] = field(default=Settings)
    scenario: Literal["class-il", "domain-il", "static"] = "class-il"
    needs_files: bool = True
    """False for data that ships with a package or is computed. It has no path and is not cached."""
    version: int = 1
    tier: Tier | None = None
    """Its place in HERO's registry, or `htfl` if only HtFLlib uses it. None for a user's own data."""
    metric: str = "accuracy"
    origin: str = ""
    """Where to get files that are not downloaded, as a short phrase."""
    earlier: Mapping[str, Any] = field(default_factory=dict)
    """The options with which it reads files as it did before a correction, so that stored runs still open."""
