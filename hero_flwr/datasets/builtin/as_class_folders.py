"""A public image set that comes as one folder for each class, in place of its original files."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from hero_flwr.datasets.base import Dataset, Source
from hero_flwr.datasets.class_folders import class_folders
from hero_flwr.datasets.image_sets import absent
from hero_flwr.datasets.io import images
from hero_flwr.datasets.io.listings import files_of_kind
from hero_flwr.datasets.names import natural_sorted, numbered
from hero_flwr.datasets.splits import hold_out, named_split, train_first
from hero_flwr.errors import InputError, listing

TEST_SHARE = 0.25


def read_class_folders(
    source: Source,
    missing: FileNotFoundError,
    classes: Sequence[str],
    size: int,
    channels: int = 3,
    first: int = 0,
    *,
    synonyms: Mapping[str, int] | None = None,
    has_domains: bool = False,
    centred: bool = True,
) -> Dataset:
    """The images with the set's own labels. `missing` is raised if no folder is named after one of `classes`.

    A folder has a class's name or its number, or is one of `synonyms`. Numbers count from `first`, or from 0 if there
    is a folder 0. `centred` is as in `image_set`.
    """
    found = files_of_kind(source, images.ENDINGS)
    present = {_squeezed(name.parent.name) for name in found.values()}
    labels = {_squeezed(name): label for label, name in enumerate(classes)}
    labels |= {str(label + (0 if "0" in present else first)): label for label in range(len(classes))}
    labels |= {_squeezed(name): label for name, label in (synonyms or {}).items()}
    if not present & labels.keys():
        raise missing
    notes = ["The images come from class folders, so a stream is not the one that the original files give."]
    folders = class_folders(source, found, notes)
    label_of = {name: labels.get(_squeezed(name)) for name in set(folders.classes)}
    if unknown := natural_sorted(name for name, label in label_of.items() if label is None):
        raise InputError(
            f"{source.path} has the folders {listing(unknown)}, which are not among this dataset's classes "
            f"({listing(classes)}). Rename them, or set dataset.name=folder to take the classes as they are."
        )
    y = np.array([label_of[name] for name in folders.classes])
    notes += absent(classes, {classes[label] for label in np.unique(y)})
    domains, domain_names = numbered(folders.domains) if has_domains and folders.domains else (None, [])
    if folders.domains and not has_domains:
        notes.append(f"The folders above the classes are not used: {listing(natural_sorted(folders.domains))}.")
    is_test = named_split(folders.splits, notes)
    if is_test is None:
        is_test = hold_out(getattr(source.options, "test_share", TEST_SHARE), [], y, domains)
        notes.append(f"There is no test folder, so {is_test.sum():,} images are held out. That is no official split.")
    order, train = train_first(is_test)
    bits = getattr(source.options, "bit_depth", 16)
    x = images.decode(source, [folders.paths[index] for index in order], size, channels, notes, bits)
    mean, std = ([0.5], [0.5]) if centred else ([0.0], [1.0])
    domains = None if domains is None else domains[order]
    return Dataset(
        x, y[order], train, classes, "image", mean, std, domains=domains, domain_names=domain_names, notes=notes
    )


def _squeezed(name: str) -> str:
    """`T-shirt/top` and `t_shirt_top` are the same, and so are `007` and `7`."""
    return re.sub(r"[\W_]", "", name.casefold()).lstrip("0") or name[:1]
