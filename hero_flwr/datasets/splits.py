"""Which samples are for testing, and what is measured on the others."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hero_flwr import seeds
from hero_flwr.config import setting

NO_SPLIT = "The data has no test split"
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def share_setting() -> Any:
    """The `test_share` option of a reader."""
    return setting(0.25, "The share of each class held out for testing, if the data has no split.", ge=0, lt=1)


def hold_out(share: float, notes: list[str], *groups: np.ndarray | None) -> np.ndarray:
    """A mask of `share` of the samples in each combination of `groups`, such as labels and clients.

    A combination of two or more samples reaches both splits. Its draw depends on its size alone, so a
    client's samples are split the same way in its own file as in a file of all clients.
    """
    table = np.stack([ids for ids in groups if ids is not None], axis=1)
    _, stratum, sizes = np.unique(table, axis=0, return_inverse=True, return_counts=True)
    is_test = np.zeros(len(table), bool)
    for members in np.split(np.argsort(stratum.ravel(), kind="stable"), np.cumsum(sizes)[:-1]):
        count = min(max(int(len(members) * share + 0.5), int(share > 0)), len(members) - 1)
        is_test[seeds.generator(0, "hold-out", len(members)).permutation(members)[:count]] = True
    notes.append(
        f"{NO_SPLIT}, so {is_test.sum():,} of {len(table):,} samples are held out (dataset.test_share={share})."
    )
    return is_test


def rarest_label(y: np.ndarray) -> np.ndarray:
    """What stands for a class in multi-label data: a sample's rarest positive label, or one more id if it has none."""
    positive = y == 1
    by_rarity = np.argsort(positive.sum(axis=0), kind="stable")
    return np.where(positive.any(axis=1), by_rarity[positive[:, by_rarity].argmax(axis=1)], len(by_rarity))


def named_split(words: Sequence[str], notes: list[str]) -> np.ndarray | None:
    """The test mask that one of `SPLIT_WORDS` for each sample gives; None if all name the same split."""
    splits = [SPLIT_WORDS[word.casefold()] for word in words]
    present = set(splits)
    if len(present) < 2:
        return None
    test = "test" if "test" in present else "validation"
    if "validation" in present:
        use = "training" if test == "test" else "testing"
        notes.append(f"The validation samples are used for {use}.")
    return np.array([split == test for split in splits])


def train_first(is_test: np.ndarray) -> tuple[np.ndarray, int]:
    """The order that a `Dataset` keeps its samples in, and the size of its training split."""
    return np.argsort(is_test, kind="stable"), int((~is_test).sum())


def moments(train: np.ndarray) -> tuple[list[float], list[float]]:
    """The mean and deviation of each feature or channel. One that never varies has a deviation of 1."""
    mean, std = [], []
    for channel in np.moveaxis(train, 1, 0):
        mean.append(float(channel.mean(dtype=np.float64)))
        std.append(float(channel.std(dtype=np.float64)) if channel.min() < channel.max() else 1.0)
    return mean, std
