"""TARGET's synthesis, in which a meta-learned generator adapts quickly to each batch (Fang et al., 2022).

This file says how the images are made. The loss that they minimise, the student and the pool are in
`methods/families/synthesis.py`.
"""

import copy
import math
from typing import Any

import torch
from torch import Tensor

from hero_flwr.methods.families.conv_generators import pixel_generator
from hero_flwr.methods.families.synthesis import BETAS, Synthesis
from hero_flwr.training.optimizers import SGD

STUDENT_HORIZON, STUDENT_FLOOR = 200, 2e-4
"""The student's rate falls along a cosine to this floor in so many rounds, however many there are."""


class MetaSynthesis(Synthesis):
    """A round fits new noise and a copy of the generator. The generator itself then takes one step.

    That step follows the sum of the copy's gradients, or with `reptile` the way that the copy has gone.
    """

    def __init__(self, *common: Any, noise_lr: float, reptile: bool) -> None:
        super().__init__(*common)
        recipe, self.noise_lr, self.reptile = self.recipe, noise_lr, reptile
        self.generator = pixel_generator(recipe.noise_dim, recipe.shape, recipe.generator_width).to(self.device)
        self._meta = torch.optim.Adam(self.generator.parameters(), recipe.generator_lr * recipe.synthesis_steps, BETAS)
        self._sgd = SGD(self.student.parameters(), recipe.student_lr, momentum=0.9, weight_decay=1e-4)

    def begin_round(self) -> tuple[Tensor, torch.optim.Optimizer]:
        size, classes = self.recipe.synthesis_batch, self.known.index
        self.adapted = copy.deepcopy(self.generator)
        self.noise = torch.randn(size, self.recipe.noise_dim, device=self.device, requires_grad=True)
        for parameter in self.generator.parameters():
            parameter.grad = torch.zeros_like(parameter)
        groups: list[dict[str, Any]] = [
            {"params": self.adapted.parameters()},
            {"params": [self.noise], "lr": self.noise_lr},
        ]
        labels = classes[torch.randint(len(classes), (size,), device=self.device)]
        return labels, torch.optim.Adam(groups, self.recipe.generator_lr, BETAS)

    def generate(self, labels: Tensor) -> Tensor:
        return self.adapted(self.noise)

    def before_step(self) -> None:
        for base, adapted in self._pairs():
            base.grad += adapted.grad

    def end_round(self) -> None:
        for base, adapted in self._pairs() if self.reptile else ():
            base.grad = (base - adapted).detach()
        self._meta.step()

    def student_optimizer(self) -> SGD:
        progress = min(1, (self.round_number - self.recipe.student_from) / STUDENT_HORIZON)
        share = (1 + math.cos(math.pi * progress)) / 2
        self._sgd.options["lr"] = share * self.recipe.student_lr + (1 - share) * STUDENT_FLOOR
        return self._sgd

    def _pairs(self) -> list[tuple[Any, Any]]:
        return list(zip(self.generator.parameters(), self.adapted.parameters(), strict=True))
