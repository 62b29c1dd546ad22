"""Which layer gives a module's output. It is found by running the module, so it may have any name and any place."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from hero_flwr.datasets import Inputs

_LIBRARIES = ("torchvision.models.", "timm.models.", "transformers.models.")
_HEAD_NAMES = {"fc", "classifier", "head", "heads", "score"}
_IMAGENET_CLASSES = (1_000, 21_841, 21_843)


@dataclass(frozen=True)
class LastLayer:
    """The layer `name`, from `width` features to `outputs` values. It is normalised if a softmax follows it."""

    name: str
    layer: nn.Module
    width: int
    outputs: int
    is_normalised: bool = False

    def scores_other_classes(self, module: nn.Module) -> bool:
        """Whether this is the head of a published classifier. A plain extractor may also end in a linear layer."""
        path = self.name.split(".")
        owners = [module.get_submodule(".".join(path[:depth])) for depth in range(len(path))]
        is_published = any(kind.__module__.startswith(_LIBRARIES) for owner in owners for kind in type(owner).__mro__)
        is_declared = any(getattr(owner, "num_classes", None) == self.outputs for owner in owners)
        is_imagenet = self.outputs in _IMAGENET_CLASSES
        return is_declared or is_imagenet or (is_published and not _HEAD_NAMES.isdisjoint(path))

    def as_head(self) -> nn.Module:
        """The layer itself, or the linear layer that has a 1×1 convolution's weights."""
        if not isinstance(self.layer, nn.Conv2d):
            return self.layer
        head, weight = nn.Linear(self.width, self.outputs, bias=False, device="meta"), self.layer.weight
        head.weight = nn.Parameter(weight.detach().flatten(1), weight.requires_grad)
        head.register_parameter("bias", self.layer._parameters["bias"])
        return head


@dataclass(frozen=True)
class _Trace:
    """One run of a module: its output, and the calls of its linear layers and their wrappers as they ended."""

    x: Any
    output: Tensor
    names: list[str]
    results: Mapping[str, Tensor]
    """Of the calls that gave one row for each sample."""
    widths: Mapping[str, int]
    """Of the calls that took one row for each sample, and nothing else."""


@torch.no_grad()
def last_layer(module: nn.Module, inputs: Inputs, probe: Any) -> LastLayer | None:
    """Only a plain linear layer is reported whatever it gives. Other kinds are reported if they score classes."""
    layers = {name: layer for name, layer in module.named_modules() if _sizes(layer) or (name and _wraps(layer))}
    with torch.random.fork_rng(devices=[]):
        try:
            trace = _trace(module, layers, _varied(probe))
        except Exception:  # a module may accept only some values, such as the indices of an embedding
            trace = _trace(module, layers, probe)
        linear = [name for name in trace.names if _sizes(layers[name])]
        if not linear or trace.output.ndim != 2:
            return None
        for name in (name for name in reversed(linear) if linear.count(name) == 1):  # an auxiliary head may run later
            found = _giving(trace, name, layers[name], (_sizes(layers[name]) or (0, 0))[0], inputs)
            if found and (name == linear[-1] or _is_main_head(found, module, trace, inputs)):
                return found
        name, (width, outputs) = linear[-1], _sizes(layers[linear[-1]]) or (0, 0)
        if linear.count(name) > 1:
            return None
        pooled = LastLayer(name, layers[name], width, outputs)
        if _scores(pooled, module, inputs) and _is_pooled(pooled, module, trace):
            return pooled
        for outer in trace.names[trace.names.index(name) + 1 :]:
            for inner in (child for child in layers[outer].children() if isinstance(child, nn.Linear)):
                found = _giving(trace, outer, layers[outer], inner.in_features, inputs)
                spans = found and (trace.widths.get(outer), found.outputs) == _sizes(inner)
                if found and spans and _scores(found, module, inputs):
                    return found
        return None


def _sizes(layer: nn.Module) -> tuple[int, int] | None:
    """The inputs and outputs of a linear layer, or of a convolution that acts as one."""
    if isinstance(layer, nn.Linear):
        return layer.in_features, layer.out_features
    if type(layer) is nn.Conv2d and (layer.kernel_size, layer.stride, layer.groups) == ((1, 1), (1, 1), 1):
        return layer.in_channels, layer.out_channels
    return None


