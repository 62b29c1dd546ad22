"""FedL2P's gradients of the validation loss for the rates η of fine-tuning and for BatchNorm's mixtures β.

L_V is the loss on held-back samples, and L_T is the loss on a training batch. The implicit form approximates the
inverse Hessian of L_T by a short Neumann series. Only the last step of fine-tuning, w = w′ − η·g, counts as depending
on the rates, and its gradient g is a constant.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

NEUMANN_TERMS = 3
NEUMANN_RATE = 0.1


class TensorRates:
    """Plain SGD with a rate for each tensor."""

    def __init__(self, parameters: Sequence[Tensor], rates: Tensor) -> None:
        self.pairs = list(zip(parameters, rates.tolist(), strict=True))

    @torch.no_grad()
    def step(self) -> None:
        for parameter, rate in self.pairs:
            if parameter.grad is not None:
                parameter.sub_(parameter.grad, alpha=rate)


def direct_gradients(validation: Tensor, parameters: Sequence[Tensor], betas: Tensor) -> tuple[Tensor, Tensor]:
    """∂L_V/∂β and ∂L_V/∂η. Each parameter's `grad` must still be the last step's."""
    by_beta, *by_weight = _gradients(validation, [betas, *parameters])
    return by_beta, _through_last_step(by_weight, parameters)


def implicit_gradients(
    validation: Tensor, training: Tensor, parameters: Sequence[Tensor], betas: Tensor
) -> tuple[Tensor, Tensor]:
    """∂L_V/∂β − ∂(p·∇L_T)/∂β and −∂(p·∇L_T)/∂η, with the constant p = Σ_{i≤3} (I − 0.1·H)^i·∇L_V.

    H is the Hessian of L_T. Each parameter's `grad` must still be the last step's.
    """
    by_beta, *term = _gradients(validation, [betas, *parameters])
    slope = torch.autograd.grad(training, parameters, create_graph=True, materialize_grads=True)
    series = term
    for _ in range(NEUMANN_TERMS):
        curved = _gradients(_dot(term, slope), parameters)
        term = [part - NEUMANN_RATE * bend for part, bend in zip(term, curved, strict=True)]
        series = [total + part for total, part in zip(series, term, strict=True)]
    indirect, *by_weight = _gradients(-_dot(series, slope), [betas, *parameters])
    return by_beta + indirect, _through_last_step(by_weight, parameters)


def _gradients(value: Tensor, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Constants, and zero for an input that has no part in `value`."""
    return list(torch.autograd.grad(value, inputs, retain_graph=True, materialize_grads=True))


def _dot(first: Sequence[Tensor], second: Sequence[Tensor]) -> Tensor:
    return torch.stack([(a * b).sum() for a, b in zip(first, second, strict=True)]).sum()


def _through_last_step(by_weight: Sequence[Tensor], parameters: Sequence[Tensor]) -> Tensor:
    """The chain rule with ∂w/∂η = −g, tensor by tensor."""
    steps = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    return torch.stack([-(slope * step).sum() for slope, step in zip(by_weight, steps, strict=True)])
