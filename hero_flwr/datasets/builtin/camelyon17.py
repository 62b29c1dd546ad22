"""Camelyon17 as WILDS publishes it: patches of lymph nodes. Each hospital is a client and a domain."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hero_flwr.config import setting
from hero_flwr.datasets.base import Dataset, Reader, Source
from hero_flwr.datasets.builtin.as_class_folders import read_class_folders
from hero_flwr.datasets.image_sets import HeldOutOptions, image_set, size_setting
from hero_flwr.datasets.io.file_index import IMAGE, FileIndex, look_up_all
from hero_flwr.datasets.io.text_files import csv_rows, read_text
from hero_flwr.errors import InputError

CLASSES = ("normal tissue", "tumor tissue")
_FOLDERS = {"normal": 0, "no tumor": 0, "tumor": 1, "tumour": 1}
_COLUMNS = ("patient", "node", "x_coord", "y_coord", "tumor", "center", "split")
_HELD_OUT = (1, 2)
"""The hospitals that WILDS tests on as a whole, so that none of their patches is in its `id_val`."""


class CamelyonOptions(HeldOutOptions):
    size: int = size_setting(96)
    id_val: bool = setting(True, "Test on the patches with split 1. False leaves WILDS's id_val out, as PFLlib does.")


def read(source: Source) -> Dataset:
    contents, notes = FileIndex(source), list[str]()
    try:
        file = contents.file("metadata.csv")
    except FileNotFoundError as missing:
        size = source.options.size
        data = read_class_folders(source, missing, CLASSES, size, synonyms=_FOLDERS, has_domains=True, centred=False)
        return dataclasses.replace(data, clients=data.domains, client_names=data.domain_names)
    table = np.fromiter(_rows(file, notes), np.dtype((np.int64, len(_COLUMNS))))
    if not source.options.id_val:
        kept = (table[:, -1] == 0) | np.isin(table[:, -2], _HELD_OUT)
        notes.append(f"The {(~kept).sum():,} patches of id_val are left out (dataset.id_val=false).")
        table = table[kept]
    if not len(table):
        raise InputError(f"{file} lists no patch to use. Copy or download it again.")
    found = contents.require("images such as patch_patient_004_…png", rf"(?=(patch_patient_\w+)\.){IMAGE}")
    names = [("patch_patient_{:03}_node_{}_x_{}_y_{}".format(*row),) for row in table[:, :4].tolist()]
    y, centers, splits = table[:, 4:].T
    is_test = splits == 1 if source.options.id_val and splits.any() else None
    hospitals = [f"hospital {center}" for center in centers]
    data = image_set(
        source, look_up_all(found, names, file), y, CLASSES, is_test, notes, domains=hospitals, centred=False
    )
    return dataclasses.replace(data, clients=data.domains, client_names=data.domain_names)


def _rows(file: Path, notes: list[str]) -> Iterator[list[int]]:
    """Numbers, so that a patient's id also serves after a spreadsheet has dropped its leading zeros."""
    text = read_text(file, notes).lstrip("\n")
    rows = csv_rows(text, max(",;\t", key=text.partition("\n")[0].count), file)
    header = [cell.lower() for cell in next(rows, (0, []))[1]]
    if absent := [name for name in _COLUMNS if name not in header]:
        raise InputError(f"{file} lacks the columns {', '.join(absent)}. Use the file of WILDS's camelyon17_v1.0.")
    columns = [header.index(name) for name in _COLUMNS]
    for number, cells in rows:
        if not any(cells):
            continue
        values = [int(cell) for at in columns for cell in cells[at : at + 1] if cell.isdecimal() and len(cell) < 10]
        if len(values) < len(columns) or values[4] > 1 or values[6] > 1:
            raise InputError(
                f"{file}, row {number}: {', '.join(_COLUMNS)} must be whole numbers, with tumor and split 0 or 1. "
                "Use the original file."
            )
        yield values


READERS = [
    Reader(
        "camelyon17",
        read,
        "455,954 tissue patches with and without tumour, 96×96, with 5 hospitals as clients",
        "image",
        "WILDS's camelyon17_v1.0, with metadata.csv and patches/, or its archive of 10.7 GB, from "
        "https://huggingface.co/datasets/pangwei/wilds-camelyon17/resolve/"
        "2ed40cf44d4e63de0e89f756e5ef95108127c1df/camelyon17_v1.0.tar.gz",
        options=CamelyonOptions,
        scenario="static",
        tier="htfl",
        origin="WILDS",
    )
]
