"""A model that is passed as a Python object: a module with its weights, or a function or class that makes one."""

import copy
import inspect
from typing import Any

import torch
from torch import Tensor, nn

from hero_flwr.datasets import Inputs
from hero_flwr.errors import InputError
from hero_flwr.models.graph_inputs import example


class GivenModel:
    """A factory of `inputs`. An ordinary classifier keeps its last linear layer as its head, and gets no second."""

    def __init__(self, source: Any, name: str) -> None:
        self.name, self.is_module = name, isinstance(source, nn.Module)
        try:
            self.source = copy.deepcopy(source).cpu().train() if self.is_module else source
        except Exception as error:
            raise InputError(f"The model {name} cannot be copied ({error}). Give a function that makes it.") from None

    def __call__(self, inputs: Inputs) -> Any:
        if self.is_module:
            made = copy.deepcopy(self.source)
        else:
            made = self.source(inputs) if _takes_inputs(self.source) else self.source()
        has_parts = all(isinstance(getattr(made, part, None), nn.Module) for part in ("extractor", "head"))
        return made if has_parts or not isinstance(made, nn.Module) else self._split(made, inputs)

    def _split(self, module: nn.Module, inputs: Inputs) -> nn.Module:
        calls: list[tuple[str, Tensor]] = []
        linear = {name: layer for name, layer in module.named_modules() if isinstance(layer, nn.Linear)}
        hooks = [
            layer.register_forward_hook(lambda _, __, result, name=name: calls.append((name, result.clone())))
            for name, layer in linear.items()
        ]
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            output = module.eval()(_probe(inputs))
        for hook in hooks:
            hook.remove()
        if not isinstance(output, Tensor):
            raise InputError(f"The model {self.name} returns a {type(output).__name__}. Return one tensor of scores.")
        if not calls or [name for name, _ in calls].count(calls[-1][0]) > 1 or output.shape != calls[-1][1].shape:
            return module
        name, scores = calls[-1]
        is_last = torch.equal(output, scores)
        is_normalised = any(torch.allclose(output, form(scores, -1)) for form in (torch.softmax, torch.log_softmax))
        if not is_last and not is_normalised:
            return module
        if output.shape[1:] == (inputs.classes,):
            return _Parts(module, name, linear[name], is_last)
        if self.is_module or is_normalised:
            raise InputError(
                f"The model {self.name} gives {list(output.shape[1:])} scores for a sample, and the data has "
                f"{inputs.classes} classes. Give its last layer {inputs.classes} outputs. To use it as an extractor "
                "under a new head, end it with an activation."
            )
        return module


class _Parts(nn.Module):
    def __init__(self, classifier: nn.Module, name: str, head: nn.Module, is_last: bool) -> None:
        super().__init__()
        if name:
            classifier.set_submodule(name, nn.Identity())
        self.extractor = nn.Identity() if not name else classifier if is_last else _Before(classifier, name)
        self.head = head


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


def _probe(inputs: Inputs) -> Any:
    """Random, so that an activation after the last layer changes some value."""
    if inputs.is_graph:
        return example(inputs)
    if inputs.modality == "text":
        return torch.ones(2, *inputs.shape, dtype=torch.long)
    return 3 * torch.randn(8, *inputs.shape, generator=torch.Generator().manual_seed(0))


def _takes_inputs(factory: Any) -> bool:
    parameters = inspect.signature(factory).parameters.values()
    named = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return any(p.default is p.empty or p.name == "inputs" for p in named[:1])