def _wraps(layer: nn.Module) -> bool:
    """Whether it may be a linear layer with an adapter."""
    return not isinstance(layer, nn.Sequential) and any(isinstance(child, nn.Linear) for child in layer.children())


def _scores(last: LastLayer, module: nn.Module, inputs: Inputs) -> bool:
    return last.outputs == inputs.classes or last.scores_other_classes(module)


def _is_main_head(last: LastLayer, module: nn.Module, trace: _Trace, inputs: Inputs) -> bool:
    """False for a layer that gives features, and for one whose output gets a correction that starts at zero."""
    parent = last.name.rpartition(".")[0]
    is_wrapped = parent in trace.widths and _wraps(module.get_submodule(parent)) and trace.widths[parent] == last.width
    return not is_wrapped and _scores(last, module, inputs) and _features(last, module, trace) is not None


def _features(last: LastLayer, module: nn.Module, trace: _Trace) -> Tensor | None:
    """What the module gives if the layer passes its input on, provided that this is one such row for each sample."""
    try:
        with last.layer.register_forward_hook(lambda _, arguments, __: arguments[0]):
            features = module(trace.x)
    except Exception:  # what follows depends on the layer's width
        return None
    return features if features.shape == (len(trace.output), last.width) else None


def _trace(module: nn.Module, layers: Mapping[str, nn.Module], x: Any) -> _Trace:
    names: list[str] = []
    results: dict[str, Tensor] = {}
    widths: dict[str, int] = {}

    def note(name: str, _: nn.Module, arguments: tuple[Any, ...], result: Any) -> None:
        names.append(name)
        if isinstance(result, Tensor) and result.ndim == 2:
            results[name] = result.clone()
        if len(arguments) == 1 and isinstance(arguments[0], Tensor) and arguments[0].ndim == 2:
            widths[name] = arguments[0].shape[1]

    with ExitStack() as hooks:
        for name, layer in layers.items():
            hooks.enter_context(layer.register_forward_hook(partial(note, name)))
        return _Trace(x, module(x), names, results, widths)


def _giving(trace: _Trace, name: str, layer: nn.Module, width: int, inputs: Inputs) -> LastLayer | None:
    """The layer, if the module returned its output as it is or through a softmax."""
    scores, output = trace.results.get(name), trace.output
    if scores is None or scores.shape != output.shape:
        return None
    if torch.equal(output, scores.to(output.dtype)):
        return LastLayer(name, layer, width, scores.shape[1])
    wide = scores.to(output.dtype)
    forms = [form for s in (scores, wide) for form in (s.softmax(1), s.log_softmax(1))]
    forms += [scores.sigmoid(), wide.sigmoid()] * inputs.multilabel
    is_normalised = any(torch.allclose(output, form.to(output.dtype)) for form in forms)
    return LastLayer(name, layer, width, scores.shape[1], True) if is_normalised else None


def _is_pooled(last: LastLayer, module: nn.Module, trace: _Trace) -> bool:
    """Whether the layer scores each position or token, and could as well come after the pooling that follows it."""
    features = _features(last, module, trace)
    if features is None or trace.output.shape[1] != last.outputs:
        return False
    if _is_squeezenet(last, module):
        return True
    head = last.as_head()
    dtype = next(head.parameters()).dtype
    tolerance = max(1e-4, 4 * torch.finfo(dtype).eps) * float(trace.output.abs().max())
    return bool((head(features.to(dtype)) - trace.output).abs().max() <= tolerance)


def _is_squeezenet(last: LastLayer, module: nn.Module) -> bool:
    """Its scores pass a ReLU before they are pooled. The head goes without it."""
    return last.name.endswith("classifier.1") and any(type(part).__name__ == "SqueezeNet" for part in module.modules())


def _varied(probe: Any) -> Any:
    """Random, so that an activation after the last layer changes some value."""
    if not isinstance(probe, Tensor) or not probe.is_floating_point():
        return probe
    return 3 * torch.randn(8, *probe.shape[1:], generator=torch.Generator().manual_seed(0))
