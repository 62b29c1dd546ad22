"""The MLP, HtFLlib's four-layer CNN, and a smaller CNN with BatchNorm."""

import math

from torch import Tensor, nn

from hero_flwr.datasets import Inputs
from hero_flwr.models.base import Architecture


class TokenBag(nn.Module):
    """A linear layer on a text's token counts, divided by the root of its length. The id 0 is padding."""

    def __init__(self, vocabulary: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, width, padding_idx=0)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.embedding(tokens).sum(1) / (tokens != 0).sum(1, keepdim=True).clamp(min=1).sqrt()


def mlp(inputs: Inputs) -> nn.Module:
    if inputs.modality == "text":
        return nn.Sequential(TokenBag(inputs.vocabulary, 128), nn.ReLU())
    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(inputs.shape), 128), nn.ReLU())


def cnn(inputs: Inputs) -> nn.Module:
    """Images under 16 pixels a side would vanish in the two convolutions, so only those are padded."""
    channels, *sides = inputs.shape
    padding = 2 if min(sides) < 16 else 0
    layers: list[nn.Module] = []
    for width in (32, 64):
        layers += [nn.Conv2d(channels, width, 5, padding=padding), nn.MaxPool2d(2), nn.ReLU()]  # the two commute
        channels, sides = width, [(side + 2 * padding - 4) // 2 for side in sides]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(channels * math.prod(sides), 512), nn.ReLU())


def cnn_bn(inputs: Inputs) -> nn.Module:
    """Cheap on a CPU, and with the running statistics that data-free synthesis needs."""
    channels, *sides = inputs.shape
    layers: list[nn.Module] = []
    for width in (16, 32, 64):
        layers += [nn.Conv2d(channels, width, 3, 2, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU()]
        channels, sides = width, [(side + 1) // 2 for side in sides]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(channels * math.prod(sides), 64), nn.ReLU())


ARCHITECTURES = [
    Architecture("mlp", mlp, "One hidden layer of 128 units", ("image", "sensor", "table", "text")),
    Architecture("cnn", cnn, "Two 5×5 convolutions and a dense layer of 512 units", ("image",)),
    Architecture("cnn-bn", cnn_bn, "Three strided 3×3 convolutions with BatchNorm, and 64 dense units", ("image",)),
]
