"""Reads a user's own anchors for LANDER, a vector for each class name, from a text table or an .npz file.

Nothing is unpickled.
"""

import re
import zipfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from hero_flwr.datasets.io.text_files import csv_rows, read_text
from hero_flwr.datasets.names import plain, trimmed
from hero_flwr.errors import InputError, listing

MAX_BYTES = 64 << 20

Entry = tuple[str, str, Callable[[], np.ndarray]]
"""A name, where it stands, and how to read its vector. Only the vectors of the run's classes are read."""


def read_anchors(path: Path, names: Sequence[str]) -> np.ndarray:
    """The vectors of `names`, in their order. Other entries, such as a header or further classes, are left out."""
    if not path.is_file():
        raise InputError("There is no such file. Check the path.")
    key = plain if len(set(map(plain, names))) == len(names) else trimmed
    wanted = {key(name): name for name in names}
    tables = [_npz_entries(path)] if path.suffix.lower() == ".npz" else _text_entries(path)
    entries = max(tables, key=lambda table: len({key(name) for name, _, _ in table} & wanted.keys()))
    found: dict[str, tuple[str, np.ndarray]] = {}
    for name, place, read in entries:
        if key(name) in wanted:
            vector = read()
            before, first = found.setdefault(key(name), (place, vector))
            if not np.array_equal(first, vector, equal_nan=True):
                raise InputError(f"It has two vectors for {name}, in {before} and {place}. Remove one.")
    if missing := [name for known, name in wanted.items() if known not in found]:
        held = listing([name[:30] for name, _, _ in entries]) or "nothing"
        raise InputError(
            f"It has no vector for {listing(missing)}; it names {held}. Give each class a row that starts with "
            "its name, or in an .npz file an array of its name."
        )
    rows = [found[known] for known in wanted]
    for place, vector in rows:
        if not len(vector) or len(vector) != len(rows[0][1]):
            raise InputError(
                f"It has {len(vector)} numbers in {place}, and {len(rows[0][1])} in {rows[0][0]}. "
                "Give every class a vector of one length."
            )
    return np.stack([vector for _, vector in rows])


def _text_entries(path: Path) -> list[list[Entry]]:
    """The file as it reads with each delimiter."""
    text, tables, errors = read_text(path, [], limit=MAX_BYTES), [], []
    for delimiter in [mark for mark in ",;\t|" if mark in text] + [" "]:
        try:
            rows = [(number, cells) for number, cells in csv_rows(text, delimiter, path) if any(cells)]
        except InputError as error:
            errors.append(error)
            continue
        used = {at for _, cells in rows for at, cell in enumerate(cells) if cell}
        rows = [(number, [cell for at, cell in enumerate(cells) if at in used]) for number, cells in rows]
        tables.append([_text_entry(f"row {number}", cells) for number, cells in rows if any(cells[1:])])
    if errors and not any(tables):
        raise errors[0]
    return tables


def _text_entry(place: str, cells: list[str]) -> Entry:
    def read() -> np.ndarray:
        last = max(at for at, cell in enumerate(cells) if cell)
        return np.array([_number(cell, place) for cell in cells[1 : last + 1]])

    return cells[0], place, read


def _number(cell: str, place: str) -> float:
    """A comma is a decimal mark: an embedding has no thousands."""
    with suppress(ValueError):
        return float(re.sub("[−–]", "-", plain(cell)).replace(",", "."))
    raise InputError(f"It has {cell[:40]!r} in {place}. After a class's name, every cell must be a number.")


def _npz_entries(path: Path) -> list[Entry]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise InputError(f"It unpacks to over the limit of {MAX_BYTES >> 20} MiB. Keep only the run's classes.")
            arrays = {
                member.removesuffix(".npy"): np.lib.format.read_array(archive.open(member), allow_pickle=False)
                for member in archive.namelist()
                if member.endswith(".npy")
            }
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, MemoryError, RuntimeError, EOFError) as error:
        raise InputError(
            f"It is not an .npz file of plain arrays ({error}). Write it with numpy.savez(file, **{{name: vector}})."
        ) from None
    return [_npz_entry(name, array) for name, array in arrays.items()]


def _npz_entry(name: str, array: np.ndarray) -> Entry:
    def read() -> np.ndarray:
        if array.dtype.kind not in "biuf" or array.squeeze().ndim > 1:
            raise InputError(f"Its array {name} is {array.dtype} of shape {array.shape}. Save one vector of numbers.")
        return array.ravel()

    return name, f"the array {name}", read
