"""A module's `state_dict` as finite arrays, the way back, and the mean of such arrays.

A buffer that was built with infinite entries, such as an attention mask, becomes two arrays. NAME has zeros in their
place, and NAME:infinite has their signs. Of what `get_extra_state` gives, each number, array and tensor becomes an
array, also within dicts. Anything else, such as text or a list, stays with the module that has it. A complex tensor
gains a last axis for its two parts.
"""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from hero_flwr import bfloat16

if TYPE_CHECKING:
    from torch import Tensor, nn

INFINITE = ":infinite"
_EXTRA = "_extra_state:"
_BLOCK = 2**15
_EXACT = 2**40
"""Up to this size, a sum of integers in float64 is off by far less than one."""


def as_array(value: Any) -> np.ndarray:
    """A tensor is copied, so that further training cannot change a carrier."""
    if not _is_tensor(value):
        return np.asarray(value, order="C")
    tensor = value.detach().cpu()
    if _type_name(tensor) == bfloat16.NAME:
        return np.array(tensor.float().numpy(), order="C").view(bfloat16.DTYPE)
    return np.array(tensor.numpy(), order="C", copy=True if value.is_cpu else None)


def arrays_of(module: "nn.Module", values: bool = True) -> dict[str, np.ndarray]:
    """Without `values`, only the names, shapes and types mean something, and no tensor is copied."""
    unbounded = {
        f"{path}.{name}".removeprefix(".")
        for path, layer in module.named_modules(remove_duplicate=False)
        for name in vars(layer).get("_infinite_buffers", ())
    }
    arrays = {}
    for key, entry in module.state_dict().items():
        for name, value in _numbers(key, entry):
            array = arrays[name] = _form(value) if _is_tensor(value) and not values else as_array(value)
            if name in unbounded or (_EXTRA in name and array.dtype.kind == "f"):
                arrays[name + INFINITE] = np.asarray(np.isposinf(array).astype(np.int8) - np.isneginf(array))
                arrays[name] = np.where(np.isinf(array), 0, array).astype(array.dtype)
    return arrays


def load_arrays(module: "nn.Module", arrays: Mapping[str, np.ndarray]) -> None:
    """`arrays` has the form that `arrays_of` gives for the module."""

    def filled(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            value = copy.copy(value)
            value.update({key: filled(f"{name}:{key}", item) for key, item in value.items()})
            return value
        if not _is_number(value):
            return value
        name = _array_name(name, value)
        array = arrays[name]
        if (signs := arrays.get(name + INFINITE)) is not None:
            array = np.where(signs == 0, array, np.copysign(np.inf, signs)).astype(array.dtype)
        if _is_tensor(value):
            return value.new_tensor(array[..., 0] + 1j * array[..., 1] if value.is_complex() else array)
        return array.copy() if isinstance(value, np.ndarray) else type(value)(array.item())

    module.load_state_dict({name: filled(name, value) for name, value in module.state_dict().items()})


def mean_of(models: Sequence[Mapping[str, np.ndarray]], shares: np.ndarray) -> dict[str, np.ndarray]:
    """An entry that is infinite in some models is the mean of the others, and stays infinite if it is so in all."""
    means = {}
    for name, first in models[0].items():
        arrays = [model[name] for model in models]
        if name.endswith(INFINITE):
            mean = np.where(np.all(arrays, axis=0), first, 0)
        elif name + INFINITE in models[0]:
            mean = _mean_of_finite(arrays, [model[name + INFINITE] == 0 for model in models], shares)
        else:
            mean = _sum(arrays, shares) if first.dtype.kind == "f" else _whole_mean(arrays, shares)
        means[name] = np.asarray(mean).astype(first.dtype)
    return means


def _sum(arrays: Sequence[np.ndarray], shares: np.ndarray) -> np.ndarray:
    """In float64 and in the order given, a block at a time, so that the partial sums stay in the CPU's cache."""
    flat, total, term = [np.ravel(array) for array in arrays], np.zeros(arrays[0].size), np.empty(_BLOCK)
    for start in range(0, len(total), _BLOCK):
        part = total[start : start + _BLOCK]
        for share, array in zip(shares, flat, strict=True):
            part += np.multiply(array[start : start + _BLOCK], share, out=term[: len(part)])
    return total.reshape(arrays[0].shape)


def _mean_of_finite(arrays: Sequence[np.ndarray], finite: Sequence[np.ndarray], shares: np.ndarray) -> np.ndarray:
    mass, agreed = _sum(finite, shares), np.all([array == arrays[0] for array in arrays], axis=0)
    return np.where(agreed, arrays[0], _sum(arrays, shares) / np.where(mass > 0, mass, 1))


def _whole_mean(arrays: Sequence[np.ndarray], shares: np.ndarray) -> np.ndarray:
    """The nearest integer, or the majority of booleans. Large integers are averaged as distances from the least."""
    if all(np.abs(array, dtype=np.float64).max(initial=0) < _EXACT for array in arrays):
        return np.rint(_sum(arrays, shares))
    stacked = np.stack(arrays).reshape(len(arrays), -1)
    least = stacked.min(axis=0).astype(np.uint64)
    distances = stacked.astype(np.uint64) - least  # unsigned, so that it wraps around to the true distance
    return (least + np.rint(_sum(list(distances), shares)).astype(np.uint64)).reshape(arrays[0].shape)


def _numbers(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _numbers(f"{name}:{key}", item)
    elif _is_number(value):
        yield _array_name(name, value), _parts(value) if _is_tensor(value) and value.is_complex() else value


def _parts(tensor: "Tensor") -> "Tensor":
    import torch

    return torch.view_as_real(tensor.resolve_conj())


def _array_name(name: str, value: Any) -> str:
    return name if _is_tensor(value) or _EXTRA in name else f"{name}:value"


def _is_number(value: Any) -> bool:
    is_numeric = isinstance(value, np.ndarray | np.generic) or type(value) in (bool, int, float)
    return _is_tensor(value) or (is_numeric and np.asarray(value).dtype.kind in "biuf")


def _is_tensor(value: Any) -> bool:
    return hasattr(value, "detach")


def _type_name(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _form(tensor: Any) -> np.ndarray:
    """An array of the tensor's shape and type, never written and so free."""
    kind = _type_name(tensor)
    return np.empty(tuple(tensor.shape), bfloat16.DTYPE if kind == bfloat16.NAME else kind)
