"""LEAF's JSON files, in which `user_data` holds each user's `x` and `y`. Each user is a client."""

import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hero_flwr.config import setting
from hero_flwr.datasets.base import Dataset, Reader, Source
from hero_flwr.datasets.io.images import ENDINGS as IMAGE_ENDINGS
from hero_flwr.datasets.io.listings import files_of_kind
from hero_flwr.datasets.io.text_files import read_text
from hero_flwr.datasets.names import natural_sorted, numbered, trimmed
from hero_flwr.datasets.own import npz
from hero_flwr.datasets.own.array_labels import as_written_setting, read_labels
from hero_flwr.datasets.split_names import split_name
from hero_flwr.datasets.splits import hold_out, named_split, share_setting
from hero_flwr.datasets.tokens import TextOptions, free_text_set, words
from hero_flwr.errors import InputError, listing

_STEPS = ("rem_user_data", "sampled_data", "all_data")
"""The folders in which LEAF's scripts leave the same samples before they split them, the last step first."""
_FEMNIST = 28 * 28

Users = dict[str, tuple[list[Any], list[Any]]]


class LeafOptions(TextOptions):
    shape: list[int] | None = setting(
        None, "A sample's shape, such as [3, 32, 32]. Default: as stored, but 784 values from 0 to 1 are 28×28 pixels."
    )
    labels_as_written: bool = as_written_setting()
    test_share: float = share_setting()


def read(source: Source) -> Dataset:
    notes: list[str] = []
    x, y, users, splits = [], [], list[str](), list[str]()
    for split, paths in _files(source, notes).items():
        for user, (samples, labels) in _joined(paths, notes).items():
            x += samples
            y += labels
            users += [user] * len(labels)
            splits += [split] * len(labels)
    if not x:
        raise InputError(f"No user in {source.path} has a sample. Generate or copy the files again.")
    if odd := [at for at, label in enumerate(y) if not isinstance(label, str | int | float)]:
        raise InputError(
            f"{source.path}: user {users[odd[0]]} has the label {y[odd[0]]!r:.60}. Give each sample one number or name."
        )
    is_test = named_split(splits, notes)
    texts = _texts(source.path, x, users)
    if texts is None:
        dataset = _of_numbers(source, x, y, users, is_test, notes)
    else:
        dataset = _of_texts(source, texts, y, users, is_test, notes)
    return replace(dataset, warnings=[*dataset.warnings, *_unsplit_users(dataset)])


def _files(source: Source, notes: list[str]) -> dict[str, list[Path]]:
    """The files of each split. The nearest folder that is named after a split decides, else the file's name."""
    found = files_of_kind(source, (".json", ".json.gz"))
    if not found:
        raise FileNotFoundError(f"There is no .json file in {source.path}")
    by_split = defaultdict(list)
    for path, name in found.items():
        parts = [*reversed(name.parent.parts), name.name.removeprefix("my")]  # FedProx writes mytrain.json
        if named := next(filter(None, map(split_name, parts)), None):
            by_split[named.split].append(path)
    if not by_split:
        steps = ([path for path in found if path.parent.name == step] for step in _STEPS)
        by_split["train"] = next(filter(None, steps), list(found))
    used = {path for paths in by_split.values() for path in paths}
    if unused := [name for path, name in found.items() if path not in used]:
        notes.append(f"Files left out, as they belong to no split: {listing(unused)}.")
    return {split: by_split[split] for split in ("train", "validation", "test") if split in by_split}


def _joined(paths: list[Path], notes: list[str]) -> Users:
    users: Users = {}
    for path in paths:
        more = _users(path, notes)
        if repeated := users.keys() & more.keys():
            raise InputError(
                f"The user {min(repeated)} is in {path} and in another file of the same split. "
                "Keep the files of one run of LEAF only."
            )
        users |= more
    return {user: users[user] for user in natural_sorted(users)}


