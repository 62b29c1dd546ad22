"""A table whose samples are the image files that one of its columns lists."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from hero_flwr.datasets.base import Dataset, Source
from hero_flwr.datasets.image_sets import image_set
from hero_flwr.datasets.io import images, listed_files
from hero_flwr.datasets.names import trimmed
from hero_flwr.datasets.own.table_options import TableOptions
from hero_flwr.datasets.own.table_sheet import Sheet
from hero_flwr.datasets.split_names import split_folders
from hero_flwr.errors import listing


def image_samples(
    source: Source,
    sheet: Sheet,
    columns: list[str],
    y: np.ndarray,
    class_names: list[str],
    is_test: np.ndarray,
    notes: list[str],
) -> Dataset:
    options: TableOptions = source.options
    (name,) = columns
    folder = (sheet.path.parent / Path(options.image_folder or "").expanduser()).absolute()
    paths = listed_images(sheet, name, folder)
    _require_one_side(sheet, name, paths, is_test)
    listed_files.record(source.scratch, paths)
    dataset = image_set(source, paths, y, class_names, is_test, notes, channels=options.channels)
    return replace(
        dataset,
        encodings=[f"{name}: an image file, scaled to {options.size}×{options.size}"],
        warnings=[] if options.split_column else _unused_split(paths),
    )


def listed_images(sheet: Sheet, name: str, folder: Path) -> list[str]:
    """Each row's file. Lists made on Windows have backslashes and any letter case, and many leave the ending out."""
    in_folder = cache(_images_by_name)
    paths, cells = [], sheet.columns[name]
    if cells[0].startswith("#struct<"):
        raise sheet.error(
            name,
            0,
            "is an image and not a path. Load the file with Hugging Face's datasets, and pass that to hero_flwr.run.",
        )
    for index, cell in enumerate(cells):
        path = os.path.join(folder, cell.replace("\\", "/"))
        found = [path] if os.path.isfile(path) else in_folder(os.path.dirname(path)).get(_key(os.path.basename(path)))
        if found and len(found) > 1:
            raise sheet.error(name, index, f"could be any of {listing(sorted(found))}. Write the whole name.")
        paths.append(os.path.realpath(found[0]) if found else "")
    if missing := paths.count(""):
        raise sheet.error(
            name,
            at := paths.index(""),
            f"names no file in {folder}, and {missing:,} of the {len(paths):,} rows name none. Set "
            "dataset.image_folder to the folder that the paths start at, or leave the row out with "
            f"dataset.skip_rows=[{sheet.rows[at]}]." + " Nothing is downloaded." * ("://" in cells[at]),
        )
    return paths


def _images_by_name(folder: str) -> dict[str, list[str]]:
    found = defaultdict(list)
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        if name.lower().endswith(images.ENDINGS) and os.path.isfile(path := os.path.join(folder, name)):
            found[_key(name)].append(path)
            found[_key(os.path.splitext(name)[0])].append(path)
    return found


def _key(name: str) -> str:
    return trimmed(name).casefold()


def _require_one_side(sheet: Sheet, name: str, paths: list[str], is_test: np.ndarray) -> None:
    trained = {paths[index]: index for index in np.flatnonzero(~is_test).tolist()}
    if both := [index for index in np.flatnonzero(is_test).tolist() if paths[index] in trained]:
        raise sheet.error(
            name,
            both[0],
            f"is the same file as in row {sheet.rows[trained[paths[both[0]]]]}, and {len(both):,} such test images "
            "would be trained on. List each image once, with a column for each label if it has several. "
            f"Or keep an image's rows on one side of the split with dataset.group_column={name}.",
        )


def _unused_split(paths: Sequence[str]) -> list[str]:
    if not (named := split_folders(paths)):
        return []
    return [
        f"The images lie in folders named {listing(named)}, but the split is drawn anew. To keep theirs, add a "
        "column that says train or test, and name it as dataset.split_column."
    ]
