"""`privacy.unit=client`: all values of a reply are clipped as one vector, and get Gaussian noise.

Which arrays and rows leave follows from the request and the plan, and never from the client's samples.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from hero_flwr.carriers import Carrier, ClassRows, Logits, Parcel, Weights
from hero_flwr.training.clipped_gradients import clipping_factors
from hero_flwr.training.private_draws import Draws

SENSITIVITY = 2
"""In units of the clip. The updates from two sets of samples may point in opposite directions."""


@dataclass(frozen=True)
class _Update:
    values: np.ndarray
    applied: Callable[[np.ndarray], Carrier]


def noised(
    carriers: Mapping[str, Carrier],
    received: Parcel,
    classes: Sequence[int],
    columns: np.ndarray,
    clip: float,
    noise: float,
    draws: Draws,
) -> dict[str, Carrier]:
    """Each carrier counts as its change from the received one of its name, or else from zero.

    Class rows leave for all `classes`, and logits for all `columns`.
    """
    updates = {
        name: _of_rows(carrier, received.get(name), classes, columns)
        if isinstance(carrier, ClassRows)
        else _of_weights(carrier, received.get(name))
        for name, carrier in carriers.items()
    }
    whole = torch.from_numpy(np.concatenate([update.values for update in updates.values()]))
    whole = draws.noised((whole * clipping_factors(whole.norm(), clip)).nan_to_num(0), noise * clip)
    parts = whole.split([update.values.size for update in updates.values()])
    return {name: update.applied(part.numpy()) for (name, update), part in zip(updates.items(), parts, strict=True)}


def _of_weights(carrier: Carrier, base: Carrier | None) -> _Update:
    """Counters, other whole numbers and a module's extra state return as they came."""
    given = base.arrays if isinstance(base, Weights) else {}
    start = {
        name: given[name].astype(array.dtype)
        if name in given and given[name].shape == array.shape
        else np.zeros_like(array)
        for name, array in carrier.arrays.items()
    }
    names = [name for name, array in start.items() if array.dtype.kind == "f" and "_extra_state" not in name]
    changes = [(carrier[name].astype(np.float64) - start[name]).ravel() for name in names]

    def applied(values: np.ndarray) -> Carrier:
        arrays, ends = dict(start), np.cumsum([change.size for change in changes], dtype=int)
        for name, change in zip(names, np.split(values, ends), strict=False):
            array = start[name] + change.reshape(start[name].shape)
            if name.endswith("running_var"):  # a variance must stay positive
                array = np.maximum(array, start[name] / 2)
            arrays[name] = _within_range(array, start[name].dtype)
        return replace(carrier, arrays=arrays)

    return _Update(np.concatenate([np.zeros(0), *changes]), applied)


def _of_rows(carrier: ClassRows, base: Carrier | None, classes: Sequence[int], columns: np.ndarray) -> _Update:
    """A class that the client lacks has a change of zero."""
    width = carrier.rows.shape[1]

    def table(rows: ClassRows) -> tuple[np.ndarray, np.ndarray]:
        values, known = rows.select(rows.classes < len(columns)).dense(len(columns))
        return values[list(classes)].astype(np.float64), known[list(classes)]

    values, known = table(carrier)
    is_base = isinstance(base, ClassRows) and type(base) is type(carrier) and base.rows.shape[1] == width
    start = table(base)[0] if is_base and isinstance(base, ClassRows) else np.zeros_like(values)
    is_masked = isinstance(carrier, Logits) and width == len(columns)
    sent = np.broadcast_to(columns if is_masked else True, values.shape)

    def applied(change: np.ndarray) -> Carrier:
        rows = (start + change.reshape(start.shape)) * sent
        return carrier.of(list(classes), _within_range(rows, carrier.rows.dtype), sent.copy())

    return _Update(((values - start) * (known & sent)).ravel(), applied)


def _within_range(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return np.asarray(np.clip(values, np.finfo(dtype).min, np.finfo(dtype).max)).astype(dtype)
