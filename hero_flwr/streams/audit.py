"""What a generated stream is really like (HERO, eq. 10 to 12)."""

import math
from collections.abc import Sequence

import numpy as np

from hero_flwr.streams.stream import Plan, Shards


def h_stat(train: Shards, labels: np.ndarray) -> float:
    """The Jensen-Shannon divergence, in nats, between two clients' class shares in a task, on average."""
    clients, tasks = train.sizes.shape
    values = []
    for task in range(tasks):
        held = np.concatenate([train.of(client, task) for client in range(clients)])
        sizes = train.sizes[:, task][train.sizes[:, task] > 0]
        if len(sizes) > 1:
            classes, columns = np.unique(labels[held], return_inverse=True)
            shares = np.zeros((len(classes), len(sizes)))
            np.add.at(shares, (columns, np.repeat(np.arange(len(sizes)), sizes)), 1)
            values.append(sum(map(_divergence_terms, shares / sizes)) / (len(sizes) * (len(sizes) - 1)))
    return max(0.0, float(np.mean(values))) if values else 0.0


def _divergence_terms(shares: np.ndarray) -> float:
    """One class's part of the divergence, summed over ordered pairs. Equal shares are computed once."""
    values, counts = np.unique(shares, return_counts=True)
    mixed = sum(count * (_entropy((value + values) / 2) @ counts) for value, count in zip(values, counts, strict=True))
    return float(mixed - len(shares) * (_entropy(values) @ counts))


def _entropy(shares: np.ndarray) -> np.ndarray:
    return -shares * np.log(np.where(shares > 0, shares, 1))


def order_mismatch(orders: Sequence[Sequence[int]]) -> tuple[float, float]:
    """`psi_pair` and `psi_ref`: the normalised Kendall distance between clients, and to the reference.

    A pair of tasks counts only for the clients that meet both.
    """
    by_stage = np.array(orders)
    met = np.full((len(by_stage), by_stage.max() + 1), np.nan)  # a stage in which the client is on the task
    np.put_along_axis(met, by_stage, np.arange(by_stage.shape[1]), axis=1)
    # For each pair of tasks, how many clients meet the later one first, and how many the earlier.
    swapped, kept = (
        np.concatenate([compare(met[:, t + 1 :], met[:, t, None]).sum(axis=0) for t in range(met.shape[1])])
        for compare in (np.less, np.greater)
    )
    both = swapped + kept
    if not both.any():
        return 0.0, 0.0
    between = (swapped * kept).mean() / ((both * (both - 1) // 2).mean() or 1)
    return float(between), float(swapped.mean() / both.mean())


def unevenness(plan: Plan) -> dict[str, float]:
    """`psi_stage` is the share of pairs of clients that are on different tasks, averaged over stages."""
    together = sum(math.comb(count, 2) for tasks in np.array(plan.orders).T for count in np.bincount(tasks))
    return {
        "stages": plan.stages,
        "skipped_shards": int((~plan.held()).sum()),
        "psi_stage": 1 - together / (plan.stages * math.comb(plan.clients, 2)),
    }
