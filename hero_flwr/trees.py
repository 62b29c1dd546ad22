"""Nested state as safetensors bytes. A value comes back as it was, type included, or is refused by name.

Nothing is pickled, and loading imports nothing that a file names. A class is rebuilt only if it is loaded already
and is a container, an enum, a carrier, or a dataclass that has been registered with `storable`.
"""

import dataclasses
import enum
import importlib
import json
import sys
import zlib
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load, save

from hero_flwr import bfloat16, files, user_code
from hero_flwr.errors import DamageError, RunError

T = TypeVar("T")
_STORABLE: dict[str, type] = {}
"""The library's classes are stored under their bare names. In older files, so are users' classes."""
_COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (dict, list, tuple, set, frozenset)}
_FACTORIES = {**_COLLECTIONS, **{kind.__name__: kind for kind in (int, float, bool, str)}, "None": None}


def storable(cls: type[T]) -> type[T]:
    """Let instances of this dataclass, and of its subclasses, be part of saved state. Its name is then stored."""
    if _is_ours(cls) or not _is_ours(_STORABLE.get(cls.__name__, object)):
        _STORABLE[cls.__name__] = cls
    cls.__storable__ = True  # type: ignore[attr-defined]
    return cls


def class_path(cls: type) -> str | None:
    """The name under which `class_at` finds `cls` in another process. None for a class made inside a function."""
    paths = (f"{module}:{cls.__qualname__}" for module in (cls.__module__, user_code.name_of(cls.__module__)))
    held, named = paths
    return held if user_code.held_class(held) is cls else named if class_at(named) is cls else None


def class_at(path: str) -> type | None:
    if held := user_code.held_class(path):
        return held
    module, _, names = path.rpartition(":")
    found: Any = user_code.module_named(module)
    for name in names.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return found if isinstance(found, type) else None


def dumps(tree: Any, name: str = "state", shared: bool = False) -> bytes:
    """The same tree always gives the same bytes. With `shared`, an object that occurs twice comes back as one."""
    encoder = _Encoder(shared)
    arrays = encoder.arrays
    try:
        structure = json.dumps({"format": files.FORMAT, "tree": encoder.encode(tree, name)})
    except RecursionError:
        raise RunError(f"Cannot save {name}: it contains itself, or is nested too deeply.") from None
    arrays["structure"] = np.frombuffer(structure.encode(), np.uint8)
    arrays["checksum"] = np.array([_checksum(arrays)], np.int64)
    return save(arrays)


def require_storable(tree: Any, name: str) -> None:
    """Raise as `dumps` would."""
    _Encoder(shared=False).encode(tree, name)


def loads(content: bytes, origin: Path, verified: bool = False) -> Any:
    """`verified` says that the caller has checked `content` against a checksum of its own."""
    arrays, tree = _checked(content, origin, verified)
    return _Decoder(arrays, origin).decode(tree)


def require_intact(path: Path) -> None:
    _checked(path.read_bytes(), path)


def _checked(content: bytes, origin: Path, verified: bool = False) -> tuple[dict[str, np.ndarray], Any]:
    try:
        arrays = load(content)
        checksum = arrays.pop("checksum")[0]
        if not verified and checksum != _checksum(arrays):
            raise ValueError("its checksum does not match")
        structure = json.loads(arrays["structure"].tobytes())
    except (SafetensorError, KeyError, ValueError) as error:
        raise _damaged(origin, error) from None
    files.check_format(structure["format"], origin)
    return arrays, structure["tree"]


def peek(path: Path, keys: Iterable[str]) -> dict[str, Any]:
    """Some entries of a saved dict, which must hold no arrays. The file's arrays are neither read nor checked."""
    try:
        with safe_open(path, "numpy") as file:
            structure = json.loads(file.get_tensor("structure").tobytes())
        files.check_format(structure["format"], path)
        return {key: _Decoder({}, path).decode(node) for key, node in structure["tree"]["dict"] if key in keys}
    except (SafetensorError, KeyError, TypeError, json.JSONDecodeError, UnicodeDecodeError) as error:
        raise _damaged(path, error) from None


def _damaged(origin: Path, error: Exception) -> DamageError:
    return DamageError(f"{origin} is damaged ({error}). Restore it, or start again with --fresh.")


