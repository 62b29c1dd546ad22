"""A model that is passed as a Python object: a module with its weights, or a function or class that makes one."""

import copy
import inspect
from typing import Any

from torch import nn

from hero_flwr.datasets import Inputs
from hero_flwr.errors import InputError


class GivenModel:
    """A factory of `inputs`, like one that a file defines."""

    def __init__(self, source: Any, name: str) -> None:
        self.name, self.is_module = name, isinstance(source, nn.Module)
        try:
            self.source = copy.deepcopy(source).cpu().train() if self.is_module else source
        except Exception as error:
            raise InputError(f"The model {name} cannot be copied ({error}). Give a function that makes it.") from None

    def __call__(self, inputs: Inputs) -> Any:
        if self.is_module:
            return copy.deepcopy(self.source)
        return self.source(inputs) if _takes_inputs(self.source) else self.source()


def _takes_inputs(factory: Any) -> bool:
    parameters = inspect.signature(factory).parameters.values()
    named = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return any(p.default is p.empty or p.name == "inputs" for p in named[:1])
