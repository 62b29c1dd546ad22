"""ImageNet-1K, or a subset of its classes. The validation images are the test split."""

import re

from hero_flwr.datasets.base import Dataset, Reader, Source
from hero_flwr.datasets.builtin.synsets import WNID, in_split_folders, read_words, synset_images
from hero_flwr.datasets.image_sets import ImageOptions
from hero_flwr.datasets.io.file_index import IMAGE, FileIndex, Key
from hero_flwr.datasets.io.matlab import read_variable
from hero_flwr.datasets.io.text_files import matched_lines, read_text
from hero_flwr.errors import InputError

_FLAT = "ILSVRC2012_val_([0-9]{8})"


def read(source: Source) -> Dataset:
    contents, notes = FileIndex(source), list[str]()
    # The official archive has a tar for each class, whose images carry the id in their names.
    in_folder, in_name = f"train/({WNID})/({IMAGE})", f"(?<!val/{WNID}/)(?=({WNID})_[0-9])({IMAGE})"
    devkit = _devkit(contents)
    try:
        train, test = contents.require("images in train/<id>/", in_folder, in_name), _validation(contents, devkit)
    except FileNotFoundError as missing:
        train, test = in_split_folders(source, contents, missing, notes)
    file = contents.optional("LOC_synset_mapping.txt", "synset") or contents.optional("words.txt", "words")
    words = read_words(file) if file else dict(devkit.values())
    return synset_images(source, train, test, words, 1000, notes)


def _devkit(contents: FileIndex) -> dict[int, tuple[str, str]]:
    """The id and the words for each of the devkit's own class numbers, which follow no sorted order."""
    if not (file := contents.optional("meta.mat", "devkit")):
        return {}
    synsets = read_variable(file, "synsets")
    if not {"ILSVRC2012_ID", "WNID", "words"} <= set(synsets.dtype.names or ()):
        raise InputError(f"{file} is not from ILSVRC2012_devkit_t12.tar.gz. Replace or remove it.")
    return {int(row["ILSVRC2012_ID"]): (str(row["WNID"]), str(row["words"])) for row in synsets}


def _validation(contents: FileIndex, devkit: dict[int, tuple[str, str]]) -> dict[Key, str]:
    in_folder, flat = f"val/({WNID})/({IMAGE})", rf"(?={_FLAT}\.)(){IMAGE}"
    found = contents.require("validation images", in_folder, flat, archives="val")
    if next(iter(found))[1]:
        return found
    wnids = _flat_labels(contents, devkit)
    if unknown := [path for (number, _), path in found.items() if int(number) not in wnids]:
        raise InputError(
            f"No label was found for {unknown[0]}. Put ILSVRC2012_devkit_t12.tar.gz or LOC_val_solution.csv "
            "below dataset.path, or sort the validation images into val/<id>/."
        )
    return {(wnids[int(number)], number): path for (number, _), path in found.items()}


def _flat_labels(contents: FileIndex, devkit: dict[int, tuple[str, str]]) -> dict[int, str]:
    """The id for each validation image's number, from Kaggle's table or the devkit."""
    if file := contents.optional("LOC_val_solution.csv", "solution"):
        return {int(n): wnid for n, wnid in re.findall(rf"{_FLAT}\W+({WNID})", read_text(file, []))}
    if file := contents.optional("ILSVRC2012_validation_ground_truth.txt", "devkit"):
        rows = matched_lines(file, "([0-9]{1,4})", "a class's number", [])
        return {number: devkit[int(label)][0] for number, (label,) in enumerate(rows, 1) if int(label) in devkit}
    return {}


READERS = [
    Reader(
        "imagenet",
        read,
        "ImageNet-1K: 1,331,167 images in 1,000 classes",
        "image",
        "a folder with train/<id>/<image> and val/, or with the three ILSVRC2012 archives from https://image-net.org",
        options=ImageOptions,
        tier="extended",
        origin="image-net.org (accept its terms)",
    )
]
