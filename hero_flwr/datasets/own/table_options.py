"""The settings of the readers of spreadsheets."""

from typing import Any, Literal

from pydantic import field_validator, model_validator

from hero_flwr.config import Settings, setting
from hero_flwr.config.base import added_setting
from hero_flwr.datasets.splits import share_setting
from hero_flwr.datasets.tokens import TextOptions

DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " "}


def one_or_several(value: Any) -> Any:
    """`a` and `a,b` mean `[a]` and `[a, b]`."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return [value] if isinstance(value, int | float) else value


class SheetOptions(Settings):
    client_column: str | None = setting(None, "The column that names each row's client.")
    domain_column: str | None = setting(None, "The column that names each row's domain.")
    split_column: str | None = setting(None, "The column that says train or test for each row.")
    ignore: list[str] = setting([], "Columns to leave out.")
    missing_markers: list[str] | None = setting(
        None,
        "What stands for a missing value, besides an empty cell. Default: NA, N/A, NaN, NULL, ? and such.",
    )
    similar_names: Literal["error", "merge", "keep"] = setting(
        "error",
        "What to do with classes, clients or domains that differ only in case, spaces or a full stop.",
    )
    skip_rows: list[int] = setting([], "Rows to leave out, by their number in the file.")
    delimiter: str | None = setting(None, f"One of {', '.join(DELIMITERS)}, or any one character. Default: detected.")
    encoding: str | None = setting(None, "The text encoding, such as cp1251 or shift_jis. Default: detected.")
    header: bool | None = added_setting(
        None, "Whether a row names the columns. If false, they are named 0, 1, 2 and so on. Default: one is expected."
    )
    quotes: bool | None = added_setting(
        None, "Whether quotation marks enclose a cell. Set it to false for a TSV file of raw texts. Default: they do."
    )
    sheet: str | None = added_setting(None, "The sheet of an Excel workbook. Default: the one that has the table.")
    safeguards: bool = added_setting(
        True,
        "Look for identifiers, subtotals, labels that are not classes, a missing header and numbers that float32 "
        "would blur. If false, a table is read as in version 0.1.0.",
    )

    @property
    def anchor(self) -> tuple[str, str]:
        """The setting that names a column by which the header row is found, and that name."""
        raise NotImplementedError

    @field_validator("features", "ignore", "missing_markers", "skip_rows", mode="before", check_fields=False)
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return one_or_several(value)

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        value = "tab" if value == r"\t" else value
        if value is not None and value not in DELIMITERS and (len(value) != 1 or value in '"\r\n'):
            raise ValueError(f"it must be {', '.join(DELIMITERS)}, or one character")
        return value


class ListedImageOptions(Settings):
    image_folder: str | None = added_setting(None, "Where the images' paths start. Default: the table's folder.")
    size: int = added_setting(64, "Every image is scaled to this width and height.", ge=8, le=1024)
    channels: Literal[1, 3] = added_setting(3, "For images, 1 for grey and 3 for colour.")
    bit_depth: int = added_setting(16, "The bits that 16-bit images use; 12 for many X-rays.", ge=8, le=16)


class TableOptions(ListedImageOptions, TextOptions, SheetOptions):
    label: str | list[str] = setting(
        ..., "Name the column that holds each row's class, or list columns of 0 and 1 for multi-label data."
    )
    test_share: float = share_setting()
    features: list[str] | None = setting(None, "The columns to learn from. Default: all the others.")
    categories: dict[str, list[str]] = setting(
        {}, "The values of a text column, as in `dataset.categories.sex=[f,m]`. Default: those in the file."
    )
    missing: Literal["mean", "drop", "error"] = setting(
        "mean", "A missing value is filled with the training mean, drops its row, or is an error."
    )
    decimal: Literal["point", "comma"] | None = setting(None, "The decimal mark. Default: detected.")
    group_column: str | None = added_setting(
        None, "The column that names each row's patient or other group. A group stays on one side of every split."
    )
    labels_as_written: bool = added_setting(
        False, "Take each label as a class, even if it looks like a measurement or a placeholder such as `-`."
    )
    keep_totals: bool = added_setting(False, "Take rows that look like subtotals as samples.")
    label_separator: str | None = added_setting(
        None, "What separates the labels, if one column lists several for a row, as in `edema;mass`.", min_length=1
    )
    text_column: list[str] = added_setting([], "The column of texts to learn from, or several that are joined.")
    image_column: str | None = added_setting(None, "The column that names each row's image file.")

    @property
    def labels(self) -> list[str]:
        return [self.label] if isinstance(self.label, str) else self.label

    @property
    def is_multilabel(self) -> bool:
        return not isinstance(self.label, str) or self.label_separator is not None

    @property
    def has_features(self) -> bool:
        """Whether the samples are the rows themselves, and not texts or images."""
        return not self.text_column and not self.image_column

    @property
    def anchor(self) -> tuple[str, str]:
        return "dataset.label", self.labels[0]

    @field_validator("text_column", mode="before")
    @classmethod
    def _one_or_several_texts(cls, value: Any) -> Any:
        return [] if value is None else one_or_several(value)

    @model_validator(mode="after")
    def _settings_agree(self) -> "TableOptions":
        if not self.labels:
            raise ValueError("dataset.label is an empty list. Name a column")
        if self.label_separator and len(self.labels) > 1:
            raise ValueError("dataset.label_separator divides the cells of one column. Name one as dataset.label")
        kinds = [f"dataset.{key}" for key in ("text_column", "image_column", "features") if getattr(self, key)]
        if len(kinds) > 1:
            raise ValueError(f"{' and '.join(kinds)} are set, and a model takes one kind of sample. Keep one")
        for group, needed in ((TextOptions, "text_column"), (ListedImageOptions, "image_column")):
            for key, field in group.model_fields.items():
                if getattr(self, key) != field.default and not getattr(self, needed):
                    raise ValueError(f"dataset.{key} has no effect without dataset.{needed}. Set that, or unset it")
        return self

    @field_validator("decimal", mode="before")
    @classmethod
    def _mark_by_name(cls, value: Any) -> Any:
        return {".": "point", ",": "comma"}.get(str(value), value)
