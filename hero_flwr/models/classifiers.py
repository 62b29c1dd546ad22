"""An ordinary classifier, taken apart into an extractor and its last layer."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from hero_flwr.models.last_layers import LastLayer


def without(module: nn.Module, last: LastLayer) -> nn.Module:
    """The module, changed in place so that it gives what would reach its last layer."""
    gap = _Gap(last)
    if not last.name:
        return gap
    for name in [name for name, layer in module.named_modules(remove_duplicate=False) if layer is last.layer]:
        module.set_submodule(name, gap)
    return _Before(module, last.name) if last.is_normalised else module


def renamed(state: Mapping[str, Any], extractor: nn.Module, head: nn.Module) -> dict[str, Any]:
    """A whole classifier's `state_dict` under the names of its two parts. Any other state is returned as it is.

    The head keeps its own weights where `state` has none, or has them for another number of classes.
    """
    gaps = [name for name, layer in extractor.named_modules() if isinstance(layer, _Gap)]
    if not gaps or any(name.startswith("extractor.") for name in state):
        return dict(state)
    inner = "classifier." * isinstance(extractor, _Before)
    prefix = f"{gaps[0]}.".removeprefix(inner).removeprefix(".")
    last = {name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)}
    if isinstance(last.get("weight"), Tensor):
        last["weight"] = last["weight"].flatten(1)  # of a 1×1 convolution
    own = head.state_dict()
    fits = all(getattr(last.get(name), "shape", None) == value.shape for name, value in own.items())
    parts = {f"extractor.{inner}{name}": value for name, value in state.items() if not name.startswith(prefix)}
    return parts | {f"head.{name}": value for name, value in (last if fits else own).items()}


class _Gap(nn.Identity):
    """Stands in for the last layer, also where `forward` reads that layer's size, type or device."""

    def __init__(self, last: LastLayer) -> None:
        super().__init__()
        self.in_features = last.width
        self.register_buffer("weight", next(last.layer.parameters()).detach().new_zeros(()), persistent=False)


class _Before(nn.Module):
    """What reaches the layer `name` of a classifier. The softmax that follows that layer is left out."""

    def __init__(self, classifier: nn.Module, name: str) -> None:
        super().__init__()
        self.classifier, self.name = classifier, name

    def forward(self, x: Tensor) -> Tensor:
        seen: list[Tensor] = []
        with self.classifier.get_submodule(self.name).register_forward_hook(lambda _, __, y: seen.append(y)):
            self.classifier(x)
        return seen[0]
