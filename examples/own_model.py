"""Two ways to bring your own model. Each takes the data's `Inputs` and sizes its layers from them.

Set `model.name=examples/own_model.py:extractor`, or `model.clients.0=examples/own_model.py:Classifier`.
"""

import math

from torch import nn

from hero_flwr.datasets import Inputs


def extractor(inputs: Inputs) -> nn.Module:
    """A plain extractor. The library adds the feature pooling and a linear head."""
    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(inputs.shape), 64), nn.GELU())


class Classifier(nn.Module):
    """A module with `extractor` and `head` keeps both, and its own feature width."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__()
        self.extractor = extractor(inputs)
        self.head = nn.Sequential(nn.Linear(64, 32), nn.GELU(), nn.Linear(32, inputs.classes))
