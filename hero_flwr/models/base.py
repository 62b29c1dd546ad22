"""A model is an extractor, a pooling along the feature axis, and a head."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from hero_flwr.datasets import Inputs
from hero_flwr.models.feature_cache import FeatureCache


@dataclass(frozen=True)
class Architecture:
    """`extractor` gives a module from a batch of inputs to features; `head` takes (width, classes)."""

    name: str
    extractor: Callable[[Inputs], nn.Module]
    description: str = ""
    modalities: Sequence[str] = ("image", "sensor", "table", "text")
    head: Callable[[int, int], nn.Module] = nn.Linear

    def __post_init__(self) -> None:
        object.__setattr__(self, "modalities", tuple(self.modalities))  # built models are cached by hash


@dataclass(frozen=True)
class Group:
    """Client i gets member i mod len(members). The auxiliary model is the first, unless one is named."""

    name: str
    members: Sequence[str]
    description: str = ""
    auxiliary: str | None = None
    feature_dim: int = 512


class FeaturePool(nn.Module):
    """Adaptive average pooling from `native` to `width` features.

    Output j is the mean of inputs ⌊j·native/width⌋ to ⌈(j+1)·native/width⌉ − 1. Unlike torch's own kernel,
    gathering the windows has a deterministic gradient on a GPU.
    """

    taps: Tensor
    shares: Tensor

    def __init__(self, native: int, width: int) -> None:
        super().__init__()
        outputs = torch.arange(width)
        start, end = outputs * native // width, -(-(outputs + 1) * native // width)
        taps = start + torch.arange(int((end - start).max()))[:, None]
        self.register_buffer("taps", taps.clamp(max=native - 1).flatten(), persistent=False)
        self.register_buffer("shares", (taps < end) / (end - start), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        windows = features.t().index_select(0, self.taps).view(*self.shares.shape, -1)
        return (windows * self.shares[..., None]).sum(0).t()


class Model(nn.Module):
    form = 1
    """That of the `ModelSpec` that it was built from."""
    feature_cache: FeatureCache | None = None
    form_matters = False
    """Whether a run of form 1 would have built or sent this model in another way."""

    def __init__(self, extractor: nn.Module, head: nn.Module, native: int, width: int) -> None:
        super().__init__()
        self.extractor = extractor
        self.pool = nn.Identity() if native == width else FeaturePool(native, width)
        self.head = head
        self.native = native
        self.width = width

    def features(self, x: Tensor) -> Tensor:
        known = None if self.feature_cache is None else self.feature_cache.features(self.extractor, x)
        return self.pool(self.extractor(x).flatten(1) if known is None else known)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.features(x))