def _checksum(arrays: dict[str, np.ndarray]) -> int:
    total = 0
    for name in sorted(arrays):
        total = zlib.crc32(arrays[name].reshape(-1).data, total)
    return total


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith("hero_flwr.")


def _base_of(cls: type) -> Any:
    """The built-in collection that `cls` extends in plain Python, as Counter and named tuples do."""
    base = next((kind for kind in _COLLECTIONS.values() if issubclass(cls, kind)), None)
    hidden = issubclass(cls, OrderedDict | defaultdict) or any(vars(c).get("__slots__") for c in cls.__mro__)
    return None if hidden or hasattr(cls, "n_sequence_fields") else base


class _Encoder:
    def __init__(self, shared: bool) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._seen: dict[int, tuple[Any, dict[str, Any]]] | None = {} if shared else None
        self._labels = 0

    def encode(self, value: Any, where: str) -> Any:
        if value is None or type(value) in (bool, int, float, str, np.str_):
            return value
        if isinstance(value, np.number | np.bool_):
            return {"scalar": self._put(np.asarray(value), where)}
        if self._seen is None or type(value) is tuple:
            return self._node(value, where)
        if id(value) not in self._seen:
            self._seen[id(value)] = (value, self._node(value, where))  # holding the value keeps its id its own
            return self._seen[id(value)][1]
        first = self._seen[id(value)][1]
        if "shared" not in first:
            self._labels += 1
            content = dict(first)
            first.clear()
            first["shared"] = [self._labels, content]
        return {"same": first["shared"][0]}

    def _node(self, value: Any, where: str) -> dict[str, Any]:
        kind, torch = type(value), sys.modules.get("torch")
        if kind in (np.ndarray, np.memmap):
            return {"bfloat16 array" if bfloat16.is_marked(value) else "array": self._put(value, where)}
        if torch and kind in (torch.Tensor, torch.nn.Parameter):
            return self._tensor(value, where)
        if torch and kind is torch.Size:
            return {"size": list(value)}
        if kind in _COLLECTIONS.values():
            return {kind.__name__: self._items(value, where)}
        if kind is OrderedDict:
            return {"ordered": self._items(value, where)}
        if kind is deque:
            return {"deque": [value.maxlen, self._items(value, where)]}
        if kind is defaultdict:
            factory = next((name for name, known in _FACTORIES.items() if known is value.default_factory), None)
            if factory is None:
                raise RunError(f"Cannot save {where}, a defaultdict with a factory of its own. Use a plain dict.")
            return {"defaultdict": [factory, self._items(value, where)]}
        is_storable = dataclasses.is_dataclass(value) and hasattr(kind, "__storable__")
        path = None if _is_ours(kind) and is_storable else class_path(kind)
        if is_storable and (path or _STORABLE.get(kind.__name__) is kind):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            if path:
                return {"instance": [path, self._attributes(fields | getattr(value, "__dict__", {}), where)]}
            return {"object": [kind.__name__, self._attributes(fields, where)]}
        if path and isinstance(value, enum.Enum) and value.name in kind.__members__:
            return {"enum": [path, value.name]}
        if path and (base := _base_of(kind)):
            attributes = self._attributes(getattr(value, "__dict__", {}), where)
            return {"subclass": [path, {base.__name__: self._items(value, where)}, attributes]}
        local = " Define its class at the top of a file." * ("<locals>" in kind.__qualname__)
        raise RunError(
            f"Cannot save {where}, a {kind.__name__}.{local} State may hold arrays, tensors, carriers, numbers, text, "
            "enums, and lists, sets and dicts of them. A strategy's attributes that start with _ are not saved."
        )

    def _items(self, value: Any, where: str) -> list[Any]:
        if isinstance(value, dict):
            return [[self.encode(k, where), self.encode(v, f"{where}[{k!r}]")] for k, v in value.items()]
        if isinstance(value, set | frozenset):
            try:
                value = sorted(value)
            except TypeError:
                value = sorted(value, key=repr)
        return [self.encode(item, where) for item in value]

    def _attributes(self, attributes: dict[str, Any], where: str) -> dict[str, Any]:
        return {"dict": [[name, self.encode(value, f"{where}.{name}")] for name, value in attributes.items()]}

    def _tensor(self, tensor: Any, where: str) -> dict[str, Any]:
        """A tensor that trains keeps its gradient. One that was computed from others loses its graph."""
        torch, plain = sys.modules["torch"], tensor.detach().cpu()
        if plain.layout != torch.strided or plain.is_quantized:
            raise RunError(f"Cannot save {where}, a sparse or quantized tensor. Save a dense one.")
        halved = plain.dtype == torch.bfloat16  # NumPy lacks the type
        if plain.is_complex():
            node = {"complex tensor": self._put(torch.view_as_real(plain.resolve_conj()).numpy(), where)}
        else:
            values = (plain.view(torch.int16) if halved else plain).numpy()
            node = {"bfloat16" if halved else "tensor": self._put(values, where)}
        is_parameter = type(tensor) is torch.nn.Parameter
        if is_parameter or (tensor.is_leaf and tensor.requires_grad):
            return {"trainable": [node, is_parameter, tensor.requires_grad, self.encode(tensor.grad, where)]}
        return node

    def _put(self, array: np.ndarray, where: str) -> str:
        if array.dtype.kind not in "biuf":
            raise RunError(f"Cannot save {where}: it is an array of {array.dtype}. Use numbers, or a list.")
        name = str(len(self.arrays))
        self.arrays[name] = np.asarray(array, order="C")
        return name


