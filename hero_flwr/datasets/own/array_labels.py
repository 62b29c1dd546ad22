"""An array of labels as classes, or as a matrix of several labels for each sample."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hero_flwr.config.base import added_setting
from hero_flwr.datasets.graphs import MISSING
from hero_flwr.datasets.names import numbered, trimmed
from hero_flwr.datasets.own.table_labels import AS_WRITTEN, measurement
from hero_flwr.errors import InputError, listing


class Labels(NamedTuple):
    y: np.ndarray
    names: list[str]
    warnings: list[str]


def as_written_setting() -> Any:
    """The `labels_as_written` option of a reader of arrays or folders."""
    return added_setting(False, "Take each label as a class, even if the labels look like a measurement.")


def read_labels(
    path: Path, y: np.ndarray, given: np.ndarray | None, as_written: bool, is_table: bool, notes: list[str]
) -> Labels:
    """`given` names the classes. Integers beside images, signals or texts are never refused as a measurement.

    They are more often the ids of some classes of a larger set.
    """
    if y.ndim == 2 and y.shape[1] > 1 and y.dtype.kind in "biuf":
        if not (np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all()):
            return _label_matrix(path, y, given, notes)
        y = y.argmax(axis=1)
        as_written = True
    labels = _as_names(path, y, as_written)
    if given is not None:
        return Labels(*_by_given_names(path, labels, y.dtype.kind in "US", names_in(path, "class_names", given)), [])
    return Labels(*numbered(labels), [] if as_written else doubts(path, "y", labels, is_table or y.dtype.kind == "f"))


def doubts(path: Path, what: str, labels: Sequence[str], is_strict: bool) -> list[str]:
    """Refuse labels that look like a measurement. Unless `is_strict`, whole numbers only draw a warning."""
    if not (found := measurement("y", labels)):
        return []
    remark = f"{what} {found} Group the values, or set {AS_WRITTEN} if each is a class."
    if is_strict or any("." in label for label in set(labels)):
        raise InputError(f"{path}: {remark}")
    return [f"In {path.name}, {remark}"]


def names_in(path: Path, key: str, array: np.ndarray) -> list[str]:
    """Each entry of an array of whole numbers or names, as text."""
    if array.size != len(array) or array.dtype.kind not in "biufUS":
        raise InputError(
            f"{path}: {key} is {array.dtype} of shape {array.shape}. Give one whole number or name per entry."
            + " Segmentation and regression are not supported." * (key == "y")
        )
    names = []
    for index, value in enumerate(array.ravel().tolist()):
        value = value.decode(errors="replace") if isinstance(value, bytes) else value
        if not (value.strip() if isinstance(value, str) else float(value).is_integer()):
            raise InputError(f"{path}: {key}[{index}] is {value!r}. Give a whole number or a name.")
        names.append(trimmed(value) if isinstance(value, str) else str(int(value)))
    return names


def _as_names(path: Path, y: np.ndarray, as_written: bool) -> list[str]:
    if y.dtype.kind == "f" and y.size == len(y) and np.isfinite(y).all() and len(odd := np.flatnonzero(y % 1)):
        if as_written:
            return [str(value).removesuffix(".0") for value in y.ravel()]
        raise InputError(
            f"{path}: y[{odd[0]}] is {y.flat[odd[0]]}, and regression is not supported. Give a whole number or a "
            f"name, or set {AS_WRITTEN} if each value is a class."
        )
    return names_in(path, "y", y)


def _by_given_names(path: Path, labels: list[str], are_names: bool, names: list[str]) -> tuple[np.ndarray, list[str]]:
    if len(set(names)) < len(names):
        raise InputError(f"{path}: class_names repeats a name ({listing(names)}). Name each class once.")
    ids = {name if are_names else str(number): number for number, name in enumerate(names)}
    for index, label in enumerate(labels):
        if label not in ids:
            raise InputError(
                f"{path}: y[{index}] is {label}, but class_names provides for {listing(list(ids))}. "
                "Number the classes from 0, and name every one."
            )
    return np.array([ids[label] for label in labels]), names


def _label_matrix(path: Path, y: np.ndarray, given: np.ndarray | None, notes: list[str]) -> Labels:
    is_missing = np.isnan(y) if y.dtype.kind == "f" else np.zeros(y.shape, bool)
    if len(odd := np.argwhere(~is_missing & ~np.isin(y, (0, 1)))):  # −1 means no in some files, and unknown in others
        row, column = odd[0]
        raise InputError(
            f"{path}: y has the shape {y.shape}, and y[{row}, {column}] is {y[row, column]}. Give one whole number or "
            "name for each sample, or a row of 1, 0 and NaN (unknown). Soft labels and regression are not supported."
        )
    names = names_in(path, "class_names", np.arange(y.shape[1]) if given is None else given)
    if len(set(names)) != len(names) or len(names) != y.shape[1]:
        raise InputError(f"{path}: class_names is {listing(names)}. Give each of y's {y.shape[1]} columns one name.")
    notes.append(f"Each sample has {len(names):,} labels of 0 or 1, so the data is multi-label and scored by AP.")
    if is_missing.any():
        notes.append(f"{is_missing.sum():,} labels are missing, and are neither trained on nor scored.")
    return Labels(np.where(is_missing, np.int8(MISSING), y == 1).astype(np.int8), names, [])
