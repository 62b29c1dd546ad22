"""HtFLlib's HARCNNs, which convolve along time. They have no dense layer before the head."""

from functools import partial

from torch import nn

from hero_flwr.datasets import Inputs
from hero_flwr.models.base import Architecture


def harcnn(convolutions: int, stride: int, inputs: Inputs) -> nn.Module:
    """Samples are [channels, places on the body, time], or [channels, time]. Strides act on both axes."""
    channels, kernel = inputs.shape[0], 5 if convolutions == 3 else 9
    layers: list[nn.Module] = [nn.Unflatten(2, (1, -1))] if len(inputs.shape) == 2 else []
    for width in (32, 64, 128)[:convolutions]:
        layers += [nn.Conv2d(channels, width, (1, kernel), stride), nn.ReLU(), nn.MaxPool2d((1, 2), 2)]
        channels = width
    return nn.Sequential(*layers, nn.Flatten())


ARCHITECTURES = [
    Architecture(
        f"harcnn{convolutions}-s{stride}",
        partial(harcnn, convolutions, stride),
        f"HARCNN of depth {convolutions}, stride {stride}",
        ("sensor",),
    )
    for convolutions in (1, 2, 3)
    for stride in (1, 2, 3)
    if (convolutions, stride) != (3, 3)
]
