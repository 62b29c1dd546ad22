"""A stream has two parts: the plan, which the server holds, and the shards, which only clients need."""

import hashlib
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from hero_flwr import files
from hero_flwr.config import DatasetSettings, StreamSettings

BENCHMARK_VERSION = 1
"""Raised whenever the same settings and seed would generate another stream."""


@dataclass(frozen=True)
class Task:
    classes: tuple[int, ...]
    domains: tuple[int, ...] = ()
    major: tuple[int, ...] = ()
    """In a blurry `class-il` stream, the task's own classes. `classes` then has all that may turn up in it."""


@dataclass(frozen=True)
class Plan:
    """`orders[client][stage]` is a task; `participation[stage][round]` lists the clients that train.

    In an uneven stream a client may stay on a task for several stages in a row, and may lack some tasks.
    """

    class_names: Sequence[str]
    domain_names: Sequence[str]
    tasks: Sequence[Task]
    orders: Sequence[Sequence[int]]
    participation: Sequence[Sequence[Sequence[int]]]
    presence: Sequence[tuple[int, int]] = field(default=(), kw_only=True)
    """Each client's first and last round, counted from 1 over the whole run. Empty if all stay throughout."""

    @property
    def clients(self) -> int:
        return len(self.orders)

    @property
    def stages(self) -> int:
        return len(self.participation)

    @property
    def rounds(self) -> int:
        """Rounds in each stage."""
        return len(self.participation[0])

    def met(self, client: int, stage: int | None = None) -> list[int]:
        """The client's tasks up to and including `stage` (default: the last), each once and in order."""
        return list(dict.fromkeys(self.orders[client][: None if stage is None else stage + 1]))

    def position(self, client: int, stage: int) -> int:
        """How many tasks the client has finished before `stage`."""
        so_far = self.orders[client][: stage + 1]
        return stage - sum(before == task for before, task in itertools.pairwise(so_far))

    def ends_task(self, client: int, stage: int) -> bool:
        """Whether `stage` is the client's last on its task."""
        return self.orders[client][stage] not in self.orders[client][stage + 1 : stage + 2]

    def held(self) -> np.ndarray:
        """A mask of the (client, task) pairs that are not skipped."""
        mask = np.zeros((self.clients, len(self.tasks)), bool)
        np.put_along_axis(mask, np.array(self.orders), True, axis=1)
        return mask

    def absent(self, round_number: int) -> set[int]:
        """The clients that have not yet joined, or have left."""
        return {client for client, (first, last) in enumerate(self.presence) if not first <= round_number <= last}

    def stages_of(self, client: int) -> range:
        """The stages in which the client is present for at least one round."""
        first, last = self.presence[client] if self.presence else (1, self.stages * self.rounds)
        return range((first - 1) // self.rounds, (last - 1) // self.rounds + 1)

    def attended(self) -> np.ndarray:
        """A mask of the (client, task) pairs for which the client is present in at least one round."""
        mask = np.zeros((self.clients, len(self.tasks)), bool)
        for client, order in enumerate(self.orders):
            mask[client, [order[stage] for stage in self.stages_of(client)]] = True
        return mask

    def seen_classes(self, client: int, stage: int) -> list[int]:
        """The label set of the client's tasks up to and including `stage` (HERO, eq. 13)."""
        return sorted({label for task in self.met(client, stage) for label in self.tasks[task].classes})

    def seen_by_any(self, stage: int) -> set[int]:
        """The union of all clients' `seen_classes`."""
        tasks = {task for order in self.orders for task in order[: stage + 1]}
        return {label for task in tasks for label in self.tasks[task].classes}


@dataclass(frozen=True)
class Shards:
    """The sample indices of one split, stored end to end in the order (client, task)."""

    indices: np.ndarray
    sizes: np.ndarray
    wrong_labels: Mapping[int, int] = field(default_factory=dict)
    """By sample, the label that takes the place of the dataset's."""

    @classmethod
    def group(cls, samples: np.ndarray, owner: np.ndarray, task: np.ndarray, shape: tuple[int, int]) -> "Shards":
        cells = owner[samples] * shape[1] + task[samples]
        sizes = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
        return cls(samples[np.argsort(cells, kind="stable")], sizes)

    @cached_property
    def _ends(self) -> np.ndarray:
        return self.sizes.cumsum().reshape(self.sizes.shape)

    def of(self, client: int, task: int) -> np.ndarray:
        end = self._ends[client, task]
        return self.indices[end - self.sizes[client, task] : end]

    def labels(self, samples: np.ndarray, true_labels: np.ndarray) -> np.ndarray:
        """The labels of `samples` as their client has them."""
        labels = true_labels[samples]
        if self.wrong_labels:
            labels[:] = list(map(self.wrong_labels.get, samples.tolist(), labels.tolist()))
        return labels

    def only(self, mask: np.ndarray) -> "Shards":
        """With the shards emptied that a mask of (client, task) pairs leaves out."""
        return Shards(self.indices[np.repeat(mask.ravel(), self.sizes.ravel())], self.sizes * mask, self.wrong_labels)

    def nested(self) -> list[list[list[int]]]:
        flat = iter(self.indices.tolist())
        return [[list(itertools.islice(flat, size)) for size in row] for row in self.sizes.tolist()]


@dataclass(frozen=True)
class Stream:
    seed: int
    dataset: DatasetSettings
    settings: StreamSettings
    fingerprint: str
    plan: Plan
    shards: Mapping[str, Shards]
    """By split: `train`, `test` and, if some data is held out, `validation`."""
    audit: Mapping[str, Any]
    benchmark_version: int = BENCHMARK_VERSION
    metric: str = "accuracy"

    @cached_property
    def hash(self) -> str:
        """Equal for two streams exactly when a method could not tell them apart."""
        tasks = [{key: value for key, value in asdict(task).items() if key != "major"} for task in self.plan.tasks]
        total = hashlib.sha256(
            files.digest([self.fingerprint, tasks, self.plan.orders, self.plan.participation]).encode()
        )
        for split in sorted(self.shards):
            for array in (self.shards[split].sizes, self.shards[split].indices):
                total.update(array.astype("<i8").tobytes())
        if options := self.settings.unreliable:  # for sites with their own data, these stand for the shards
            wrong = sorted(self.shards["train"].wrong_labels.items())
            total.update(files.digest([options, wrong, self.plan.presence]).encode())
        return total.hexdigest()[:16]
