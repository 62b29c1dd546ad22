"""Images that are labelled with WordNet ids, such as n01443537, and the words that those ids stand for."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from hero_flwr.datasets.base import Dataset, Source
from hero_flwr.datasets.class_folders import class_folders
from hero_flwr.datasets.image_sets import image_set
from hero_flwr.datasets.io.file_index import IMAGE, FileIndex, Key
from hero_flwr.datasets.io.text_files import read_text
from hero_flwr.datasets.splits import named_split
from hero_flwr.errors import InputError, listing

WNID = "n[0-9]{8}"


def read_words(path: Path) -> dict[str, str]:
    """From lines such as `n01443537 goldfish, Carassius auratus`."""
    return dict(re.findall(rf"(?m)^\W*({WNID})[^\w\n]+(\w.*)", read_text(path, [])))


def class_names(wnids: Sequence[str], words: Mapping[str, str], notes: list[str]) -> list[str]:
    """Each id's first synonym. Classes that share it, like the bird and the machine `crane`, get their id too."""
    if unnamed := [wnid for wnid in wnids if wnid not in words]:
        notes.append(f"No words were found for {listing(unnamed, 3)}, so their ids serve as class names.")
    names = [words.get(wnid, wnid).split(",")[0].strip().strip('"') for wnid in wnids]
    uses = Counter(names)
    return [name if uses[name] == 1 else f"{name} ({wnid})" for name, wnid in zip(names, wnids, strict=True)]


def in_split_folders(
    source: Source, contents: FileIndex, missing: FileNotFoundError, notes: list[str]
) -> tuple[dict[Key, str], dict[Key, str]]:
    """The training and test images of <split>/<id>/, however the splits are spelt. Without those, raise `missing`."""
    found = contents.matching(f"([^/]+)/({WNID})/(?:images/)?({IMAGE})")
    if len({split for split, _, _ in found}) < 2:
        raise missing
    folders = class_folders(source, {Path(path): Path(*key) for key, path in found.items()}, notes)
    if (is_test := named_split(folders.splits, notes)) is None:
        raise missing
    sides: tuple[dict[Key, str], dict[Key, str]] = ({}, {})
    for path, wnid, side in zip(folders.paths, folders.classes, is_test.tolist(), strict=True):
        sides[side][wnid, str(path)] = str(path)
    return sides


def synset_images(
    source: Source,
    train: Mapping[Key, str],
    test: Mapping[Key, str],
    words: Mapping[str, str],
    classes: int,
    remarks: Sequence[str] = (),
) -> Dataset:
    """Each file's key is its id and its name. Classes are the training split's ids, sorted; the whole has `classes`."""
    wnids = sorted({wnid.lower() for wnid, _ in train})
    labels = {wnid: label for label, wnid in enumerate(wnids)}
    keys = sorted(key for key in test if key[0].lower() in labels)
    if not keys:
        raise InputError(f"No validation image in {source.path} is of a training class. Take both from one copy.")
    notes = [f"There are {len(wnids):,} classes, where the whole dataset has {classes:,}."] * (len(wnids) != classes)
    notes += remarks
    if len(keys) < len(test):
        notes.append(f"{len(test) - len(keys):,} validation images are left out: their classes have no training image.")
    y = np.array([labels[wnid.lower()] for wnid, _ in (*train, *keys)])
    paths = [*train.values(), *(test[key] for key in keys)]
    return image_set(source, paths, y, class_names(wnids, words, notes), np.arange(len(y)) >= len(train), notes)
