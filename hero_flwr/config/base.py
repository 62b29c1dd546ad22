"""The base of all settings, and validation errors in the user's own keys."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator
from pydantic.fields import FieldInfo

from hero_flwr.errors import InputError, suggest


class Settings(BaseModel):
    """A frozen group of typed settings, in which an unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _truth_is_not_a_number(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[info.field_name or ""].annotation
        if isinstance(value, bool) and not {bool, Any} & {annotation, *get_args(annotation)}:
            raise ValueError("it is not a true or false setting; quote the word if it is text")
        return value


S = TypeVar("S", bound=Settings)


def setting(default: Any, description: str, *, source: str | None = None, **limits: Any) -> Any:
    """A field of `Settings`. `source` says where the default comes from; `limits` are ge, gt, le, lt."""
    return Field(default, description=description, json_schema_extra={"source": source}, **limits)


def added_setting(default: Any, description: str, **limits: Any) -> Any:
    """A `setting` that is written nowhere at its default, so that runs stored without it keep their identity."""
    return setting(default, description, exclude_if=lambda value: value == default, **limits)


def source_of(field: FieldInfo) -> str | None:
    extra = field.json_schema_extra
    return str(extra["source"]) if isinstance(extra, dict) and extra.get("source") else None


def allowed_range(field: FieldInfo) -> str:
    words = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
    limits = {name: getattr(item, name) for item in field.metadata for name in words if hasattr(item, name)}
    if limits.keys() == {"ge", "le"}:
        return f"between {limits['ge']} and {limits['le']}"
    return " and ".join(f"{word} {limits[name]}" for name, word in words.items() if name in limits)


def fields(cls: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every setting of `cls` and its sections, by dotted key."""
    for name, field in cls.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
            yield from fields(field.annotation, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", field


def validate(cls: type[S], values: Mapping[str, Any], prefix: str = "", also: Sequence[str] = ()) -> S:
    """`values` as a `cls`. `also` are further keys that a misspelt one may have meant."""
    try:
        return cls.model_validate(values)
    except ValidationError as error:
        known = dict(fields(cls, prefix))
        problems: dict[str, str] = {}
        for item in error.errors():
            key = prefix + ".".join(map(str, item["loc"]))
            key = next((name for name in known if key.startswith(f"{name}.")), key)
            problems.setdefault(key, _explain(key, item, known, also))
        raise InputError("\n".join(problems.values())) from None


def _explain(key: str, item: Mapping[str, Any], known: dict[str, FieldInfo], also: Sequence[str]) -> str:
    value, message = (item["input"], item["msg"].removeprefix("Value error, ").replace("Input should", "it must"))
    if item["type"] == "extra_forbidden":
        if isinstance(value, dict) and value:
            key = f"{key}.{next(iter(value))}"
        return f"{key} is not a setting. {_nearest(key, [*known, *also])}"
    if item["type"] == "missing":
        return f"{key} is required. {known[key].description if key in known else ''}".strip()
    if key not in known:
        inside = [name for name in known if name.startswith(f"{key}.") and item["type"] != "value_error"]
        return f"{key} is a section: set its keys, such as {inside[0]}." if inside else f"{message}."
    if item["type"].startswith(("greater_than", "less_than")) and allowed_range(known[key]):
        return f"{key}={value} is out of range: it must be {allowed_range(known[key])}."
    return f"{key}={value!r} cannot be used: {message}."


def _nearest(key: str, known: Sequence[str]) -> str:
    section, _, leaf = key.rpartition(".")
    elsewhere = [name for name in known if name.rpartition(".")[2] == leaf]
    if elsewhere:
        return f"Did you mean {' or '.join(elsewhere)}?"
    siblings = {name.rpartition(".")[2]: name for name in known if name.rpartition(".")[0] == section}
    if not section or not siblings:
        return suggest(key, known)
    close = difflib.get_close_matches(leaf.lower(), siblings, n=1, cutoff=0.5)
    return f"Did you mean {siblings[close[0]]}?" if close else f"Choose from: {', '.join(siblings.values())}."
