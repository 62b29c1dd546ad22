"""HtFLlib's label-skew partitions. Each returns the client of every sample, or -1 if nobody gets it."""

import math

import numpy as np

from hero_flwr.errors import InputError
from hero_flwr.streams.dirichlet import members

MAX_DRAWS = 1000


def least_size(samples: int, clients: int) -> int:
    """HtFLlib's smallest share: 40 samples, so that a quarter fills a batch, or half an even share."""
    if samples < 2 * clients:
        raise InputError(f"{samples} samples are too few for {clients} clients. Lower stream.clients.")
    return max(2, min(40, samples // (2 * clients)))


def pathological(
    labels: np.ndarray, classes: int, clients: int, per_client: int, balanced: bool, rng: np.random.Generator
) -> np.ndarray:
    """Blocks of consecutive clients share `per_client` consecutive classes, each cut into runs."""
    if per_client > classes:
        raise InputError(f"stream.classes_per_client={per_client} exceeds the {classes} classes. Lower it.")
    least = least_size(len(labels), clients)
    owner = np.full(len(labels), -1)
    room = np.full(clients, per_client)
    for samples in members(labels, classes):
        holders = np.flatnonzero(room)[: math.ceil(clients * per_client / classes)]
        if not len(holders):
            break
        room[holders] -= 1
        even = len(samples) // len(holders)
        low = int(max(even / 10, least / classes, 1))
        fixed = balanced or low >= even
        sizes = np.full(len(holders) - 1, even) if fixed else rng.integers(low, even, len(holders) - 1)
        owner[samples] = np.repeat(holders, [*sizes, len(samples) - sizes.sum()])
    return owner


def capped_dirichlet(labels: np.ndarray, clients: int, alpha: float, rng: np.random.Generator) -> np.ndarray:
    """A Dirichlet draw per class that passes over full clients, drawn anew until nobody has too little."""
    least, by_class = least_size(len(labels), clients), members(labels)
    for _ in range(MAX_DRAWS):
        sizes = np.zeros((len(by_class), clients), np.int64)
        held = np.zeros(clients, np.int64)
        for row, samples in zip(sizes, by_class, strict=True):
            if not len(samples):
                continue
            # Drawing over the open clients alone equals zeroing the others, and can never leave all zeros.
            open_clients = np.flatnonzero(held < len(labels) / clients)
            cuts = (rng.dirichlet(np.full(len(open_clients), alpha)).cumsum()[:-1] * len(samples)).astype(int)
            row[open_clients] = np.diff(cuts, prepend=0, append=len(samples))
            held += row
        if held.min() >= least:
            owner = np.empty(len(labels), np.int64)
            for row, samples in zip(sizes, by_class, strict=True):
                owner[rng.permutation(samples)] = np.repeat(np.arange(clients), row)
            return owner
    raise InputError(
        f"In {MAX_DRAWS} draws some client always had under {least} samples. Raise stream.alpha, lower "
        "stream.clients, or use stream.partition=dirichlet, which repairs small shards."
    )


def cut_test_parts(owner: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Which samples are for testing: all but ⌊0.75·n⌋ of each client's, without stratifying."""
    is_test = np.zeros(len(owner), bool)
    for samples in members(owner + 1)[1:]:
        is_test[rng.permutation(samples)[len(samples) * 3 // 4 :]] = True
    return is_test
