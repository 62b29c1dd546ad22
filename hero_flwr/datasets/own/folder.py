"""A user's images in one folder for each class, perhaps below folders of domains and of splits."""

import os
from collections import Counter
from pathlib import Path
from typing import Literal

import numpy as np

from hero_flwr.config import setting
from hero_flwr.datasets.base import Dataset, Reader, Source
from hero_flwr.datasets.image_sets import HeldOutOptions, image_set
from hero_flwr.datasets.io import images
from hero_flwr.datasets.io.archives import walk
from hero_flwr.datasets.io.listings import files_of_kind
from hero_flwr.datasets.names import natural_key, numbered, trimmed
from hero_flwr.datasets.splits import SPLIT_WORDS, hold_out, named_split
from hero_flwr.errors import InputError, listing

_LAYOUT = "a folder or archive of <class>/<image> or <domain>/<class>/<image>, perhaps below train/ and test/"

Level = tuple[str, ...]
"""The name of each image's folder at one depth."""


class FolderOptions(HeldOutOptions):
    channels: Literal[1, 3] = setting(3, "1 for grey, 3 for colour.")


def read(source: Source) -> Dataset:
    options: FolderOptions = source.options
    notes: list[str] = []
    found = files_of_kind(source, images.ENDINGS)
    if not found:
        raise FileNotFoundError(f"There are no images ({', '.join(images.ENDINGS)}) in {source.path}")
    paths = _in_class_folders(source, found)
    beside = () if source.scratch in paths[0].parents else walk(source.path)
    if strays := sorted({*found, *beside} - set(paths)):
        names = listing([file.name for file in strays])
        notes.append(f"Files left out, as they are not images in a class's folder: {names}.")
    splits, by_domain, by_class = _levels(source, [found[path] for path in paths])
    y, class_names = numbered(by_class)
    is_test = named_split(splits, notes)
    if is_test is None:
        is_test = hold_out(options.test_share, notes, y, numbered(by_domain)[0] if by_domain else None)
    _check_spelling(source, class_names, y, is_test)
    return image_set(source, paths, y, class_names, is_test, notes, domains=by_domain, channels=options.channels)


def _in_class_folders(source: Source, found: dict[Path, Path]) -> list[Path]:
    """The images at the usual depth, in natural order. One above all their folders is a stray, "
    "like a logo."""
    depth = Counter(len(name.parts) for name in found.values()).most_common(1)[0][0]
    paths = [path for path, name in found.items() if len(name.parts) == depth]
    if depth == 1:
        raise InputError(f"The images in {source.path} are not in class folders. Point dataset.path at {_LAYOUT}.")
    top = Path(os.path.commonpath({found[path].parent for path in paths}))
    for name in found.values():
        if len(name.parts) != depth and not top.is_relative_to(name.parent):
            raise InputError(
                f"In {source.path}, {name} does not lie as deep as most images do, "
                f"such as {found[paths[0]]}. "
                "Move it into a class's folder, or out of the dataset."
            )
    return sorted(paths, key=lambda path: [natural_key(trimmed(part)) for part in found[path].parts])


def _levels(source: Source, names: list[Path]) -> tuple[Level, Level, Level]:
    """Each image's split, domain and class. The first two are empty if no folders stand for them."""
    levels: list[Level] = list(zip(*(map(trimmed, name.parent.parts) for name in names), strict=True))
    splits: Level = ()
    for level in levels:
        if len(set(level)) > 1 and {name.casefold() for name in set(level)} <= SPLIT_WORDS.keys():
            splits = level
            levels.remove(level)
            break
    # A folder that all images share says nothing, unless it is the only class that a site has.
    levels = [level for level in levels if set(level) != {"images"}]
    levels = [level for level in levels[:-1] if len(set(level)) > 1] + levels[-1:]
    if not 1 <= len(levels) <= 2:
        raise InputError(f"Cannot tell the class of {names[0]} in {source.path}. Point dataset.path at {_LAYOUT}.")
    return splits, levels[0] if len(levels) == 2 else (), levels[-1]


def _check_spelling(source: Source, names: list[str], y: np.ndarray, is_test: np.ndarray) -> None:
    trained = {names[label] for label in np.unique(y[~is_test])}
    by_lower = {name.casefold(): name for name in sorted(trained)}
    for name in names:
        if name not in trained and name.casefold() in by_lower:
            raise InputError(
                f"{source.path} has the class {by_lower[name.casefold()]} for training and {name} for "
                "testing. "
                "Give both folders the same name."
            )


READERS = [
    Reader(
        "folder",
        read,
        "Your own images, in one folder for each class",
        "image",
        _LAYOUT,
        options=FolderOptions,
    )
]
