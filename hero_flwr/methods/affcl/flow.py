"""AF-FCL's class-conditional normalizing flow over features, and the weights of the features that it generates.

The flow g is a chain of affine couplings that maps a feature f of the class y to a standard normal latent u, so log
p(f | y) = log N(u; 0, I) + log |det ∂u/∂f|. Running it backwards generates features. A generated feature is weighted by
the density of its latent under a Gaussian that is fitted to the real latents of its class.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from hero_flwr import seeds

MIN_VARIANCE = 1e-2
"""The floor of a class's latent variance, which a batch estimates from a few samples."""


class _GatedBlock(nn.Module):
    """A residual block that the class gates. It starts close to the identity."""

    def __init__(self, hidden: int, classes: int) -> None:
        super().__init__()
        last = nn.Linear(hidden, hidden)
        for parameter in last.parameters():
            nn.init.uniform_(parameter, -1e-3, 1e-3)
        self.layers = nn.Sequential(nn.LeakyReLU(), nn.Linear(hidden, hidden), nn.LeakyReLU(), last)
        self.gate = nn.Linear(classes, hidden)

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        return x + self.layers(x) * self.gate(context).sigmoid()


class _Coupling(nn.Module):
    """Reorders the features, then scales and shifts the second half by a function of the first and the class."""

    order: Tensor
    undo: Tensor

    def __init__(self, order: Tensor, classes: int, hidden: int, blocks: int) -> None:
        super().__init__()
        self.register_buffer("order", order, persistent=False)
        self.register_buffer("undo", order.argsort(), persistent=False)
        self.halves = [len(order) // 2, len(order) - len(order) // 2]
        self.first = nn.Linear(self.halves[0] + classes, hidden)
        self.blocks = nn.ModuleList(_GatedBlock(hidden, classes) for _ in range(blocks))
        self.last = nn.Linear(hidden, 2 * self.halves[1])

    def _affine(self, fixed: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """The scale lies between 0.001 and 1.001, so the density is bounded even on constant features."""
        hidden = self.first(torch.cat([fixed, context], 1))
        for block in self.blocks:
            hidden = block(hidden, context)
        shift, raw = self.last(hidden).chunk(2, 1)
        return (raw + 2).sigmoid() + 1e-3, shift

    def forward(self, x: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        fixed, moved = x.index_select(1, self.order).split(self.halves, 1)
        scale, shift = self._affine(fixed, context)
        return torch.cat([fixed, moved * scale + shift], 1), scale.log().sum(1)

    def inverse(self, u: Tensor, context: Tensor) -> Tensor:
        fixed, moved = u.split(self.halves, 1)
        scale, shift = self._affine(fixed, context)
        return torch.cat([fixed, (moved - shift) / scale], 1).index_select(1, self.undo)


class ConditionalFlow(nn.Module):
    """u = g(f | y), with u standard normal. The first half of the couplings, or two, reverse f; the rest shuffle it.

    The shuffles and first weights depend on `seed` alone, so the shuffles are no part of the state.
    """

    def __init__(self, width: int, classes: int, couplings: int, hidden: int, blocks: int, seed: int) -> None:
        super().__init__()
        self.width, self.classes = width, classes
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seeds.derive(seed, "init", "flow"))
            reverse = torch.arange(width).flip(0)
            orders = [reverse if n < max(2, couplings // 2) else torch.randperm(width) for n in range(couplings)]
            self._steps = [_Coupling(order, classes, hidden, blocks) for order in orders]
        self.couplings = nn.ModuleList(self._steps)

    def forward(self, features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The latents, and log |det ∂u/∂f| of each sample."""
        context, total = functional.one_hot(labels, self.classes).to(features), features.new_zeros(len(features))
        for coupling in self._steps:
            features, log_determinant = coupling(features, context)
            total = total + log_determinant
        return features, total

    def inverse(self, latents: Tensor, labels: Tensor) -> Tensor:
        context = functional.one_hot(labels, self.classes).to(latents)
        for coupling in reversed(self._steps):
            latents = coupling.inverse(latents, context)
        return latents

    def log_density(self, features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """log p(f | y) of each sample, and its latent."""
        latents, log_determinant = self(features, labels)
        return log_determinant - (latents.square().sum(1) + self.width * math.log(2 * math.pi)) / 2, latents

    @torch.no_grad()
    def sample(self, classes: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Features, their labels, which are uniform over `classes`, and their latents."""
        labels = classes[torch.randint(len(classes), (count,), device=classes.device)]
        latents = torch.randn(count, self.width, device=classes.device)
        return self.inverse(latents, labels), labels, latents


def plausibility(latents: Tensor, labels: Tensor, real: Tensor, real_labels: Tensor, default: Tensor) -> Tensor:
    """mean_d N(u_d; μ_d, v_d) for each latent, where μ and v are those of the `real` latents of its class.

    A class with fewer than two real latents has no variance, and gets `default`.
    """
    same = (labels[:, None] == real_labels).to(real)
    counts = same.sum(1, keepdim=True)
    shares = same / counts.clamp(min=1)
    mean = shares @ real
    variance = (shares @ real.square() - mean.square()).clamp(min=MIN_VARIANCE)
    density = (-(latents - mean).square() / (2 * variance)).exp() / (2 * math.pi * variance).sqrt()
    return torch.where(counts[:, 0] > 1, density.mean(1), default)
