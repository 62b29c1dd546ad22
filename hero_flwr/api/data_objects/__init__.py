"""Data and partitions that are passed as Python objects.

Each is written once to a file in the cache, and replaced by the settings that name the file. Workers, resumed runs
and exports then read it like any other data.
"""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from hero_flwr.config.reading import SWEEP_SECTIONS, Keys, Source, gather
from hero_flwr.errors import InputError

_DATASET = ("dataset", "dataset.name")
_PARTITION = ("partition", "stream.partition", "stream.indices")


def without_data_objects(config: Source, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The keyword overrides, with data objects, `label` and `partition` replaced by plain settings."""
    for key, value in _leaves(config) if isinstance(config, Mapping) else ():
        if _is_object(key, value):
            raise InputError(f"A config holds only plain settings. Pass the object as {_keyword(key)}= beside it.")
    leaves = list(_leaves(overrides))
    if not any(key in ("label", "partition") or _is_object(key, value) for key, value in leaves):
        return dict(overrides)
    keys = _plain_names(leaves)
    data, partition = (
        keys.pop(key) if _is_object(key, keys.get(key)) else None for key in (_DATASET[1], _PARTITION[1])
    )
    columns: dict[str, Any] = {}
    if data is not None:
        from hero_flwr.api.data_objects.samples import as_settings

        if keys.get("dataset.path") is not None:
            raise InputError("dataset= is an object, so dataset.path would not be read. Drop one of the two.")
        keys, columns = as_settings(data, keys, gather(config, keys | {"dataset.name": "dataframe"}))
    if partition is not None:
        from hero_flwr.api.data_objects.partitions import as_file

        axes = {
            key.replace("__", "."): value for key, value in overrides.items() if key.startswith(("sweep", "preset"))
        }
        file = as_file(partition, gather(config, axes | keys), columns, data)
        keys |= {"stream.partition": "indices", "stream.indices": file}
    return _unrelated(overrides) | keys


def _leaves(tree: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The keys that concern data, in dotted form. Objects are not entered, even those that are dicts."""
    for name, value in tree.items():
        key = prefix + (str(name) if prefix else str(name).replace("__", "."))
        if _is_section(key, value):
            yield from _leaves(value, f"{key}.")
        elif _is_related(key) or _is_object(key, value):
            yield key, value


def _is_section(key: str, value: Any) -> bool:
    """Whether `value` is a dict of settings, and not one of splits or of clients."""
    if not isinstance(value, Mapping) or _keyword(key) == "partition" or type(value).__module__.startswith("datasets."):
        return False
    return _keyword(key) is None or "name" in value or _is_setting(value.get("train"))


def _is_setting(value: Any) -> bool:
    return all(map(_is_name, value)) if isinstance(value, list | tuple) else _is_name(value)


def _is_related(key: str) -> bool:
    return key in ("label", *_PARTITION) or key.partition(".")[0] == "dataset"


def _unrelated(overrides: Mapping[str, Any]) -> dict[str, Any]:
    rest = {key: value for key, value in overrides.items() if not _is_related(key.replace("__", "."))}
    if isinstance(rest.get("stream"), Mapping):
        rest["stream"] = {key: value for key, value in rest["stream"].items() if not _is_related(f"stream.{key}")}
    return rest


def _keyword(key: str) -> str | None:
    """The keyword whose objects `key` may hold, also where the key is inside a section such as `sweep`."""
    for keyword, names in (("dataset", _DATASET), ("partition", _PARTITION)):
        if key in names or (_varies(key) and key.endswith(tuple(f".{name}" for name in names))):
            return keyword
    return None


def _varies(key: str) -> bool:
    return key.partition(".")[0] in (*SWEEP_SECTIONS, "per_method") and not key.startswith("paths.")


def _is_object(key: str, value: Any) -> bool:
    if _keyword(key) is None:
        return False
    if isinstance(value, list | tuple | np.ndarray) and ".sweep." in f".{key}":
        return not all(_is_name(item) for item in value)
    return not _is_name(value)


def _is_name(value: Any) -> bool:
    return value is None or isinstance(value, str | os.PathLike | int | float)


def _plain_names(leaves: list[tuple[str, Any]]) -> Keys:
    """With one spelling for each setting."""
    keys: Keys = {}
    for key, value in leaves:
        if _varies(key):
            raise InputError(
                f"{key} holds an object, and what varies in a sweep must be a name or a file. "
                f"Pass one object as {_keyword(key)}=, and run a sweep for each."
            )
        if key in ("label", "partition", "dataset") and value is None:
            continue
        if _keyword(key) == "partition" and not _is_name(value):
            key = "stream.partition"
        elif key == "partition":
            key = "stream.indices" if str(value).endswith(".json") else "stream.partition"
        key = {"label": "dataset.label", "dataset": "dataset.name"}.get(key, key)
        if key in keys:
            raise InputError(f"{key} is given twice. Keep one.")
        keys[key] = value
    if _is_object("partition", keys.get("stream.partition")) and keys.get("stream.indices") is not None:
        raise InputError("partition= and stream.indices both deal the data. Keep one.")
    return keys
