"""HERO's client split: a Dirichlet draw for each task and class (eq. 7), then the repair (C.3)."""

import heapq

import numpy as np

from hero_flwr.errors import InputError


def members(keys: np.ndarray, count: int = 0) -> list[np.ndarray]:
    """The positions of each key from 0 up."""
    return np.split(np.argsort(keys, kind="stable"), np.bincount(keys, minlength=count).cumsum()[:-1])


def partition(
    stratum: np.ndarray, is_test: np.ndarray, clients: int, alpha: float, rng: np.random.Generator
) -> np.ndarray:
    """Each sample's client. One draw serves both the training and the test samples of a stratum."""
    owner = np.empty(len(stratum), np.int64)
    for samples in members(np.unique(stratum, return_inverse=True)[1]):
        bounds = rng.dirichlet(np.full(clients, alpha)).cumsum()[:-1]
        offset = rng.random()  # so that rounding favours no client when a class is small
        for part in (samples[~is_test[samples]], samples[is_test[samples]]):
            owner[rng.permutation(part)] = np.searchsorted(bounds * len(part), np.arange(len(part)) + offset)
    return owner


def repair(
    owner: np.ndarray, samples: np.ndarray, clients: int, least: int, rng: np.random.Generator
) -> list[tuple[int, int, int]]:
    """Move some of one task's `samples`, always from the largest shard, until each client has `least`.

    Changes `owner` in place and returns the moves as (sample, from, to).
    """
    if np.bincount(owner[samples], minlength=clients).min() >= least:
        return []
    samples = rng.permutation(samples)
    held = [samples[positions].tolist() for positions in members(owner[samples], clients)]
    largest = [(-len(shard), client) for client, shard in enumerate(held)]
    heapq.heapify(largest)
    moves = []
    for client, shard in enumerate(held):
        for _ in range(least - len(shard)):
            donor = largest[0][1]
            sample = held[donor].pop()
            heapq.heapreplace(largest, (-len(held[donor]), donor))
            owner[sample] = client
            moves.append((sample, donor, client))
    return moves


def require_support(task: int, split: str, count: int, clients: int, least: int) -> None:
    if count < clients * least:
        fewer = f"Set stream.clients to {count // least} or fewer, or lower" if count >= least else "Lower"
        raise InputError(
            f"Task {task} has {count} {split} samples, and {clients} clients need {least} each. "
            f"{fewer} stream.tasks or stream.min_{split}."
        )
