"""What a reader understood of a dataset, as plain values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hero_flwr.datasets import Dataset
from hero_flwr.streams import Stream
from hero_flwr.streams.class_counts import ClassCounts, data_warnings, split_samples


def summary(dataset: Dataset, stream: Stream | None = None) -> dict[str, Any]:
    """Of the dataset's own splits and clients, or of those of `stream`."""
    counts, splits = ClassCounts.of(dataset, stream), split_samples(dataset, stream)
    clients = _dealt(dataset, stream) if stream else _members(dataset.client_names, dataset.clients, splits)
    return {
        "train": len(splits[0]),
        "test": len(splits[1]),
        "classes": len(dataset.class_names),
        "modality": dataset.modality,
        "shape": list(dataset.inputs.shape),
        "clients": len(clients),
        "domains": len(dataset.domain_names),
        "class_names": list(dataset.class_names),
        "fingerprint": dataset.fingerprint,
        "notes": list(dataset.notes),
        "multilabel": counts.multilabel,
        "vocabulary": dataset.vocabulary,
        "features": [] if dataset.vocabulary else list(dataset.feature_names),
        "encodings": list(dataset.encodings),
        "class_counts": _rows(counts.names, counts.train, counts.test),
        "client_counts": clients,
        "domain_counts": _members(dataset.domain_names, dataset.domains, splits),
        "majority_baseline": counts.majority_baseline,
        "warnings": data_warnings(dataset, stream),
        **(_of_stream(stream) if stream else {}),
    }


def _of_stream(stream: Stream) -> dict[str, Any]:
    plan, samples = stream.plan, stream.audit["samples"]
    tasks = [
        [plan.domain_names[n] for n in task.domains] or [plan.class_names[n] for n in task.classes]
        for task in plan.tasks
    ]
    return {"validation": samples.get("validation", 0), "unused": samples["unused"], "tasks": tasks}


def _dealt(dataset: Dataset, stream: Stream) -> list[dict[str, Any]]:
    own = {"natural": dataset.client_names, "feature-shift": dataset.domain_names}
    names = own.get(stream.settings.partition or "") or [str(client) for client in range(stream.plan.clients)]
    return _rows(names, *(stream.shards[split].sizes.sum(axis=1) for split in ("train", "test")))


def _members(names: Sequence[str], ids: np.ndarray | None, splits: Sequence[np.ndarray]) -> list[dict[str, Any]]:
    if ids is None:
        return []
    return _rows(names, *(np.bincount(ids[samples], minlength=len(names)) for samples in splits))


def _rows(names: Sequence[str], train: np.ndarray, test: np.ndarray) -> list[dict[str, Any]]:
    return [{"name": name, "train": int(a), "test": int(b)} for name, a, b in zip(names, train, test, strict=True)]
