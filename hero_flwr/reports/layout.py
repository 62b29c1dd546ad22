"""The tables file: how a paper names, orders and groups its rows, and what its tables show."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints, ValidationError

from hero_flwr import files
from hero_flwr.config.base import Settings
from hero_flwr.config.reading import config_text, parse_yaml
from hero_flwr.errors import InputError, suggest

Source = str | os.PathLike[str] | Mapping[str, Any] | None
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Names = Annotated[list[Name], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
_EXAMPLES = {
    "names": "{fedavg: FedAvg}",
    "order": "[local, fedavg]",
    "groups": "{Baselines: [local, fedavg]}",
    "ours": "fedprox",
    "hide": "[local]",
    "ablation": "fedprox",
    "columns": "[afa, bwt]",
    "digits": "1",
    "target": "80",
    "captions": "{digits-results: Results on digits.}",
}


class Layout(Settings):
    """A row is named as the tables print it without this file: `fedprox`, or `fedprox [mu=0.1]` for one variant."""

    names: dict[Name, Name] = Field(default_factory=dict)
    """For rows, datasets, columns of results.csv and settings."""
    order: Names = Field(default_factory=list)
    groups: dict[Name, Names] = Field(default_factory=dict)
    ours: Names = Field(default_factory=list)
    hide: Names = Field(default_factory=list)
    ablation: Names = Field(default_factory=list)
    """The full methods, whose other variants then appear in the ablation table alone."""
    columns: Names = Field(default_factory=list)
    digits: int = Field(2, ge=0, le=6)
    target: float | None = Field(None, gt=0, le=100)
    captions: dict[Name, str] = Field(default_factory=dict)


PLAIN = Layout()


def read(source: str | os.PathLike[str] | Mapping[str, Any]) -> Layout:
    if isinstance(source, Mapping):
        return _checked(source, "tables")
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"tables must be a YAML file or a dict, not {type(source).__name__}.")
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"The tables file {path} does not exist. Check its path.")
    try:
        content = parse_yaml(config_text(path))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return _checked({} if content is None else content, str(path))


def remembered(reports: Sequence[Path]) -> Layout:
    """That of the first of these folders that holds a report."""
    for path in (folder / "report.json" for folder in reports):
        stored = None
        with suppress(InputError):
            stored = files.read(path).get("layout")
        if stored is not None:
            return _checked(stored, str(path))
    return PLAIN


def _checked(content: Any, origin: str) -> Layout:
    if not isinstance(content, Mapping):
        raise InputError(f"{origin} must hold keys, such as `names: {_EXAMPLES['names']}`.")
    for key in content:
        if key not in Layout.model_fields:
            raise InputError(f"{origin}: {key} is not a key of the tables file. {suggest(str(key), _EXAMPLES)}")
    try:
        layout = Layout.model_validate({key: value for key, value in content.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        key, why = str(first["loc"][0]), first["msg"].removeprefix("Value error, ")
        raise InputError(
            f"{origin}: {key} cannot hold {first['input']!r} ({why}). Write it like `{key}: {_EXAMPLES[key]}`."
        ) from None
    grouped = [name for members in layout.groups.values() for name in members]
    titles = [layout.names.get(column, column) for column in layout.columns]
    for key, items in {"order": layout.order, "groups": grouped, "columns": titles}.items():
        for item in (item for item, count in Counter(items).items() if count > 1):
            raise InputError(f"{origin}: {key} lists {item} twice. Keep one.")
    return layout
