"""A table whose samples are the texts in one or more of its columns."""

from dataclasses import replace

import numpy as np

from hero_flwr.datasets.base import Dataset, Source
from hero_flwr.datasets.own.table_sheet import Sheet
from hero_flwr.datasets.tokens import free_text_set


def texts_of(sheet: Sheet, columns: list[str]) -> list[str]:
    """Each row's cells, such as a title and a body, joined by a space."""
    return [" ".join(filter(None, cells)) for cells in zip(*(sheet.columns[name] for name in columns), strict=True)]


def text_samples(
    source: Source,
    sheet: Sheet,
    columns: list[str],
    y: np.ndarray,
    class_names: list[str],
    is_test: np.ndarray,
    notes: list[str],
) -> Dataset:
    dataset = free_text_set(source, texts_of(sheet, columns), y, class_names, is_test, notes)
    form = "the pretrained tokenizer's tokens" if dataset.tokenizer else "lower-case words and marks"
    return replace(dataset, encodings=[f"{name}: text, as {form}" for name in columns])
