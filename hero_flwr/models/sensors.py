"""HtFLlib's HARCNNs, which convolve along time. They have no dense layer before the head."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from hero_flwr.datasets import Inputs
from hero_flwr.models.base import Architecture


class SensorNetwork(nn.Sequential):
    """Pooling is several times faster in this layout on a CPU. Pooling before the ReLU is the same function."""

    built: Sequence[str] = ()

    def forward(self, x: Tensor) -> Tensor:
        x = x.unsqueeze(2) if x.ndim == 3 else x
        return super().forward(x.contiguous(memory_format=torch.channels_last))

    def is_as_built(self) -> bool:
        """False once a method has added, replaced or altered a layer."""
        layers = list(self)
        kinds = [nn.Conv2d, nn.MaxPool2d, nn.ReLU] * (len(layers) // 3) + [nn.Flatten]
        return list(map(type, layers)) == kinds and [layer.extra_repr() for layer in layers] == self.built


def harcnn(convolutions: int, stride: int, inputs: Inputs) -> nn.Module:
    """Samples are [channels, places on the body, time], or [channels, time]. Strides act on both axes."""
    channels, kernel = inputs.shape[0], 5 if convolutions == 3 else 9
    layers: list[nn.Module] = []
    for width in (32, 64, 128)[:convolutions]:
        layers += [nn.Conv2d(channels, width, (1, kernel), stride), nn.MaxPool2d((1, 2), 2), nn.ReLU()]
        channels = width
    network = SensorNetwork(*layers, nn.Flatten())
    network.built = [layer.extra_repr() for layer in network]
    return network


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
