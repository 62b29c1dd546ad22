"""FedCIL's auxiliary-classifier GAN (Odena et al., 2017), whose discriminator D is the model that is scored.

The generator G(z, y) makes an image of the label y from the noise z. D has two heads: p gives the class probabilities,
and s says whether an image is real. D's loss on a batch is the binary cross-entropy (BCE) of s plus the cross-entropy
(CE) of p. The generator minimises the same loss with its own images marked as real.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from hero_flwr.models import Model
from hero_flwr.training.loop import batch_norms
from hero_flwr.training.losses import Columns, kl_divergence
from hero_flwr.training.optimizers import Optimizer

Pair = tuple[Tensor, Tensor]
"""Images in [0, 1], and their labels."""


class LabelledGenerator(nn.Module):
    """G(z, y): a linear map to one cell, and transposed convolutions to an image in [0, 1].

    The first reaches a grid of at most 4 cells a side, and each other one doubles the sides. The last reads `width`
    channels, and each earlier one twice as many as the next, up to 8·`width`.
    """

    def __init__(self, noise: int, classes: int, shape: Sequence[int], width: int) -> None:
        super().__init__()
        channels, *sides = shape
        doublings = range(max(1, math.ceil(math.log2(max(sides) / 4))), -1, -1)
        sizes = [(math.ceil(sides[0] / 2**n), math.ceil(sides[1] / 2**n)) for n in doublings]
        widths = [width * min(8, 2**n) for n in doublings] + [channels]
        self.noise, self.classes = noise, classes
        self.linear = nn.Linear(noise + classes, widths[0])
        # The transposed convolution of a single cell is a linear map, which is several times quicker.
        first = nn.Linear(widths[0], widths[1] * math.prod(sizes[0]), bias=False)
        layers: list[nn.Module] = [first, nn.Unflatten(1, (widths[1], *sizes[0]))]
        for (inputs, outputs), (rows, columns) in zip(itertools.pairwise(widths[1:]), sizes[1:], strict=True):
            doubling = nn.ConvTranspose2d(inputs, outputs, (4 - rows % 2, 4 - columns % 2), 2, 1, bias=False)
            layers += [nn.BatchNorm2d(inputs), nn.ReLU(inplace=True), doubling]
        self.layers = nn.Sequential(*layers)
        for layer in layers:
            if isinstance(layer, nn.Linear | nn.ConvTranspose2d):
                nn.init.normal_(layer.weight, std=0.02)

    def forward(self, labels: Tensor) -> Tensor:
        """Images of `labels`, from fresh noise."""
        noise = torch.randn(len(labels), self.noise, device=labels.device)
        cell = self.linear(torch.cat([functional.one_hot(labels, self.classes).to(noise.dtype), noise], 1))
        return (self.layers(cell).tanh() + 1) / 2

    @torch.no_grad()
    def sample(self, labels: Tensor) -> Tensor:
        """With the running statistics, so that an image does not depend on the other labels in its batch."""
        return (self.eval() if self.training else self)(labels)


def uniform_labels(classes: Tensor, count: int) -> Tensor:
    return classes[torch.randint(len(classes), (count,), device=classes.device)]


def balanced_sample(sources: Sequence[tuple[LabelledGenerator, Tensor]], count: int) -> Pair:
    """Labels that are uniform over all the sources' masks, each drawn by a generator whose mask has it.

    This is the distribution of a class-balanced batch from a pool to which every source gives as many samples.
    """
    masks = torch.stack([mask for _, mask in sources])
    labels = uniform_labels(masks.any(0).nonzero()[:, 0], count)
    owners = torch.multinomial((masks / masks.sum(1, keepdim=True)).T[labels], 1)[:, 0]
    parts = [(generator, labels[owners == number]) for number, (generator, _) in enumerate(sources)]
    images = [generator.sample(part) for generator, part in parts if len(part)]
    return torch.cat(images), torch.cat([part for _, part in parts])


@dataclass
class ACGAN:
    """The discriminator D is `model`, with the second head `realness` on its features.

    `loss` is D's loss. As an optimizer, this takes D's step and then the generator's, on the fakes of that loss.
    """

    model: Model
    realness: nn.Module
    generator: LabelledGenerator
    stretch: nn.Module
    """From generated images to the model's inputs."""
    columns: Columns
    critic_optimizer: Optimizer
    generator_optimizer: torch.optim.Optimizer
    new_weight: float

    def loss(
        self, x: Tensor, y: Tensor, replay: Pair | None, fake_labels: Tensor, others: Sequence[Tensor] = ()
    ) -> tuple[Tensor, list[Tensor]]:
        """D's loss, and its logits over `columns` for `x` and for each of the generated batches `others`."""
        self._fakes = self.stretch(self.generator.train()(fake_labels)), fake_labels
        batches = [x, *map(self.stretch, [*others, replay[0]] if replay else others)]
        features = [self._features(batch) for batch in batches]
        loss = self._adversarial_loss(features[0], y, real=True)
        if replay:
            loss = self.new_weight * loss + (1 - self.new_weight) * self._adversarial_loss(
                features.pop(), replay[1], real=True
            )
        loss = loss + self._adversarial_loss(self._features(self._fakes[0].detach()), fake_labels, real=False)
        return loss, [self.columns.of(self.model.head(part)) for part in features]

    def step(self) -> None:
        self.critic_optimizer.step()
        images, labels = self._fakes
        loss = self._adversarial_loss(self._features(images), labels, real=True)
        self.generator_optimizer.zero_grad()
        loss.backward(inputs=list(self.generator.parameters()))
        self.generator_optimizer.step()

    def _features(self, x: Tensor) -> Tensor:
        """Each batch is normalised by itself. One sample has no variance, so it uses the running statistics."""
        if not len(x):
            return x.new_zeros(0, self.model.width)
        training = len(x) > 1
        for layer in self._norms:
            layer.training = training
        return self.model.features(x)

    @cached_property
    def _norms(self) -> list[nn.Module]:
        return [layer for layer in batch_norms(self.model.train()) if layer.training]

    def _adversarial_loss(self, features: Tensor, labels: Tensor, real: bool) -> Tensor:
        """BCE(s, real) + CE(p, labels)."""
        scores = self.realness(features)
        source = functional.softplus(-scores if real else scores).mean()
        return source + self.columns.cross_entropy(self.model.head(features), labels)


@contextmanager
def frozen_running_statistics(model: nn.Module) -> Iterator[None]:
    """BatchNorm layers in training mode use each batch's statistics, and leave the running ones as they are."""
    norms: list[Any] = batch_norms(model)
    tracked = [layer.track_running_stats for layer in norms]
    for layer in norms:
        layer.track_running_stats = False
    try:
        yield
    finally:
        for layer, tracks in zip(norms, tracked, strict=True):
            layer.track_running_stats = tracks


def consistency(real: Tensor, twins: Tensor, shared: Tensor, own: Tensor, labels: Tensor) -> Tensor:
    """c1, c2 and c3, from D's logits. Both sides of each divergence have a gradient.

    `twins` are for the global generator's images of the real samples' labels. `shared` and `own` are for its
    images of `labels`, and for the client's generator's.
    """
    c2 = kl_divergence(real, twins, detach=False) if len(real) else real.new_zeros(())
    return torch.stack([kl_divergence(own, shared, detach=False), c2, nn.functional.cross_entropy(shared, labels)])
