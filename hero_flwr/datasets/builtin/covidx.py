"""COVIDx CXR: chest X-rays with and without COVID-19. The collections that they come from are the domains."""

from collections.abc import Sequence

import numpy as np

from hero_flwr import seeds
from hero_flwr.config import setting
from hero_flwr.datasets.base import Dataset, Reader, Source
from hero_flwr.datasets.builtin.as_class_folders import read_class_folders
from hero_flwr.datasets.image_sets import ImageOptions, image_set
from hero_flwr.datasets.io.file_index import IMAGE, FileIndex, look_up_all
from hero_flwr.datasets.io.text_files import matched_lines
from hero_flwr.datasets.splits import named_split
from hero_flwr.errors import InputError

CLASSES = ("COVID-19 negative", "COVID-19 positive")
_FOLDERS = {"negative": 0, "non-covid": 0, "positive": 1, "covid": 1, "covid-19": 1}
_ROW = r"\S.*?\s(\S+)\s+(positive|negative)(?:\s+(\S.*))?"  # older versions have patient ids with a space

Row = tuple[str, str, int, str]
"""An image's split, path, label and source."""


class CovidxOptions(ImageOptions):
    balanced: bool = setting(False, "Keep only as many training images of each class as the smaller has.")


def read(source: Source) -> Dataset:
    contents, notes = FileIndex(source), list[str]()
    try:
        contents.file("train.txt")
    except FileNotFoundError as missing:
        size = source.options.size
        data = read_class_folders(source, missing, CLASSES, size, synonyms=_FOLDERS, has_domains=True, centred=False)
        if source.options.balanced:
            raise InputError("dataset.balanced draws from train.txt, which class folders lack. Unset it.") from None
        return data
    rows = _rows(contents, "train", notes)
    if source.options.balanced:
        rows = _balanced(rows, notes)
    rows += _rows(contents, "val", notes) if contents.optional("val.txt", "val") else []
    splits, paths, y, sources = zip(*rows, *_rows(contents, "test", notes), strict=True)
    is_test = named_split(splits, notes)
    return image_set(source, paths, np.array(y), CLASSES, is_test, notes, domains=sources, centred=False)


def _rows(contents: FileIndex, split: str, notes: list[str]) -> list[Row]:
    file = contents.file(f"{split}.txt")
    rows = matched_lines(file, _ROW, "a patient, a file's name, positive or negative, and a source", notes)
    found = contents.require(f"images in {split}/", f"{split}/({IMAGE})")
    paths = look_up_all(found, [row[:1] for row in rows], file)
    return [
        (split, path, int(label.lower() == "positive"), origin or "unknown")
        for path, (_, label, origin) in zip(paths, rows, strict=True)
    ]


def _balanced(rows: Sequence[Row], notes: list[str]) -> list[Row]:
    """Drawn without replacement, so that pooling cannot put one image in both splits."""
    by_class = [np.flatnonzero([row[2] == label for row in rows]) for label in (0, 1)]
    least, rng = min(map(len, by_class)) or len(rows), seeds.generator(0, "balance")
    kept = np.sort(np.concatenate([rng.permutation(members)[:least] for members in by_class]))
    notes.append(f"{len(rows) - len(kept):,} images of train.txt are left out (dataset.balanced=true).")
    return [rows[index] for index in kept]


READERS = [
    Reader(
        "covidx",
        read,
        "COVIDx CXR: chest X-rays with and without COVID-19",
        "image",
        "the archive or folder with train.txt, test.txt, train/ and test/, "
        "from https://www.kaggle.com/datasets/andyczhao/covidx-cxr2",
        options=CovidxOptions,
        scenario="static",
        tier="htfl",
        origin="kaggle.com (needs an account)",
    )
]
