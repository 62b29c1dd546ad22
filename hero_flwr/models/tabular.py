"""HtFLlib's MLPs, each named after the widths of its layers."""

import math
from collections.abc import Sequence
from functools import partial

from torch import nn

from hero_flwr.datasets import Inputs
from hero_flwr.models.base import Architecture


def deep_mlp(widths: Sequence[int], inputs: Inputs) -> nn.Module:
    layers: list[nn.Module] = [nn.Flatten()]
    for before, after in zip((math.prod(inputs.shape), *widths), widths, strict=False):
        layers += [nn.Linear(before, after), nn.ReLU()]
    return nn.Sequential(*layers)


ARCHITECTURES = [
    Architecture(
        "mlp-" + "-".join(map(str, widths)),
        partial(deep_mlp, widths),
        f"Dense layers with ReLU: {', '.join(map(str, widths))} units",
        ("image", "sensor", "table"),
    )
    for widths in ((100,), (200, 100), (500, 100), (1000, 500, 100), (1000, 500, 200, 100))
]
