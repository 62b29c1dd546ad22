"""Nested state as safetensors bytes: arrays, tensors, numbers, text, lists, dicts and dataclasses.

Nothing is pickled. A dataclass is rebuilt only if it has been registered with `storable`.
"""

import dataclasses
import importlib
import json
import sys
import zlib
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from hero_flwr import files
from hero_flwr.errors import RunError

T = TypeVar("T")
_STORABLE: dict[str, type] = {}


def storable(cls: type[T]) -> type[T]:
    """Let instances of this dataclass be part of saved state. Its name is then part of the format."""
    _STORABLE[cls.__name__] = cls
    return cls


def dumps(tree: Any) -> bytes:
    """The same tree always gives the same bytes."""
    arrays: dict[str, np.ndarray] = {}
    structure = json.dumps({"format": files.FORMAT, "tree": _encode(tree, arrays, "state")})
    arrays["structure"] = np.frombuffer(structure.encode(), np.uint8)
    arrays["checksum"] = np.array([_checksum(arrays)], np.int64)
    return save(arrays)


def loads(content: bytes, origin: Path) -> Any:
    try:
        arrays = load(content)
        if arrays.pop("checksum")[0] != _checksum(arrays):
            raise ValueError("its checksum does not match")
        structure = json.loads(arrays["structure"].tobytes())
    except (SafetensorError, KeyError, ValueError) as error:
        raise RunError(f"{origin} is damaged ({error}). Restore it, or start in a new folder.") from None
    files.check_format(structure["format"], origin)
    return _decode(structure["tree"], arrays)


def _checksum(arrays: dict[str, np.ndarray]) -> int:
    total = 0
    for name in sorted(arrays):
        total = zlib.crc32(arrays[name].reshape(-1).data, total)
    return total


def _encode(value: Any, arrays: dict[str, np.ndarray], where: str) -> Any:
    def put(kind: str, array: np.ndarray) -> dict[str, str]:
        if array.dtype.kind not in "biuf":
            raise RunError(f"Cannot save {where}: it is an array of {array.dtype}. Use numbers, or a list.")
        name = str(len(arrays))
        arrays[name] = np.asarray(array, order="C")
        return {kind: name}

    torch = sys.modules.get("torch")
    if isinstance(value, np.ndarray):
        return put("array", value)
    if isinstance(value, np.number | np.bool_):
        return put("scalar", np.asarray(value))
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if torch and isinstance(value, torch.Tensor):
        return put("tensor", value.detach().cpu().numpy())
    if isinstance(value, dict):
        pairs = [[_encode(k, arrays, where), _encode(v, arrays, f"{where}[{k!r}]")] for k, v in value.items()]
        return {"dict": pairs}
    for kind in (list, tuple, set):
        if isinstance(value, kind):
            items = sorted(value) if kind is set else value
            return {kind.__name__: [_encode(item, arrays, where) for item in items]}
    if dataclasses.is_dataclass(value) and _STORABLE.get(type(value).__name__) is type(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"object": [type(value).__name__, _encode(fields, arrays, where)]}
    raise RunError(
        f"Cannot save {where}, a {type(value).__name__}. State may hold arrays, tensors, carriers, numbers, "
        "text, lists, sets and dicts. A strategy's attributes that start with _ are not saved."
    )


def _decode(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    match kind:
        case "array":
            return arrays[content]
        case "scalar":
            return arrays[content][()]
        case "tensor":  # only a process that trains has tensors in its state, so torch is loaded late
            return importlib.import_module("torch").from_numpy(arrays[content])
        case "dict":
            return {_decode(key, arrays): _decode(value, arrays) for key, value in content}
        case "object":
            return _STORABLE[content[0]](**_decode(content[1], arrays))
    return {"list": list, "tuple": tuple, "set": set}[kind](_decode(item, arrays) for item in content)
