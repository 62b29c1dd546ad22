"""An ordinary classifier, taken apart into an extractor and its last linear layer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from hero_flwr.datasets import Inputs
from hero_flwr.models.outputs import main_output

_LIBRARIES = ("torchvision.models.", "timm.models.", "transformers.models.")
_HEAD_NAMES = {"fc", "classifier", "head", "heads", "score"}
_IMAGENET_CLASSES = (1_000, 21_841, 21_843)


@dataclass(frozen=True)
class LastLayer:
    """The linear layer whose output a module returns, as it is or through a softmax."""

    name: str
    layer: nn.Linear
    is_normalised: bool

    def scores_other_classes(self, module: nn.Module) -> bool:
        """Whether this is the head of a published classifier. A plain extractor may also end in a linear layer."""
        path = self.name.split(".")
        owners = [module.get_submodule(".".join(path[:depth])) for depth in range(len(path))]
        is_published = any(kind.__module__.startswith(_LIBRARIES) for owner in owners for kind in type(owner).__mro__)
        is_declared = any(getattr(owner, "num_classes", None) == self.layer.out_features for owner in owners)
        is_imagenet = self.layer.out_features in _IMAGENET_CLASSES
        return is_declared or is_imagenet or (is_published and not _HEAD_NAMES.isdisjoint(path))


def last_layer(module: nn.Module, inputs: Inputs, probe: Any) -> LastLayer | None:
    """Found by running the module, so the layer may have any name and any place."""
    calls: list[tuple[str, Tensor]] = []
    linear = {name: layer for name, layer in module.named_modules() if isinstance(layer, nn.Linear)}
    hooks = [
        layer.register_forward_hook(lambda _, __, result, name=name: calls.append((name, result.clone())))
        for name, layer in linear.items()
    ]
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        try:
            output = module(_varied(probe))
        except Exception:  # a module may accept only some values, such as the indices of an embedding
            calls.clear()
            output = module(probe)
    for hook in hooks:
        hook.remove()
    if not calls or [name for name, _ in calls].count(calls[-1][0]) > 1:
        return None
    name, scores = calls[-1]
    if output.ndim != 2 or output.shape != scores.shape:
        return None
    if torch.equal(output, main_output(scores).to(output.dtype)):
        return LastLayer(name, linear[name], False)
    forms = [scores.softmax(1), scores.log_softmax(1), *[scores.sigmoid()] * inputs.multilabel]
    is_normalised = any(torch.allclose(output, form.to(output.dtype)) for form in forms)
    return LastLayer(name, linear[name], True) if is_normalised else None


def _varied(probe: Any) -> Any:
    """Random, so that an activation after the last layer changes some value."""
    if not isinstance(probe, Tensor) or not probe.is_floating_point():
        return probe
    return 3 * torch.randn(8, *probe.shape[1:], generator=torch.Generator().manual_seed(0))


def without(module: nn.Module, last: LastLayer) -> nn.Module:
    """The module, changed in place so that it gives what would reach its last layer."""
    gap = _Gap(last.layer)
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
    own = head.state_dict()
    fits = all(getattr(last.get(name), "shape", None) == value.shape for name, value in own.items())
    parts = {f"extractor.{inner}{name}": value for name, value in state.items() if not name.startswith(prefix)}
    return parts | {f"head.{name}": value for name, value in (last if fits else own).items()}


class _Gap(nn.Identity):
    """Stands in for the last layer, also where `forward` reads that layer's size, type or device."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.in_features = layer.in_features
        self.register_buffer("weight", layer.weight.detach().new_zeros(()), persistent=False)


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
