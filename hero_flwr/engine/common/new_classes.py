"""An earlier run's classes, models and class rows, renumbered for a run that may have further classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from hero_flwr.carriers import ClassRows, Logits
from hero_flwr.engine.experiment import Origin
from hero_flwr.errors import InputError, listing
from hero_flwr.streams import Plan


@dataclass(frozen=True)
class _LaterPlan(Plan):
    earlier_classes: frozenset[int]

    def seen_classes(self, client: int, stage: int) -> list[int]:
        return sorted(self.earlier_classes.union(super().seen_classes(client, stage)))

    def seen_by_any(self, stage: int) -> set[int]:
        return super().seen_by_any(stage) | self.earlier_classes


def plan_after(origin: Origin | None, plan: Plan) -> Plan:
    """A run that starts from an earlier one has seen that one's classes from its first round."""
    if origin is None:
        return plan
    earlier = frozenset(class_positions(origin.classes, plan.class_names).tolist())
    return _LaterPlan(**vars(plan), earlier_classes=earlier)


def class_positions(earlier: Sequence[str], now: Sequence[str]) -> np.ndarray:
    """The number that each earlier class has now."""
    numbers = {name: number for number, name in enumerate(now)}
    if lost := [name for name in earlier if name not in numbers]:
        raise InputError(
            f"The earlier run has the classes {listing(lost)}, which this one lacks. Keep samples of them in the "
            "data or, for sites with their own data, list all classes in sites.labels."
        )
    return np.array([numbers[name] for name in earlier])


def with_wider_head(tensors: Mapping[str, Any], positions: np.ndarray, classes: int) -> dict[str, Any]:
    """A model's or a head's tensors. The rows of a new class start at zero."""
    widened = dict(tensors)
    for name, old in tensors.items():
        in_head = "head" in name.split(".")[:-1] or name in ("weight", "bias")
        if in_head and getattr(old, "shape", ())[:1] == (len(positions),):
            shape = (classes, *old.shape[1:])
            widened[name] = old.new_zeros(shape) if isinstance(old, torch.Tensor) else np.zeros(shape, old.dtype)
            widened[name][positions] = old
    return widened


def renumbered(rows: ClassRows, positions: np.ndarray, classes: int) -> ClassRows:
    values, known = rows.rows, rows.known
    if isinstance(rows, Logits):
        values, known = np.zeros((len(values), classes), values.dtype), np.zeros((len(values), classes), bool)
        values[:, positions], known[:, positions] = rows.rows, rows.known
    order = np.argsort(positions[rows.classes])
    return rows.of(positions[rows.classes][order], values[order], known[order])
