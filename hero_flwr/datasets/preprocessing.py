"""How a run turns raw samples into a model's input, kept apart from the data so that other data can follow it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt, ValidationError, model_validator

from hero_flwr import files
from hero_flwr.datasets.base import Dataset, Modality
from hero_flwr.errors import InputError, listing

FILE = "preprocessing.json"
Dtype = Literal["bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"]


class Column(BaseModel):
    """A table's column. It is one feature, or one for each of its categories."""

    model_config = ConfigDict(frozen=True, defer_build=True)
    name: str
    categories: list[str] | None = None

    @property
    def features(self) -> list[str]:
        return [self.name] if self.categories is None else [f"{self.name}={value}" for value in self.categories]


class Preprocessing(BaseModel):
    """A model sees `(x - offsets - mean) / std`, and a table's missing value is filled with `mean`."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)
    modality: Modality
    shape: list[PositiveInt]
    dtype: Dtype | Literal["float16", "float32", "float64"]
    mean: list[float]
    std: list[PositiveFloat]
    offsets: list[float] = []
    columns: list[Column] = []
    names: str = ""
    """A digest of the vocabulary, or of the names of features that come from no `columns`."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if not self.shape or not {len(self.mean), len(self.std)} <= {1, self.shape[0]}:
            raise ValueError("mean and std must have one value, or one for each feature or channel")
        if len(self.offsets) not in (0, self.shape[0]) or (self.columns and [len(self.features)] != self.shape):
            raise ValueError("offsets and columns must match the shape")
        return self

    @property
    def features(self) -> list[str]:
        return [name for column in self.columns for name in column.features]

    @classmethod
    def of(cls, dataset: Dataset) -> "Preprocessing | None":
        """None for graphs, and for a reader whose scaling is not one number for each feature or channel."""
        columns = columns_of(dataset)
        fields = {
            "modality": dataset.modality,
            "shape": dataset.x.shape[1:],
            "dtype": dataset.x.dtype.name,
            "names": files.digest(list(dataset.feature_names)) if len(dataset.feature_names) and not columns else "",
            **{name: np.asarray(getattr(dataset, name)).tolist() for name in ("mean", "std", "offsets")},
        }
        try:
            return None if dataset.inputs.is_graph else cls.model_validate(fields | {"columns": columns})
        except ValidationError:
            return None

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None if there is no such file."""
        try:
            return cls.model_validate(files.read(path)) if path.exists() else None
        except ValidationError as error:
            raise InputError(f"{path} is damaged ({error.errors()[0]['msg']}). Restore it from a copy.") from None

    def write(self, path: Path) -> None:
        files.write_json(path, self.model_dump())

    def applied(self, dataset: Dataset) -> Dataset:
        """The same samples, encoded and scaled in this way. A category that is not listed counts as missing."""
        own = Preprocessing.of(dataset)
        if own == self:
            return dataset
        if own and own.columns and self.columns:
            return self._recoded(dataset)
        for aspect in ("modality", "shape", "dtype"):
            if own is None or getattr(own, aspect) != getattr(self, aspect):
                found = getattr(own, aspect) if own else "another one"
                raise InputError(
                    f"The model takes samples with the {aspect} {getattr(self, aspect)}, and this data has {found}. "
                    "Read it with the same dataset settings."
                )
        assert own
        if (own.names, own.columns) != (self.names, self.columns):
            raise InputError(
                "The data has other features or another vocabulary than the model takes. Read it with the same "
                "dataset settings. Texts need dataset.hashed=true for that."
            )
        return replace(dataset, mean=self.mean, std=self.std)

    def _recoded(self, dataset: Dataset) -> Dataset:
        own = {column.name: (column, values) for column, values in raw_columns(dataset)}
        if odd := sorted(own.keys() ^ {column.name for column in self.columns}):
            raise InputError(
                f"The table and the model differ in the columns {listing(odd)}. "
                f"Set dataset.features=[{','.join(column.name for column in self.columns)}]."
            )
        x = np.empty((len(dataset.y), *self.shape), np.float32)
        gaps, warnings, start = np.zeros(x.shape, bool), [], 0
        for column in self.columns:
            values, unknown = _as_column(column, *own[column.name])
            part = slice(start, start := start + values.shape[1])
            gaps[:, part] = np.isnan(values)
            x[:, part] = np.where(gaps[:, part], self.mean[part], values - (self.offsets[part] or 0))
            if unknown:
                warnings.append(
                    f"In column {column.name}, {unknown:,} rows have a category that the model lacks, and count as "
                    f"missing. To keep it, list it in dataset.categories.{column.name} and train a new model."
                )
        return replace(
            dataset,
            x=x,
            mean=self.mean,
            std=self.std,
            offsets=self.offsets,
            feature_names=self.features,
            columns=[column.model_dump() for column in self.columns],
            filled=gaps if gaps.any() else None,
            given_shape=None if dataset.given_shape is None else self.shape,
            warnings=[*dataset.warnings, *warnings],
        )


def columns_of(dataset: Dataset) -> list[Column]:
    return [Column.model_validate(column) for column in dataset.columns]


def raw_columns(dataset: Dataset, rows: slice = slice(None)) -> Iterator[tuple[Column, np.ndarray]]:
    """Each column's features in float64, with their offsets added back and with NaN where a value was missing."""
    start = 0
    for column in columns_of(dataset):
        part = slice(start, start := start + len(column.features))
        values = dataset.x[rows, part].astype(np.float64) + (list(dataset.offsets[part]) or 0)
        yield column, values if dataset.filled is None else np.where(dataset.filled[rows, part], np.nan, values)


def _as_column(wanted: Column, own: Column, values: np.ndarray) -> tuple[np.ndarray, int]:
    """The features of `wanted`, and the number of rows whose category it lacks."""
    is_missing = np.isnan(values[:, 0])
    if is_missing.all():
        return np.full((len(values), len(wanted.features)), np.nan), 0
    if (wanted.categories is None) != (own.categories is None):
        taken = "numbers" if wanted.categories is None else "categories"
        raise InputError(
            f"The model takes {taken} in column {own.name}, and this table has none. Correct the column, "
            f"or list its values in dataset.categories.{own.name} everywhere."
        )
    if wanted.categories is None or own.categories is None:
        return values, 0
    recoded = scattered(values, own.categories, wanted.categories)
    is_known = ~is_missing & (recoded == 1).any(axis=1)
    return np.where(is_known[:, None], recoded, np.nan), int((~is_missing & ~is_known).sum())


def scattered(values: np.ndarray, names: Sequence[str], wanted: Sequence[str]) -> np.ndarray:
    """The last axis of `values` in the order of `wanted`, with 0 for what `names` lacks."""
    position = {name: at for at, name in enumerate(names)}
    padded = np.concatenate([values, np.zeros_like(values, shape=(*values.shape[:-1], 1))], axis=-1)
    return padded[..., [position.get(name, -1) for name in wanted]]
