"""What the folders above a set of images stand for: splits, domains and classes."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from hero_flwr.datasets.base import Source
from hero_flwr.datasets.io.archives import walk
from hero_flwr.datasets.names import natural_key, natural_sorted, trimmed
from hero_flwr.datasets.split_names import split_name
from hero_flwr.datasets.splits import SPLIT_WORDS
from hero_flwr.errors import InputError, listing

LAYOUT = "a folder or archive of <class>/<image> or <domain>/<class>/<image>, perhaps below train/ and test/"
_AS_THEY_ARE = "set dataset.split_names=exact"

Level = tuple[str, ...]
"""The name of each image's folder at one depth."""


@dataclass(frozen=True)
class ClassFolders:
    """Each image's path, split, domain and class. Splits and domains are empty if no folders stand for them."""

    paths: list[Path]
    splits: Level
    domains: Level
    classes: Level


def class_folders(source: Source, found: dict[Path, Path], notes: list[str], exact: bool = False) -> ClassFolders:
    """`found` is from `files_of_kind`. With `exact`, only the names in `SPLIT_WORDS` are splits."""
    paths = _in_class_folders(source, found)
    beside = () if source.scratch in paths[0].parents else walk(source.path)
    if strays := sorted({*found, *beside} - set(paths)):
        names = listing([file.name for file in strays])
        notes.append(f"Files left out, as they are not images in a class's folder: {names}.")
    levels: list[Level] = list(zip(*(map(trimmed, found[path].parent.parts) for path in paths), strict=True))
    splits = _take_exact_splits(levels)
    # A folder that all images share says nothing, unless it is the only class that a site has.
    levels = [level for level in levels if set(level) != {"images"}]
    if not exact:
        splits = splits or _take_splits(source, levels, notes)
        levels = [level for level in levels[:-1] if not _repeats(level, splits)] + levels[-1:]
    levels = [level for level in levels[:-1] if len(set(level)) > 1] + levels[-1:]
    if not 1 <= len(levels) <= 2:
        raise InputError(
            f"Cannot tell the class of {found[paths[0]]} in {source.path}. Point dataset.path at {LAYOUT}."
        )
    return ClassFolders(paths, splits, levels[0] if len(levels) == 2 else (), levels[-1])


def _in_class_folders(source: Source, found: dict[Path, Path]) -> list[Path]:
    """The images at the usual depth, in natural order. One above all their folders is a stray, like a logo."""
    depth = Counter(len(name.parts) for name in found.values()).most_common(1)[0][0]
    paths = [path for path, name in found.items() if len(name.parts) == depth]
    if depth == 1:
        raise InputError(f"The images in {source.path} are not in class folders. Point dataset.path at {LAYOUT}.")
    top = Path(os.path.commonpath({found[path].parent for path in paths}))
    for name in found.values():
        if len(name.parts) != depth and not top.is_relative_to(name.parent):
            raise InputError(
                f"In {source.path}, {name} does not lie as deep as most images do, "
                f"such as {found[paths[0]]}. "
                "Move it into a class's folder, or out of the dataset."
            )
    return sorted(paths, key=lambda path: [natural_key(trimmed(part)) for part in found[path].parts])


def _take_exact_splits(levels: list[Level]) -> Level:
    for level in levels:
        if len(set(level)) > 1 and {name.casefold() for name in set(level)} <= SPLIT_WORDS.keys():
            levels.remove(level)
            return level
    return ()


def _take_splits(source: Source, levels: list[Level], notes: list[str]) -> Level:
    """Each image's split, from the first level whose folders are named after splits. That level is removed."""
    for depth, level in enumerate(levels):
        named = {name: found for name in natural_sorted(level) if (found := split_name(name))}
        if len({found.split for found in named.values()}) < 2:
            continue
        others, rests = natural_sorted(set(level) - named.keys()), {found.rest for found in named.values()}
        if depth == len(levels) - 1:
            if others or len(rests) > 1:  # classes such as `toy train` and `test tube`
                continue
            raise InputError(
                f"Cannot tell the class of the images in {source.path}: the folders {listing(list(named))} are named "
                f"after splits. Put a folder for each class in them, or {_AS_THEY_ARE} if they are the classes."
            )
        if others:
            raise InputError(
                f"In {source.path}, the folders {listing(list(named))} are named after splits, but {others[0]} is not. "
                f"Move it out, or rename it as in train_{others[0]}, or {_AS_THEY_ARE} if all of them are domains."
            )
        notes.append(f"Folders read as splits: {listing([f'{name} ({it.split})' for name, it in named.items()])}.")
        # As in siteA_train, siteA_test, siteB_train and siteB_test, the rest of each name may be a domain.
        has_domains = len(rests) > 1 and min(Counter(found.rest for found in set(named.values())).values()) > 1
        levels[depth : depth + 1] = [tuple(named[name].rest or "unnamed" for name in level)] * has_domains
        return tuple(named[name].split for name in level)
    return ()


def _repeats(level: Level, splits: Level) -> bool:
    """Whether a level only says the split again, as the second of seg_train/seg_train does."""
    pairs = set(zip(level, splits, strict=False))
    agree = all((found := split_name(name)) and found.split == SPLIT_WORDS[split.casefold()] for name, split in pairs)
    return agree and 0 < len(pairs) == len(set(splits))
