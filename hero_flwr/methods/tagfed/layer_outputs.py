"""Reads the output of a layer inside an extractor, which TagFed's clients upload as their features.

`method.layer` names the layer, and there is a default for every architecture.
"""

import torch
from torch import Tensor, nn

from hero_flwr.datasets import Inputs
from hero_flwr.errors import InputError, suggest
from hero_flwr.methods.families.task_networks import weight_matrices
from hero_flwr.models import Model

WHOLE = "output"
"""Names the extractor itself."""


def default_layer(extractor: nn.Module) -> str:
    """The end of the second stage, or of the last where there are fewer.

    A ResNet's stages are `layer1` and `layer2`. In a `Sequential`, every child with a weight matrix starts a stage,
    and a `Flatten` belongs to none. Any other extractor is one stage.
    """
    children = {name: child for name, child in extractor.named_children() if not isinstance(child, nn.Flatten)}
    starts = [name for name, child in children.items() if weight_matrices(child)]
    if "layer1" in starts:
        return "layer2" if "layer2" in starts else "layer1"
    if isinstance(extractor, nn.Sequential) and len(starts) > 1:
        names = list(children)
        return names[names.index(starts[2]) - 1] if len(starts) > 2 else names[-1]
    return WHOLE


class LayerOutput:
    """Runs a model in evaluation mode, and gives one layer's output beside the logits."""

    def __init__(self, model: Model, name: str | None) -> None:
        layers = {key or WHOLE: layer for key, layer in model.extractor.named_modules()}
        self.model, self.name = model, name or default_layer(model.extractor)
        if self.name not in layers:
            raise InputError(f"method.layer={name} is not a layer of the extractor. {suggest(self.name, layers)}")
        self.layer = layers[self.name]

    @torch.no_grad()
    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Maps [n, channels, height, width] keep their shape, and anything else becomes [n, values]."""
        outputs: list[Tensor | None] = []

        def record(_: nn.Module, __: object, output: object) -> None:
            outputs.append(output.clone() if isinstance(output, Tensor) else None)  # the next layer may work in place

        with self.layer.register_forward_hook(record):
            logits = self.model.eval()(x)
        output = outputs[-1] if outputs else None
        if output is None or output.shape[:1] != x.shape[:1]:
            raise self._unusable("does not give one tensor with a row for each sample")
        return (output if output.ndim == 4 else output.reshape(len(x), -1)).float(), logits

    def shape(self, inputs: Inputs) -> tuple[int, ...]:
        """Of one sample's output. In text, a row of zeros is the shortest sample and a row of ones the longest."""
        dtype = torch.long if inputs.modality == "text" else torch.float32
        short, long = (self(torch.full((2, *inputs.shape), value, dtype=dtype))[0].shape[1:] for value in (0, 1))
        if short != long:
            raise self._unusable("gives an output whose size depends on the sample")
        return tuple(long)

    def _unusable(self, reason: str) -> InputError:
        return InputError(f"The layer {self.name} {reason}. Set method.layer to another, such as {WHOLE}.")
