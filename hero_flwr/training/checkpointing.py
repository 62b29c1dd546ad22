"""An object's attributes as saved state, and back: modules, optimizers and parameters are restored in place."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import combinations
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hero_flwr import trees
from hero_flwr.errors import RunError

MODES = "_modes"
"""The entry for what a module's `state_dict` leaves out: which layers are in training mode, and which are frozen."""
_SCALARS = (bool, int, float, str, type(None))


def public(owner: object) -> dict[str, Any]:
    return {name: value for name, value in vars(owner).items() if not name.startswith("_")}


def state_of(owner: object) -> dict[str, Any]:
    attributes = public(owner)
    state = {name: _state_dict(value) if hasattr(value, "state_dict") else value for name, value in attributes.items()}
    modes = {name: _modes(value) for name, value in attributes.items() if isinstance(value, nn.Module)}
    return state | {MODES: modes} if modes else state


def _state_dict(value: Any) -> Any:
    return dict(value.state_dict()) if isinstance(value, nn.Module) else value.state_dict()


def _modes(module: nn.Module) -> list[list[bool]]:
    return [[layer.training for layer in module.modules()], [p.requires_grad for p in module.parameters()]]


def restore(owner: object, state: Mapping[str, Any]) -> None:
    """`owner` is as `setup` left it. A tensor that trains keeps its identity, since an optimizer may hold it."""
    live = {id(tensor) for _, tensor, trains in _tensors(owner) if trains}
    adopted: dict[int, Tensor] = {}

    def adopt(saved: Any, present: Any) -> Any:
        if isinstance(saved, Tensor):
            if id(saved) not in adopted and id(present) in live and type(saved) is type(present):
                live.remove(id(present))
                present.grad, present.data = None, saved.data.to(present.device)
                present.requires_grad_(saved.requires_grad)
                present.grad = None if saved.grad is None else saved.grad.to(present.device)
                adopted[id(saved)] = present
            return adopted.get(id(saved), saved)
        others = dict(_items(present))
        changed = {key: new for key, item in _items(saved) if (new := adopt(item, others.get(key))) is not item}
        if changed and type(saved) is tuple:
            return tuple(changed.get(position, item) for position, item in enumerate(saved))
        for key, item in changed.items() if isinstance(saved, dict | list) else ():
            saved[key] = item
        return saved

    views = _restore_views(owner, state)
    for name, saved in state.items():
        present: Any = getattr(owner, name, None)
        if hasattr(present, "load_state_dict") and saved is not None:
            try:
                present.load_state_dict(saved)
            except (RuntimeError, ValueError, KeyError, TypeError) as error:
                raise RunError(
                    f"the attribute {name} of {type(owner).__name__} cannot be restored, as it no longer has the form "
                    f"that `setup` gives it ({' '.join(str(error).split())[:300]}). Give it its final form in `setup`"
                ) from None
        elif name != MODES and name not in views:
            setattr(owner, name, adopt(saved, present))
    for name, (training, trainable) in state.get(MODES, {}).items():
        if isinstance(module := getattr(owner, name, None), nn.Module):
            for layer, mode in zip(module.modules(), training, strict=False):
                layer.training = mode
            for parameter, mode in zip(module.parameters(), trainable, strict=False):
                parameter.requires_grad_(mode)


def wiring(owner: object) -> dict[str, object]:
    """By attribute, what saving its values does not capture: its kind of object, and the tensors that it shares.

    An object that has been restored must have the wiring of the one that was saved.
    """
    places, trained = defaultdict(list), set()
    for path, tensor, trains in _tensors(owner):
        if memory := _memory(tensor):
            places[memory].append(path)
            trained |= {memory} if trains else set()
    links = defaultdict(set)
    for paths in (places[memory] for memory in trained):
        for path in paths:
            links[path[0]].add((path, frozenset(paths)))
    wires: dict[str, object] = {name: (None, found) for name, found in links.items()}
    return wires | {name: (_form(value), links[name]) for name, value in public(owner).items()}


def _form(value: Any) -> object:
    if not isinstance(value, nn.Module):
        return type(value) if hasattr(value, "state_dict") else None
    layers = [(name, type(layer).__name__, _unsaved(layer)) for name, layer in value.named_modules()]
    return layers, [(name, tensor.shape, tensor.dtype) for name, tensor in value.named_parameters()]


def _unsaved(layer: nn.Module) -> dict[str, int]:
    """A checksum of each plain attribute and each buffer that the layer's `state_dict` leaves out."""
    buffers = {name: layer._buffers.get(name) for name in layer._non_persistent_buffers_set}
    checksums = {}
    for name, value in (public(layer) | buffers).items():
        with suppress(RunError):  # a function, or a list of layers
            if not (isinstance(value, Tensor) and (value.grad_fn or f"{name}_orig" in layer._parameters)):
                checksums[name] = zlib.crc32(trees.dumps(value))
    return checksums


def _restore_views(owner: object, state: Mapping[str, Any]) -> set[str]:
    """Write in place into the attributes that `setup` made as views of each other. Returns those that took it."""
    made = {
        name: value.numpy() if isinstance(value, Tensor) else value
        for name, value in public(owner).items()
        if type(value) is np.ndarray or (type(value) is Tensor and _is_plain(value))
    }
    made = {
        name: array
        for name, array in made.items()
        if type(state.get(name)) is type(getattr(owner, name))
        and array.flags.writeable
        and not getattr(state[name], "requires_grad", False)
    }
    pairs = [(a, b) for a, b in combinations(made, 2) if getattr(owner, a) is not getattr(owner, b)]
    overlapping = {name for a, b in pairs if np.may_share_memory(made[a], made[b]) for name in (a, b)}
    saved = {name: np.asarray(state[name]) for name in overlapping}
    if any((made[name].shape, made[name].dtype) != (array.shape, array.dtype) for name, array in saved.items()):
        return set()
    for name, array in saved.items():
        made[name][...] = array
    return (
        set(saved) if all(np.array_equal(made[name], array, equal_nan=True) for name, array in saved.items()) else set()
    )


def _is_plain(tensor: Tensor) -> bool:
    return (
        tensor.is_cpu and tensor.layout == torch.strided and not tensor.requires_grad and tensor.dtype != torch.bfloat16
    )


def _memory(tensor: Tensor | np.ndarray) -> int:
    if isinstance(tensor, np.ndarray):
        return tensor.ctypes.data if tensor.size else 0
    return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else 0


def _tensors(owner: object) -> Iterator[tuple[tuple[Any, ...], Any, bool]]:
    """Every tensor and array with its path, and whether it trains. Of private attributes, only optimizers count."""

    def within(value: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Any, bool]]:
        if isinstance(value, Tensor | np.ndarray):
            yield path, value, isinstance(value, Tensor) and value.is_leaf and value.requires_grad
        elif isinstance(value, nn.Module):
            yield from (((*path, key), t, True) for key, t in (*value.named_parameters(), *value.named_buffers()))
        elif isinstance(value, torch.optim.Optimizer):
            stepped = (tensor for group in value.param_groups for tensor in group["params"])
            yield from (((*path, position), tensor, True) for position, tensor in enumerate(stepped))
        else:
            for key, item in _items(getattr(value, "arrays", value)):
                yield from within(item, (*path, key))

    for name, value in vars(owner).items():
        if not name.startswith("_") or isinstance(value, torch.optim.Optimizer):
            yield from within(value, (name,))


def _items(value: Any) -> list[tuple[Any, Any]]:
    pairs = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list | tuple) else ()
    return [(key, item) for key, item in pairs if type(item) not in _SCALARS]
