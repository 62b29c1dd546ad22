"""Beyond HERO: wrong training labels, blurry task boundaries, and clients that join late or leave early.

Each shard has its own draws, so a site with its own data needs no other site's.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hero_flwr import seeds
from hero_flwr.config import StreamSettings
from hero_flwr.errors import InputError
from hero_flwr.streams.stream import Plan, Shards, Task


def blurred_tasks(tasks: list[Task], settings: StreamSettings, classes: int) -> list[Task]:
    """Any class may turn up in any blurry task, so each has all of them as its label set."""
    if settings.blur and len(tasks) < 2:
        raise InputError("stream.blur moves samples between tasks, and this stream has 1. Raise stream.tasks.")
    if not settings.blur or settings.scenario != "class-il":
        return tasks
    return [Task(tuple(range(classes)), major=task.classes) for task in tasks]


def draw_presence(settings: StreamSettings, seed: int) -> list[tuple[int, int]]:
    """Each client's first and last round, or nothing if all stay throughout.

    Clients join up to the run's middle round and leave from it on, so every round has somebody.
    """
    if not settings.join_late and not settings.leave_early:
        return []
    assert settings.clients
    clients, rounds = settings.clients, settings.stages * settings.rounds
    middle, spans = (rounds + 1) // 2, np.tile([1, rounds], (clients, 1))
    for end, (key, low, high) in enumerate([("join_late", 2, middle), ("leave_early", middle, rounds - 1)]):
        if not (share := getattr(settings, key)):
            continue
        if (count := max(1, round(share * clients))) >= clients:
            raise InputError(
                f"stream.{key}={share} would take all {clients} clients, and leave a round without any. "
                "Lower it, or raise stream.clients."
            )
        if rounds < 3:
            raise InputError(f"stream.{key} needs 3 rounds in all, and this stream has {rounds}. Raise stream.rounds.")
        rng = seeds.generator(seed, key)
        chosen, when = rng.permutation(clients), rng.integers(low, high + 1, clients)
        spans[chosen[:count], end] = when[:count]
    return [(first, last) for first, last in spans.tolist()]


def blur(shards: Mapping[str, Shards], settings: StreamSettings, seed: int) -> dict[str, Shards]:
    """A share of each training shard goes to the same client's other tasks, evenly (Blurry-M, Bang et al., 2021)."""
    if not settings.blur:
        return dict(shards)
    train, tasks = shards["train"], shards["train"].sizes.shape[1]
    owner, task = np.full((2, train.indices.max(initial=0) + 1), -1)
    for client, home in np.argwhere(train.sizes).tolist():
        samples, rng = train.of(client, home), seeds.generator(seed, "blur", client, home)
        order, others = rng.permutation(samples), rng.permutation(np.delete(np.arange(tasks), home))
        moved = order[: max(0, min(_count(settings.blur, len(samples), rng), len(samples) - settings.min_train))]
        owner[samples], task[samples] = client, home
        task[moved] = np.resize(others, len(moved))
    return {**shards, "train": Shards.group(np.sort(train.indices), owner, task, (len(train.sizes), tasks))}


def drop_missed(shards: Mapping[str, Shards], plan: Plan) -> dict[str, Shards]:
    """A client has no training samples of a task that it misses wholly, so none can reach its replay memory."""
    return {**shards, "train": shards["train"].only(plan.attended())}


def add_noise(
    shards: Mapping[str, Shards], plan: Plan, labels: np.ndarray, share: float, seed: int
) -> dict[str, Shards]:
    """A share of each training shard gets another class of its task, drawn uniformly."""
    if not share:
        return dict(shards)
    if labels.ndim > 1:
        raise InputError("stream.label_noise needs one class for each sample, and this data is multi-label. Unset it.")
    if min(len(task.classes) for task in plan.tasks) < 2:
        raise InputError(
            "stream.label_noise gives a sample another class of its task, and a task here has only one. "
            "Lower stream.tasks, or give every task in stream.class_order two classes."
        )
    train, wrong = shards["train"], dict[int, int]()
    for client, task in np.argwhere(train.sizes).tolist():
        classes, rng = np.sort(plan.tasks[task].classes), seeds.generator(seed, "label noise", client, task)
        samples = rng.permutation(train.of(client, task))
        others = np.searchsorted(classes, labels[samples]) + rng.integers(1, len(classes), len(samples))
        count = _count(share, len(samples), rng)
        wrong |= dict(zip(samples[:count].tolist(), classes[others[:count] % len(classes)].tolist(), strict=True))
    return {**shards, "train": replace(train, wrong_labels=dict(sorted(wrong.items())))}


def _count(share: float, samples: int, rng: np.random.Generator) -> int:
    """Rounded at random, so that small shards have the share on average."""
    return math.floor(share * samples + rng.random())


def audit_of_samples(train: Shards, home: np.ndarray, settings: StreamSettings) -> dict[str, Any]:
    """The shares of the training samples that were really changed. `home` is each sample's own task."""
    placed = np.repeat(np.indices(train.sizes.shape)[1].ravel(), train.sizes.ravel())
    counts = {"noisy_share": len(train.wrong_labels)} if settings.label_noise else {}
    counts |= {"blurred_share": int((home[train.indices] != placed).sum())} if settings.blur else {}
    return {name: count / max(1, len(placed)) for name, count in counts.items()}


def audit_of_presence(plan: Plan) -> dict[str, Any]:
    if not plan.presence:
        return {}
    (first, last), rounds = np.array(plan.presence).T, plan.stages * plan.rounds
    return {
        "absent_share": float(1 - (last - first + 1).mean() / rounds),
        "late_clients": int((first > 1).sum()),
        "leaving_clients": int((last < rounds).sum()),
        "missed_shards": int((plan.held() & ~plan.attended()).sum()),
    }
