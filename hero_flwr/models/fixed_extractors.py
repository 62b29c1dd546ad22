"""Whether an extractor is a fixed function of one sample, which function that is, and whether it still is."""

import copy
import hashlib
import operator
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hero_flwr.datasets import Inputs

_MODAL = (nn.modules.batchnorm._BatchNorm, nn.modules.dropout._DropoutNd)
_HOOKS = ("_forward_hooks", "_forward_pre_hooks")


def is_frozen(extractor: nn.Module) -> bool:
    """Of an extractor in training mode: it has weights, none of them trains, and no BatchNorm or dropout is active."""
    if any(parameter.requires_grad for parameter in extractor.parameters()):
        return False
    layers = list(extractor.modules())
    if any(isinstance(layer, torch.jit.ScriptModule) for layer in layers):
        return False
    has_weights = any(layer._parameters or hasattr(layer, "fingerprint") for layer in layers)
    return has_weights and not any(layer.training and isinstance(layer, _MODAL) for layer in layers)


def hook_count(layers: list[nn.Module]) -> int:
    return sum(len(vars(layer)[kind]) for layer in layers for kind in _HOOKS)


def content_digest(extractor: nn.Module) -> str:
    """Of its layers' types, plain attributes and tensors, also those that no `state_dict` holds."""
    total = hashlib.sha256()
    for path, layer in extractor.named_modules():
        total.update(f"{path} {type(layer).__qualname__} {getattr(layer, 'fingerprint', '')}".encode())
        for name, value in sorted(_attributes(layer).items()):
            if isinstance(value, Tensor):
                total.update(f"{name} {value.dtype} {tuple(value.shape)}".encode())
                total.update(as_bytes(value.to_dense().reshape(1, -1)).data)
            else:
                total.update(f"{name} {value if _is_plain(value) else type(value).__name__}".encode())
    return total.hexdigest()


def as_bytes(rows: Tensor) -> np.ndarray:
    """A matrix with the bytes of each row."""
    return rows.detach().flatten(1).cpu().contiguous().view(torch.uint8).numpy()


def _attributes(layer: nn.Module) -> dict[str, Any]:
    return {**vars(layer), **layer._parameters, **layer._buffers, "training": None}


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str)


class Snapshot:
    """Notices a change to an extractor, at a cost that every step can bear."""

    def __init__(self, extractor: nn.Module) -> None:
        self.layers = list(extractor.modules())
        self._objects = self._held()
        self._tensors = [value for value in self._objects if isinstance(value, Tensor)]
        dense = [t.detach() for t in self._tensors if not t.is_sparse and t.is_contiguous()]
        self._samples = [t.view(-1)[:: t.numel() // 8 | 1] for t in dense]  # a write through `.data` has no version
        self._marks, self._values = self._tensor_marks(), self._sampled()

    def holds(self) -> bool:
        objects = self._held()
        return (
            len(objects) == len(self._objects)
            and all(map(operator.is_, objects, self._objects))
            and self._tensor_marks() == self._marks
            and self._sampled() == self._values
        )

    def _held(self) -> list[Any]:
        found: list[Any] = []
        for layer in self.layers:
            found += (*_attributes(layer).values(), *layer._modules.values())
        return found

    def _tensor_marks(self) -> list[tuple[int, int, bool]]:
        return [(t._version, 0 if t.is_sparse else t.data_ptr(), t.requires_grad) for t in self._tensors]

    def _sampled(self) -> bytes:
        devices = dict.fromkeys(sample.device for sample in self._samples)
        groups = (torch.cat([s for s in self._samples if s.device == device]) for device in devices)
        return b"".join(as_bytes(group[None]).tobytes() for group in groups)


@torch.no_grad()
def probed(extractor: nn.Module, inputs: Inputs, like: Tensor, samples: int) -> Tensor | None:
    """The features of fixed random samples, or None if more than the sample decides them, or a pass leaves a trace.

    A copy runs once in each mode, with other samples in half of the batch.
    """
    generator, shape, half = torch.Generator().manual_seed(0), (2, samples, *like.shape[1:]), samples // 2
    if like.is_floating_point():
        drawn = 2 * torch.randn(shape, generator=generator)
    else:
        drawn = torch.randint(max(1, inputs.vocabulary), shape, generator=generator)
    first, second = drawn.to(like)
    second[:half] = first[:half]
    with _generators_kept(like.device):
        try:
            twin = copy.deepcopy(extractor)
            before = _generators(like.device), content_digest(twin)
            training, scoring = twin.train()(first).flatten(1).clone(), twin.eval()(second).flatten(1)
            is_pure = before == (_generators(like.device), content_digest(twin))
        except Exception:  # a user's module may refuse these values, and then it runs as it is written
            return None
    is_fixed = is_pure and len(training) == samples and torch.equal(training[:half], scoring[:half])
    return training if is_fixed else None


def _generators(device: torch.device) -> list[Any]:
    states = [torch.get_rng_state(), *([torch.cuda.get_rng_state(device)] if device.type == "cuda" else [])]
    legacy: Any = np.random.get_state()
    return [*(state.numpy().tobytes() for state in states), legacy[1].tobytes(), legacy[2:], random.getstate()]


@contextmanager
def _generators_kept(device: torch.device) -> Iterator[None]:
    of_numpy, of_python = np.random.get_state(), random.getstate()
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        yield
    np.random.set_state(of_numpy)
    random.setstate(of_python)
