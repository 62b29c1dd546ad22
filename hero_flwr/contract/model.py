"""The model of the contract's runs on digits."""

from torch import nn

from hero_flwr.datasets import Inputs


def with_batch_norm(inputs: Inputs) -> nn.Module:
    """Its last BatchNorm sees one value a channel, which a batch of one breaks, and it draws dropout masks."""
    first = [nn.Conv2d(inputs.shape[0], 8, 3, stride=2), nn.BatchNorm2d(8), nn.ReLU()]
    return nn.Sequential(*first, nn.Conv2d(8, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Dropout(0.1))
