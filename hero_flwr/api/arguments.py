"""What the API's functions share: how they take settings, and how they report a full disk."""

import operator
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hero_flwr.config.reading import Keys, Source, flatten, gather
from hero_flwr.engine.common.failures import explain
from hero_flwr.errors import InputError, RunError

Folder = str | os.PathLike[str]


def settings(config: Source, overrides: Mapping[str, Any]) -> tuple[Keys, Path | None]:
    """The user's keys, and the saved stream if `stream` is a folder and not a section of settings."""
    rest = dict(overrides)
    saved = None if isinstance(rest.get("stream"), Mapping) else rest.pop("stream", None)
    if not isinstance(saved, str | os.PathLike | None):
        raise InputError(f"stream={saved!r} is neither a folder nor settings. Set its keys, such as stream.tasks.")
    return gather(config, dotted(rest)), None if saved is None else path(saved)


def dotted(overrides: Mapping[str, Any]) -> Keys:
    top: Keys = {}
    for key, value in overrides.items():
        top |= flatten({key.replace("__", "."): value})
    return top


def path(folder: Folder) -> Path:
    return Path(folder).expanduser()


def whole_number(name: str, value: Any, least: int, most: int | None = None) -> int:
    """`value` as an int, which a NumPy integer also gives."""
    with suppress(TypeError):
        number = operator.index(value)
        if not isinstance(value, bool) and least <= number and (most is None or number <= most):
            return number
    allowed = f"of at least {least}" if most is None else f"from {least} to {most}"
    raise InputError(f"{name}={value!r} cannot be used. Pass a whole number {allowed}.")


@contextmanager
def file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if isinstance(error, NotADirectoryError | IsADirectoryError | FileNotFoundError | FileExistsError):
            raise InputError(f"Cannot use {error.filename}: {error.strerror}. Check the path.") from None
        text = explain(error).split("\nTraceback")[0]
        raise RunError(f"Stopped: {text}, then repeat the command.") from None