def _users(path: Path, notes: list[str]) -> Users:
    text = read_text(path, notes)
    try:
        content = json.loads(text, object_pairs_hook=_without_repeats)
        users = {trimmed(user): (data["x"], data["y"]) for user, data in content["user_data"].items()}
        listed = {trimmed(str(user)) for user in content.get("users", users)}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f'{path} is not LEAF\'s JSON ({cause}). It must hold {{"user_data": {{"<user>": {{"x": [...], '
            '"y": [...]}}}.'
        ) from None
    for user, (x, y) in users.items():
        if not isinstance(x, list) or not isinstance(y, list) or len(x) != len(y):
            raise InputError(f"{path}: x and y of the user {user} must be lists of one length. Generate it again.")
    if differing := natural_sorted(listed ^ users.keys()):
        notes.append(f"In {path.name}, users and user_data differ in {listing(differing)}. user_data is read.")
    return users


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Python's parser would keep the last of two users of one name, and lose the other's samples."""
    content: dict[str, Any] = {}
    for key, value in pairs:
        if key in content:
            raise ValueError(f"it has {key} twice")
        content[key] = value
    return content


def _texts(path: Path, x: list[Any], users: list[str]) -> list[str] | None:
    """None if the samples are not texts. One of Sentiment140 is an id, a date, a query, a user and then the text."""
    is_tweet = isinstance(x[0], list) and len(x[0]) in (5, 6) and all(isinstance(field, str) for field in x[0])
    if not isinstance(x[0], str) and not (is_tweet and x[0][3] == users[0]):
        return None
    texts = [sample[4] if isinstance(sample, list) and len(sample) > 4 else sample for sample in x]
    if odd := [at for at, text in enumerate(texts) if not isinstance(text, str)]:
        raise InputError(f"{path}: user {users[odd[0]]} has {x[odd[0]]!r:.60} among texts. Correct or remove it.")
    if all(text.lower().endswith(IMAGE_ENDINGS) for text in texts):
        raise InputError(
            f"The samples in {path} are names of images, such as {texts[0]}. List them in a CSV file with their labels "
            "and users, and set dataset.name=table, dataset.image_column and dataset.client_column."
        )
    return texts


def _of_texts(
    source: Source, texts: list[str], labels: list[Any], users: list[str], is_test: np.ndarray | None, notes: list[str]
) -> Dataset:
    """Windows of one length, each with the character that follows it, are read by character, and others by word."""
    by_character = len(set(map(len, texts))) == 1 and all(isinstance(y, str) and len(y) == 1 for y in labels)
    if by_character:  # a space is a label too
        (y, class_names), warnings = numbered(labels), list[str]()
    else:
        as_written = source.options.labels_as_written
        y, class_names, warnings = read_labels(source.path, np.array(labels), None, as_written, False, notes)
    clients, client_names = numbered(users)
    if is_test is None:
        is_test = hold_out(source.options.test_share, notes, y, clients)
    notes.append(f"The samples are read as texts, with one token for each {'character' if by_character else 'word'}.")
    dataset = free_text_set(source, texts, y, class_names, is_test, notes, list if by_character else words)
    clients = clients[np.argsort(is_test, kind="stable")]
    return replace(dataset, clients=clients, client_names=client_names, warnings=[*warnings, *dataset.warnings])


def _of_numbers(
    source: Source, samples: list[Any], y: list[Any], users: list[str], is_test: np.ndarray | None, notes: list[str]
) -> Dataset:
    options: LeafOptions = source.options
    x = _stacked(source.path, samples, users)
    if options.shape:
        if min(options.shape) < 1 or np.prod(options.shape) != x[0].size:
            raise InputError(f"dataset.shape={options.shape} does not hold a sample's {x[0].size} values. Correct it.")
        x = x.reshape(len(x), *options.shape)
    elif x.shape[1:] == (_FEMNIST,) and 0 <= x.min() <= x.max() <= 1:
        x = x.reshape(len(x), 28, 28)
    if x.ndim > 4:
        raise InputError(f"{source.path} has samples of shape {x.shape[1:]}. Set dataset.shape to three axes or fewer.")
    is_image = x.ndim == 4 or (x.ndim == 3 and x.shape[1] == x.shape[2])
    as_arrays = npz.NpzOptions(
        modality="image" if is_image else "sensor" if x.ndim == 3 else "table",
        channels_last=x.ndim == 4 and x.shape[3] < x.shape[1],
        test_share=options.test_share,
        labels_as_written=options.labels_as_written,
    )
    parts = {"x": x, "y": np.array(y), "clients": np.array(users)}
    dataset = npz.from_arrays(source.path, parts, is_test, as_arrays, notes)
    return replace(dataset, notes=[note.replace("dataset.modality", "dataset.shape") for note in dataset.notes])


def _stacked(path: Path, samples: list[Any], users: list[str]) -> np.ndarray:
    rows: list[np.ndarray] = []
    for sample, user in zip(samples, users, strict=True):
        try:
            row = np.atleast_1d(np.array(sample, np.float64))
        except (ValueError, TypeError, OverflowError):
            row = np.zeros(0)
        if not row.size or not np.isfinite(row).all() or (rows and row.shape != rows[0].shape):
            raise InputError(
                f"{path}: user {user} has the sample {sample!r:.60}. Every sample must be a text, or finite numbers "
                "in the same shape as the first. Correct or remove it."
            )
        rows.append(row)
    return np.stack(rows)


def _unsplit_users(dataset: Dataset) -> list[str]:
    assert dataset.clients is not None
    lacking = np.setxor1d(dataset.clients[: dataset.train], dataset.clients[dataset.train :])
    if not len(lacking) or dataset.train == len(dataset.y):
        return []
    return [
        f"The users {listing([dataset.client_names[user] for user in lacking])} lack training or test samples, so "
        "a stream of natural clients pools all samples and splits them anew. stream.pooled=false keeps the splits."
    ]


READERS = [
    Reader(
        "leaf",
        read,
        "Your own JSON files in LEAF's format, with one client for each user",
        layout="the folder with train/*.json and test/*.json that LEAF's scripts write, or one such file",
        options=LeafOptions,
        scenario="static",
    )
]
