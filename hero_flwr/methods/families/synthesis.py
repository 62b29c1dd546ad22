"""The data-free synthesis of TARGET, CAN and LANDER, in which a generator inverts a frozen teacher F.

The generator makes images x̂ for chosen labels ŷ, and its loss L_G has three terms. The cross-entropy CE makes F
predict ŷ. L_BN matches the statistics that F's BatchNorm layers have stored. L_div seeks images on which F differs from
a student, a new model that learns F from the images made so far.

L_div counts an image where the two models predict the same class, as TARGET's official code does. Equation 7 of its
paper counts those on which they disagree.
"""

import copy
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hero_flwr.errors import RunError
from hero_flwr.methods.families.image_pool import PixelsToInputs, cycle, pool_of, quantised
from hero_flwr.models import Model
from hero_flwr.models.state import frozen_parameters, sent_parameters
from hero_flwr.training.batch_statistics import Moments, moment_distance, observe
from hero_flwr.training.data import Batch, crop_and_flip
from hero_flwr.training.loop import descend
from hero_flwr.training.losses import Columns, kl_divergence
from hero_flwr.training.optimizers import Optimizer

M = TypeVar("M", bound=nn.Module)
BETAS = (0.5, 0.999)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The sizes and weights of a synthesis, under the names of the methods' settings. Rounds count from 1."""

    shape: tuple[int, ...]
    augment: bool
    noise_dim: int
    generator_width: int
    generator_lr: float
    synthesis_rounds: int
    synthesis_steps: int
    synthesis_batch: int
    pool_size: int
    w_ce: float
    w_bn: float
    w_div: float
    bn_momentum: float
    student_steps: int
    student_batch: int
    student_lr: float
    student_temperature: float
    pool_from: int
    student_from: int
    adversary_from: int

    @classmethod
    def of(cls, settings: Mapping[str, Any], **others: Any) -> Self:
        return cls(**{field.name: settings[field.name] for field in fields(cls) if field.name in settings} | others)


