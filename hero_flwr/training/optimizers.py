"""Local optimizers and learning-rate schedules."""

import math
from collections.abc import Callable, Container, Iterable
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.optim.sgd import sgd

from hero_flwr.config import TrainSettings
from hero_flwr.models.outputs import HALVES
from hero_flwr.training import runtime

DEFAULT_BETAS = (0.9, 0.999)
"""Adam's usual decay rates."""


class Optimizer(Protocol):
    def step(self) -> Any: ...


class CombinedOptimizer:
    """Optimizers that step as one."""

    def __init__(self, *optimizers: Optimizer) -> None:
        self.optimizers = optimizers

    def step(self) -> None:
        for optimizer in self.optimizers:
            optimizer.step()


class SGD:
    """torch's own SGD step, without `torch.optim.SGD`.

    Constructing that class imports the compiler, which would cost a deployed site two seconds a message.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        momentum: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        self.parameters = list(parameters)
        self.velocities: list[Tensor | None] = [None] * len(self.parameters)
        self.options: dict[str, Any] = {
            "lr": lr,
            "momentum": momentum,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
        }

    def step(self) -> None:
        if self.options["momentum"] or self.options["weight_decay"] or runtime.tuning().gpu_fast:
            return self._full_step()
        live: list[Any] = [parameter for parameter in self.parameters if parameter.grad is not None]
        if live:  # the one operator that `sgd` would call, which costs a small model less than the way there
            with torch.no_grad():
                torch._foreach_add_(live, [parameter.grad for parameter in live], alpha=-self.options["lr"])

    @torch.no_grad()
    def _full_step(self) -> None:
        live = [(i, p, p.grad) for i, p in enumerate(self.parameters) if p.grad is not None]
        velocities = [self.velocities[i] for i, _, _ in live]
        parameters, gradients = [p for _, p, _ in live], [gradient for _, _, gradient in live]
        fused = _fuses([*parameters, *gradients]) and len({velocity is None for velocity in velocities}) == 1
        sgd(
            parameters,
            gradients,
            velocities,
            foreach=not fused,
            fused=fused,
            dampening=0,
            maximize=False,
            **self.options,
        )
        for (i, _, _), velocity in zip(live, velocities, strict=True):
            self.velocities[i] = velocity


class InFloat32:
    """Steps float32 copies of the parameters that `is_narrow` picks, and the others as they are."""

    def __init__(
        self, parameters: list[Tensor], is_narrow: Callable[[Tensor], bool], make: Callable[[list[Tensor]], Optimizer]
    ) -> None:
        stepped = [parameter.detach().float() if is_narrow(parameter) else parameter for parameter in parameters]
        self.pairs = [pair for pair in zip(parameters, stepped, strict=True) if pair[0] is not pair[1]]
        self.optimizer = make(stepped)

    @torch.no_grad()
    def step(self) -> None:
        for parameter, wide in self.pairs:
            wide.copy_(torch.where(wide.to(parameter.dtype) == parameter, wide, parameter))  # a method may have set it
            wide.grad = None if parameter.grad is None else parameter.grad.float()
        self.optimizer.step()
        for parameter, wide in self.pairs:
            parameter.copy_(wide)


def _fuses(tensors: list[Tensor]) -> bool:
    """Whether a step takes torch's single kernel, which needs tensors of one kind."""
    return runtime.tuning().gpu_fast and all(
        isinstance(t, Tensor) and t.dtype == torch.float32 and not t.is_sparse and t.is_contiguous() for t in tensors
    )


def make_optimizer(
    parameters: Iterable[Tensor], settings: TrainSettings, lr: float, betas: tuple[float, float] = DEFAULT_BETAS
) -> Optimizer:
    """The optimizer that `settings` name. It steps half-precision parameters in float32 where they need it."""
    stepped, decay = list(parameters), settings.weight_decay
    if settings.optimizer == "sgd":
        return _widened(stepped, {torch.bfloat16}, partial(SGD, lr=lr, momentum=settings.momentum, weight_decay=decay))
    kind = torch.optim.Adam if settings.optimizer == "adam" else torch.optim.AdamW
    make = partial(kind, lr=lr, betas=betas, weight_decay=decay, fused=_fuses(stepped) or None)
    return _widened(stepped, HALVES, make)


def adam(parameters: Iterable[Tensor], lr: float, betas: tuple[float, float] = DEFAULT_BETAS) -> Optimizer:
    """Plain Adam, for the parameters of a user's model, which may be of any precision."""
    return _widened(list(parameters), HALVES, partial(torch.optim.Adam, lr=lr, betas=betas))


def _widened(
    parameters: list[Tensor], narrow: Container[torch.dtype], make: Callable[[list[Tensor]], Optimizer]
) -> Optimizer:
    """In bfloat16, a step below 1/256 of a weight would be lost. In float16, Adam's ε and squared gradients would."""

    def is_narrow(parameter: Tensor) -> bool:
        return isinstance(parameter, Tensor) and parameter.requires_grad and parameter.dtype in narrow

    return InFloat32(parameters, is_narrow, make) if any(map(is_narrow, parameters)) else make(parameters)


def learning_rate(settings: TrainSettings, progress: float) -> float:
    """The rate after the share `progress` of a stage's rounds."""
    if settings.schedule == "cosine":
        return settings.lr * (1 + math.cos(math.pi * progress)) / 2
    if settings.schedule == "step":
        return settings.lr / 5 ** sum(progress >= mark for mark in (0.5, 0.75, 0.9))
    return settings.lr