class _Decoder:
    def __init__(self, arrays: dict[str, np.ndarray], origin: Path) -> None:
        self._arrays, self._origin = arrays, origin
        self._shared: dict[int, Any] = {}

    def decode(self, node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        ((kind, content),) = node.items()
        match kind:
            case "array":
                return self._arrays[content]
            case "bfloat16 array":
                return self._arrays[content].view(bfloat16.DTYPE)
            case "scalar":
                return self._arrays[content][()]
            case "tensor" | "bfloat16" | "complex tensor" | "trainable" | "size":
                return self._of_torch(kind, content)
            case "dict":
                return {self.decode(key): self.decode(value) for key, value in content}
            case "ordered":
                return OrderedDict(self.decode({"dict": content}))
            case "defaultdict":
                return defaultdict(_FACTORIES[content[0]], self.decode({"dict": content[1]}))
            case "deque":
                return deque(map(self.decode, content[1]), content[0])
            case "shared":
                return self._shared.setdefault(content[0], self.decode(content[1]))
            case "same":
                return self._shared[content]
            case "object" | "instance" | "subclass" | "enum":
                return self._of_class(kind, *content)
        return _COLLECTIONS[kind](map(self.decode, content))

    def _of_torch(self, kind: str, content: Any) -> Any:
        torch = importlib.import_module("torch")  # late, since only a process that trains has tensors in its state
        if kind == "size":
            return torch.Size(content)
        if kind == "complex tensor":
            return torch.view_as_complex(torch.from_numpy(self._arrays[content]))
        if kind != "trainable":
            tensor = torch.from_numpy(self._arrays[content])
            return tensor.view(torch.bfloat16) if kind == "bfloat16" else tensor
        data, is_parameter, requires_grad, gradient = map(self.decode, content)
        tensor = torch.nn.Parameter(data, requires_grad) if is_parameter else data.requires_grad_()
        tensor.grad = gradient
        return tensor

    def _of_class(self, kind: str, name: str, *parts: Any) -> Any:
        cls: Any = _STORABLE.get(name) if kind == "object" else class_at(name)
        if cls is not None and kind == "object":
            return cls(**self.decode(parts[0]))
        if cls is not None and kind == "enum" and issubclass(cls, enum.Enum):
            return cls[parts[0]]
        if cls is not None and kind == "instance" and hasattr(cls, "__storable__"):
            made = object.__new__(cls)
        elif cls is not None and kind == "subclass" and (base := _base_of(cls)):
            items = self.decode(parts[0])
            made = base.__new__(cls, items)
            base.__init__(made, *[items] * (base in (dict, list, set)))
        else:
            raise RunError(
                f"{self._origin} holds a {name}, and no such class is loaded. Import it in the method's file."
            )
        for attribute, value in self.decode(parts[-1]).items():
            object.__setattr__(made, attribute, value)
        return made
