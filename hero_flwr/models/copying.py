"""Quick copies of a model, which a client needs for every message."""

import copy
import io
import pickle
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from hero_flwr.models.base import Model


def copier(template: Model) -> Callable[[], Model]:
    """Gives what `copy.deepcopy` would. The layers are pickled once, in memory, and only tensors are cloned."""
    tensors: dict[int, Tensor] = {}

    class Skeleton(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            return id(tensors.setdefault(id(value), value)) if isinstance(value, Tensor) else None

    skeleton = io.BytesIO()
    Skeleton(skeleton, pickle.HIGHEST_PROTOCOL).dump(template)

    def make() -> Model:
        clones = {key: _clone(tensor) for key, tensor in tensors.items()}

        class Filler(pickle.Unpickler):
            def persistent_load(self, key: Any) -> Tensor:
                return clones[key]

        return Filler(io.BytesIO(skeleton.getvalue())).load()

    return make


def _clone(tensor: Tensor) -> Tensor:
    if type(tensor) is nn.Parameter:
        return nn.Parameter(tensor.detach().clone(), tensor.requires_grad)
    return tensor.detach().clone() if type(tensor) is Tensor else copy.deepcopy(tensor)
