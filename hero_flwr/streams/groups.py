"""Holding samples out by whole groups, such as all the visits of one patient."""

import numpy as np

from hero_flwr.errors import InputError


def hold_out(
    groups: np.ndarray, shard: np.ndarray, share: float, least: int, rng: np.random.Generator, setting: str
) -> np.ndarray:
    """A mask of about `share` of each shard, which takes a group from all shards or from none.

    `shard` is −1 for a sample that takes no part. No shard is cut to fewer than `least` samples.
    """
    used, shards = shard >= 0, int(shard.max()) + 1
    sizes, held = np.bincount(shard[used]).tolist(), [0] * shards
    parts: dict[int, list[tuple[int, int]]] = {}
    pairs, counts = np.unique(groups[used] * shards + shard[used], return_counts=True)
    for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
        parts.setdefault(pair // shards, []).append((pair % shards, count))
    chosen = []
    for group in rng.permutation(list(parts)).tolist():
        is_needed = sum(count * (share - held[at] / sizes[at]) for at, count in parts[group]) > 0
        if is_needed and all(sizes[at] - held[at] - count >= least for at, count in parts[group]):
            chosen.append(group)
            for at, count in parts[group]:
                held[at] += count
    if not chosen:
        raise InputError(
            f"{setting} cannot hold out any group of dataset.group_column and leave its clients enough training "
            f"samples. Use smaller groups or fewer clients, or turn {setting} off."
        )
    return used & np.isin(groups, chosen)
