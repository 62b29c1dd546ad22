"""What a reader understood of a dataset, as plain values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hero_flwr.datasets import Dataset
from hero_flwr.streams.class_counts import ClassCounts, data_warnings


def summary(dataset: Dataset) -> dict[str, Any]:
    counts = ClassCounts.of(dataset)
    encodings = getattr(dataset, "encodings", ())
    return {
        "train": dataset.train,
        "test": len(dataset.y) - dataset.train,
        "classes": len(dataset.class_names),
        "modality": dataset.modality,
        "shape": list(dataset.inputs.shape),
        "clients": len(dataset.client_names),
        "domains": len(dataset.domain_names),
        "class_names": list(dataset.class_names),
        "fingerprint": dataset.fingerprint,
        "notes": list(dataset.notes),
        "multilabel": counts.multilabel,
        "vocabulary": dataset.vocabulary,
        "features": [] if dataset.vocabulary else list(dataset.feature_names),
        "encodings": dict(encodings) if isinstance(encodings, Mapping) else list(encodings),
        "class_counts": _rows(counts.names, counts.train, counts.test),
        "client_counts": _members(dataset.client_names, dataset.clients, dataset.train),
        "domain_counts": _members(dataset.domain_names, dataset.domains, dataset.train),
        "majority_baseline": counts.majority_baseline,
        "warnings": data_warnings(dataset),
    }


def _members(names: Sequence[str], ids: np.ndarray | None, train: int) -> list[dict[str, Any]]:
    if ids is None:
        return []
    return _rows(names, *(np.bincount(part, minlength=len(names)) for part in np.split(ids, [train])))


def _rows(names: Sequence[str], train: np.ndarray, test: np.ndarray) -> list[dict[str, Any]]:
    return [{"name": name, "train": int(a), "test": int(b)} for name, a, b in zip(names, train, test, strict=True)]
