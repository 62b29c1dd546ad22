"""A user's images in one folder for each class, perhaps below folders of domains and of splits."""

from dataclasses import replace
from typing import Literal

import numpy as np

from hero_flwr.config import setting
from hero_flwr.config.base import added_setting
from hero_flwr.datasets.base import Dataset, Reader, Source
from hero_flwr.datasets.class_folders import LAYOUT, class_folders
from hero_flwr.datasets.class_folders import Level as Level
from hero_flwr.datasets.image_sets import HeldOutOptions, image_set
from hero_flwr.datasets.io import images
from hero_flwr.datasets.io.listings import files_of_kind
from hero_flwr.datasets.names import numbered
from hero_flwr.datasets.own.array_labels import as_written_setting, doubts
from hero_flwr.datasets.split_names import split_name
from hero_flwr.datasets.splits import hold_out, named_split
from hero_flwr.errors import InputError


class FolderOptions(HeldOutOptions):
    channels: Literal[1, 3] = setting(3, "1 for grey, 3 for colour.")
    split_names: Literal["any", "exact"] = added_setting(
        "any", "Which folders are splits: any named after one, like `training_set`, or only `train`, `val` and `test`."
    )
    labels_as_written: bool = as_written_setting()


def read(source: Source) -> Dataset:
    options: FolderOptions = source.options
    notes: list[str] = []
    found = files_of_kind(source, images.ENDINGS)
    if not found:
        raise FileNotFoundError(f"There are no images ({', '.join(images.ENDINGS)}) in {source.path}")
    folders = class_folders(source, found, notes, exact=options.split_names == "exact")
    paths, splits, by_domain, by_class = folders.paths, folders.splits, folders.domains, folders.classes
    y, class_names = numbered(by_class)
    warnings = [] if options.labels_as_written else doubts(source.path, "the level of class folders", by_class, False)
    is_test = named_split(splits, notes)
    if is_test is None:
        is_test = hold_out(options.test_share, notes, y, numbered(by_domain)[0] if by_domain else None)
    _check_spelling(source, class_names, y, is_test)
    dataset = image_set(source, paths, y, class_names, is_test, notes, domains=by_domain, channels=options.channels)
    if splits or options.split_names == "exact":
        return replace(dataset, warnings=warnings)
    warnings += [
        f"The folder {name} is read as a domain and mostly trained on, since no folder beside it is named train. "
        "Rename the others if it is a split, or set dataset.split_names=exact if it is not."
        for name in dataset.domain_names
        if (named := split_name(name)) and named.split != "train"
    ]
    return replace(dataset, warnings=warnings)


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
        LAYOUT,
        options=FolderOptions,
        version=3,
        earlier={"split_names": "exact", "labels_as_written": True},
    )
]
