"""The rows of a replay memory as they are saved, under `state["memory"]`, and which of them stay.

Every memory has `x`, `y` and `ranks`, and may have `fields`. A keyed memory's ranks are random keys. It also has the
`visits` of each row, the count of samples `seen`, whether it may hold `repeats`, and its number of `earlier_runs`.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hero_flwr.config import TrainSettings
from hero_flwr.training.data import Batch, upload


def is_keyed(train: TrainSettings, online: bool) -> bool:
    return online or train.replay_policy == "reservoir"


def keys(rng: np.random.Generator, count: int) -> np.ndarray:
    return rng.integers(2**63, size=count)


def row_bytes(tensors: Iterable[Tensor], keyed: bool) -> int:
    """A row of each tensor, and the memory's own numbers for it."""
    return sum(tensor.shape[1:].numel() * tensor.element_size() for tensor in tensors) + (16 if keyed else 8)


def labels(y: Tensor) -> np.ndarray:
    """Samples with a row of labels have no class, so they all count as one."""
    return y.cpu().numpy() if y.ndim == 1 else np.zeros(len(y), np.int64)


def distinct_labels(stored: Mapping[str, Any]) -> np.ndarray:
    """The stored labels, in which a sample that is held several times occurs once."""
    y: np.ndarray = stored["y"].cpu().numpy()
    if not stored.get("repeats") or not len(y):
        return y
    return y[np.unique(stored["x"].cpu().numpy().reshape(len(y), -1), axis=0, return_index=True)[1]]


def places(classes: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """How many rows of its class come before each row."""
    order, found = np.lexsort((ranks, classes)), np.empty(len(ranks), np.int64)
    found[order] = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    return found


def best_first(ranks: np.ndarray, y: Tensor, balance: bool) -> np.ndarray:
    """Rows by rank. To `balance` the classes, the first of each comes before the second of any."""
    return np.lexsort((ranks, places(labels(y), ranks))) if balance else np.argsort(ranks, kind="stable")


def revisit(
    stored: dict[str, Any], offered: np.ndarray, fields: Mapping[str, Tensor], rng: np.random.Generator
) -> np.ndarray:
    """A held sample takes the fields of its k-th visit with probability 1/k. Returns the rows of the other keys."""
    distinct, rows = np.unique(offered, return_index=True)
    nearest = np.searchsorted(distinct, stored["ranks"]).clip(max=len(distinct) - 1)
    slots = np.flatnonzero(distinct[nearest] == stored["ranks"]) if len(distinct) else nearest[:0]
    stored["visits"][slots] += 1
    renewed = slots[rng.random(len(slots)) * stored["visits"][slots] < 1]
    if fields and len(renewed):
        into, source = upload(np.stack([renewed, rows[nearest[renewed]]]), stored["y"].device)
        for name, values in fields.items():
            stored["fields"][name][into] = values[source]
    return np.delete(rows, nearest[slots])


def admit(
    stored: dict[str, Any],
    batch: Batch,
    rows: np.ndarray,
    offered: np.ndarray,
    fields: Mapping[str, Tensor],
    capacity: int,
    policy: str,
) -> None:
    """Let these `rows` of the batch compete for room. A winner takes a loser's slot, so a full memory is not copied."""
    assert batch.source is not None
    held, device = len(stored["ranks"]), stored["y"].device
    if policy == "reservoir" and held == capacity:
        rows = rows[offered[rows] < stored["ranks"].max()]
    if not len(rows):
        return
    ranks, y = np.concatenate([stored["ranks"], offered[rows]]), torch.cat([stored["y"], batch.y[upload(rows, device)]])
    stays = np.zeros(len(ranks), bool)
    stays[best_first(ranks, y, balance=policy != "reservoir")[:capacity]] = True
    slots, rows = np.flatnonzero(~stays[:held]), rows[stays[held:]]
    source, into = upload(rows, device), upload(slots, device)
    entering = batch.source[batch.index[source]]
    for name, values in (("x", entering.x), ("y", entering.y)):
        stored[name] = _written(stored[name], into, values)
    for name, values in fields.items():
        stored["fields"][name] = _written(stored["fields"][name], into, values[source])
    for name, numbers in (("ranks", offered[rows]), ("visits", np.ones(len(rows), np.int64))):
        stored[name][slots] = numbers[: len(slots)]
        stored[name] = np.concatenate([stored[name], numbers[len(slots) :]])


def _written(held: Tensor, slots: Tensor, values: Tensor) -> Tensor:
    """The first values go into `slots`, and any others to the end."""
    held[slots] = values[: len(slots)]
    return torch.cat([held, values[len(slots) :]]) if len(values) > len(slots) else held