class Synthesis(ABC):
    """Minimises L_G = w_ce·CE(F(x̂), ŷ) + w_bn·L_BN + w_div·L_div, and keeps each round's best batch.

    A subclass says how images are made. The teacher F must be frozen and in evaluation mode.
    """

    def __init__(self, teacher: Model, known: Columns, limits: Tensor, recipe: Recipe, rng: np.random.Generator):
        self.teacher, self.known, self.limits, self.recipe, self.rng = teacher, known, limits, recipe, rng
        self.device = limits.device
        self.normalize: nn.Module = PixelsToInputs(limits)
        """From the generator's images to the teacher's inputs."""
        self.student = reinitialised(teacher)
        self.learners: list[nn.Module] = [self.student]
        self.images = torch.zeros(0, *recipe.shape, dtype=torch.uint8, device=self.device)
        """The pool: the newest `pool_size` images."""
        self.losses: list[float] = []
        """Each finished round's lowest L_G."""
        self._earlier: list[Moments] = []

    # What a subclass defines.

    @abstractmethod
    def begin_round(self) -> tuple[Tensor, torch.optim.Optimizer]:
        """The round's labels ŷ, and the optimizer of whatever `generate` depends on."""

    @abstractmethod
    def generate(self, labels: Tensor) -> Tensor:
        """A batch of images in [0, 1]."""

    @abstractmethod
    def student_optimizer(self) -> Optimizer:
        """For this round's training of `learners`."""

    def before_step(self) -> None:  # noqa: B027
        """Runs between the backward pass of L_G and the step."""

    def end_round(self) -> None:  # noqa: B027
        """Runs after a round's last step."""

    def for_pool(self, images: Tensor) -> Tensor:
        """Generated images as the pool is to hold them."""
        return images

    def content_loss(self, features: Tensor, logits: Tensor, labels: Tensor) -> Tensor:
        """The terms of L_G that ask for the class ŷ."""
        return self.recipe.w_ce * self.known.cross_entropy(logits, labels)

    def imitation_loss(self, student: Tensor, teacher: Tensor) -> Tensor:
        """τ²·KL(softmax(F/τ) ‖ softmax(student/τ)), given both models' features."""
        tau = self.recipe.student_temperature
        ours, theirs = self.known.of(self.student.head(student)), self.known.of(self.teacher.head(teacher))
        return tau**2 * kl_divergence(ours, theirs, tau)

    # The loop.

    @property
    def round_number(self) -> int:
        return len(self.losses) + 1

    def run(self) -> Tensor:
        """The pool, as bytes."""
        while self.round_number <= self.recipe.synthesis_rounds:
            self.round()
        return self.images

    def round(self) -> None:
        recipe, (labels, optimizer), lowest = self.recipe, self.begin_round(), math.inf
        for _ in range(recipe.synthesis_steps):
            images = self.generate(labels)
            loss, moments = self.generator_loss(images, labels)
            require_finite(loss)
            if loss.item() < lowest:
                lowest, best = loss.item(), self.for_pool(images.detach())
            optimizer.zero_grad()
            loss.backward()
            self.before_step()
            optimizer.step()
        self._earlier = moments
        self.end_round()
        if self.round_number >= recipe.pool_from:
            self.images = torch.cat([self.images, quantised(best)])[-recipe.pool_size :]
        if recipe.w_div and recipe.student_from <= self.round_number < recipe.synthesis_rounds:
            self.train_student()  # it serves only L_div, so not after the last round
        self.losses.append(lowest)

    def generator_loss(self, images: Tensor, labels: Tensor) -> tuple[Tensor, list[Moments]]:
        recipe = self.recipe
        x = self.normalize(augmented(images, self.rng) if recipe.augment else images)
        features, moments = observe(self.teacher, x)
        if self._earlier:
            moments = [now.blended(then, recipe.bn_momentum) for now, then in zip(moments, self._earlier, strict=True)]
        logits = self.teacher.head(features)
        loss = self.content_loss(features, logits, labels) + recipe.w_bn * moment_distance(moments)
        if recipe.w_div and self.round_number >= recipe.adversary_from:
            loss = loss + recipe.w_div * adversarial_loss(self.known.of(self.student(x)), self.known.of(logits))
        return loss, moments

    def train_student(self) -> None:
        def loss(batch: Batch) -> Tensor:
            return self.imitation_loss(self.student.features(batch.x), self.teacher.features(batch.x))

        recipe = self.recipe
        batches = cycle(pool_of(self.images, self.limits), recipe.student_batch, recipe.augment, self.rng)
        for module in self.learners:
            for parameter in sent_parameters(module).values():
                parameter.requires_grad_(True)
        try:
            descend(self.learners, itertools.islice(batches, recipe.student_steps), loss, self.student_optimizer())
        except RunError:
            raise RunError("the server's student diverged. Lower method.student_lr, in a new run folder") from None
        for module in self.learners:
            module.requires_grad_(False).eval()


def adversarial_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """L_div = −mean ω·KL(softmax teacher ‖ softmax student), with ω = 1 where the two predict the same class."""
    gaps = functional.kl_div(student.log_softmax(1), teacher.log_softmax(1), reduction="none", log_target=True)
    return -(gaps.sum(1) * (student.argmax(1) == teacher.argmax(1))).mean()


def augmented(images: Tensor, rng: np.random.Generator) -> Tensor:
    """`crop_and_flip` applied to the pixels' numbers, because its own gradient takes 81 times the images' memory."""
    count, channels, height, width = images.shape
    numbers = torch.arange(1, height * width + 1, device=images.device).view(1, 1, height, width)
    sources = crop_and_flip(numbers.expand(count, -1, -1, -1), rng).flatten(2).expand(-1, channels, -1)
    return functional.pad(images.flatten(2), (1, 0)).gather(2, sources).view(images.shape)


def reinitialised(module: M) -> M:
    """A frozen copy with new random weights, except for those that the model never trains."""
    fresh = copy.deepcopy(module)
    for layer in fresh.modules():
        if callable(reset := getattr(layer, "reset_parameters", None)):
            reset()
    for name, original in frozen_parameters(module).items():
        fresh.get_parameter(name).detach().copy_(original.detach())
    return fresh.requires_grad_(False).eval()


def require_finite(loss: Tensor) -> None:
    if not loss.isfinite():
        raise RunError("the generator's loss is not finite. Lower method.generator_lr, in a new run folder")
