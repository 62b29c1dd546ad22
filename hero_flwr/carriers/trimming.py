"""The median and the trimmed mean, which take the place of a carrier's `mean` while the server asks for them.

Both sort the clients' values of each coordinate, cut some at either end, and take the unweighted mean of the rest.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hero_flwr.carriers.model_state import INFINITE, mean_of

Cut = Callable[[int], int]
"""From the number of values to how many are left out at each end."""
LEAST = 3
"""Among fewer values, none can be cut."""


@dataclass
class Trimming:
    cut: Cut
    received: set[object] = field(default_factory=set)
    """The carriers that clients have sent."""
    is_used: bool = False


_active: ContextVar[Trimming | None] = ContextVar("trimming", default=None)


@contextmanager
def applied(trimming: Trimming | None) -> Iterator[None]:
    token = _active.set(trimming)
    try:
        yield
    finally:
        _active.reset(token)


def cut_for(carriers: Sequence[object]) -> Cut | None:
    """None for a plain mean. That is also how a server blends two carriers, such as its last model and the next."""
    trimming = _active.get()
    if trimming is None or (len(carriers) < LEAST and not trimming.received.issuperset(carriers)):
        return None
    trimming.is_used = True
    return trimming.cut


def of_models(models: Sequence[Mapping[str, np.ndarray]], cut: Cut) -> dict[str, np.ndarray]:
    """Counters and infinite entries are sorted like any value, and what is left is averaged as `mean_of` does."""
    middle = slice(cut(len(models)), len(models) - cut(len(models)))
    result: dict[str, np.ndarray] = {}
    for name, first in models[0].items():
        if name.endswith(INFINITE):
            continue
        values = np.stack([model[name] for model in models])
        if has_signs := name + INFINITE in models[0]:
            signs = np.stack([model[name + INFINITE] for model in models])
            values = np.where(signs == 0, values, np.copysign(np.inf, signs))
        values.sort(axis=0)
        kept: list[dict[str, Any]] = []
        for value in values[middle]:
            signed = {name + INFINITE: np.isposinf(value).astype(np.int8) - np.isneginf(value)} if has_signs else {}
            finite = np.where(np.isinf(value), 0, value) if has_signs else value
            kept.append({name: np.asarray(finite).astype(first.dtype), **signed})
        result |= mean_of(kept, np.full(len(kept), 1 / len(kept)))
    return {name: result[name] for name in models[0]}


def of_known(values: np.ndarray, known: np.ndarray, cut: Cut) -> np.ndarray:
    """Along the first axis, over the entries that `known` marks. It is 0 where there is none."""
    counts = known.sum(axis=0)
    cuts = np.array([0, *map(cut, range(1, len(values) + 1))])[counts]
    ranks = np.arange(len(values)).reshape(-1, *[1] * (values.ndim - 1))
    ordered = np.sort(np.where(known, values, np.inf), axis=0)
    total = ordered.sum(axis=0, dtype=np.float64, where=(ranks >= cuts) & (ranks < counts - cuts))
    return total / np.maximum(1, counts - 2 * cuts)
