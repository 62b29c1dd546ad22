"""A partition that the user made: a JSON file with one list of sample indices for each client."""

import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hero_flwr import files
from hero_flwr.config import StreamSettings
from hero_flwr.config.identity import file_and_digest
from hero_flwr.datasets import Dataset
from hero_flwr.datasets.splits import NO_SPLIT
from hero_flwr.errors import HeroWarning, InputError
from hero_flwr.streams.dirichlet import members

EXPECTED = "one list of sample indices for each client, such as [[0, 2], [1, 3]]"
MAX_CLIENTS = 10_000


def read(setting: str) -> tuple[list[list[int]], str]:
    """The lists of `stream.indices`, and the setting as a run records it: `file#digest`."""
    name, recorded = file_and_digest(setting)
    path = Path(name).expanduser().absolute()
    try:
        lists = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read stream.indices={path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"stream.indices={path} is not JSON ({error}). It must hold {EXPECTED}.") from None
    check(lists, f"stream.indices={path}")
    digest = files.digest([sorted(held) for held in lists])
    if recorded not in ("", digest):
        raise InputError(f"{path} has changed since it was recorded. Restore it, or set stream.indices={path}.")
    return lists, f"{path}#{digest}"


def check(lists: Any, origin: str) -> None:
    """Refuse what is wrong whatever the data."""
    if not isinstance(lists, list) or not lists or not all(isinstance(held, list) for held in lists):
        raise InputError(f"{origin} must hold {EXPECTED}.")
    if len(lists) > MAX_CLIENTS:
        raise InputError(f"{origin} has {len(lists):,} clients, and the limit is {MAX_CLIENTS:,}. Merge some.")
    holders: dict[int, int] = {}
    for client, held in enumerate(lists):
        if not held:
            raise InputError(f"{origin} gives client {client} no samples. Give it some, or remove its list.")
        for index in held:
            if type(index) is not int or index < 0:
                raise InputError(
                    f"{origin} gives client {client} the index {index!r:.40}. Indices are integers from 0 up."
                )
            if index in holders:
                whom = (
                    f"client {client} twice" if holders[index] == client else f"clients {holders[index]} and {client}"
                )
                raise InputError(f"{origin} gives sample {index} to {whom}. List each sample at most once.")
            holders[index] = client


def samples_of(dataset: Dataset) -> np.ndarray:
    """For each index that a partition may use, its sample in `dataset`, or −1 if the reader left it out."""
    if dataset.inputs.multilabel:
        raise InputError("stream.indices needs one class for each sample, and this data is multi-label. Unset it.")
    if dataset.positions is not None:
        return dataset.positions
    if any(note.startswith(NO_SPLIT) for note in dataset.notes):
        raise InputError(
            "This reader reorders the samples as it holds out a test split, so indices cannot name them. "
            "Give the data a split of its own, or pass it as arrays or as a torch Dataset."
        )
    return np.arange(dataset.train)


def has_own_split(dataset: Dataset) -> bool:
    return bool(samples_of(dataset).max(initial=-1) < dataset.train < len(dataset.y))


def resolve(settings: StreamSettings, dataset: Dataset) -> StreamSettings:
    """With the partition, the clients and the pooling that the file and the data imply."""
    if settings.indices is None:
        raise InputError(f"stream.partition=indices needs stream.indices, a JSON file with {EXPECTED}.")
    if settings.partition not in (None, "indices"):
        raise InputError(f"stream.indices and stream.partition={settings.partition} both deal the data. Unset one.")
    lists, recorded = read(settings.indices)
    if settings.clients not in (None, len(lists)):
        raise InputError(
            f"stream.clients={settings.clients}, but the partition has {len(lists)} lists of indices. "
            f"Set stream.clients={len(lists)}."
        )
    pooled = not has_own_split(dataset) if settings.pooled is None else settings.pooled
    return settings.model_copy(
        update={"partition": "indices", "indices": recorded, "clients": len(lists), "pooled": pooled}
    )


def partition(
    setting: str, dataset: Dataset, used: np.ndarray, stratum: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each sample's client, or −1. Only the samples in `used` are dealt."""
    lists, samples, has_split = read(setting)[0], samples_of(dataset), has_own_split(dataset)
    what = "training samples" if has_split else "samples"
    owner = np.full(len(dataset.y), -1)
    for client, held in enumerate(lists):
        if max(held) >= len(samples):
            raise InputError(
                f"The partition gives client {client} the index {max(held)}, but the data has {len(samples):,} "
                f"{what}. Indices are positions from 0 to {len(samples) - 1}."
            )
        owner[samples[held][samples[held] >= 0]] = client
    if unused := int((owner[samples[samples >= 0]] < 0).sum()):
        text = f"{unused:,} of the {len(samples):,} {what} are in no client's list of indices, and are not used."
        warnings.warn(text, HeroWarning, stacklevel=1)
    owner[np.setdiff1d(np.arange(len(owner)), used)] = -1
    if has_split:
        _deal_test_split(owner, stratum, dataset.train, rng)
    return owner


def _deal_test_split(owner: np.ndarray, stratum: np.ndarray, train: int, rng: np.random.Generator) -> None:
    """A client's share of a stratum's test samples is its share of the stratum's training samples."""
    for samples in members(np.unique(stratum, return_inverse=True)[1]):
        holders, test = owner[samples[samples < train]], samples[samples >= train]
        if len(holders := np.sort(holders[holders >= 0])):
            offset = rng.random()  # so that rounding favours no client when a class is small
            evenly = (np.arange(len(test)) + offset) * len(holders) // max(1, len(test))
            owner[rng.permutation(test)] = holders[np.minimum(evenly.astype(int), len(holders) - 1)]


def require_training_samples(counts: Sequence[int]) -> None:
    if 0 in counts:
        raise InputError(
            f"The partition leaves client {counts.index(0)} no training sample, once test samples are cut and "
            "unused rows are left out. Give it more indices."
        )
