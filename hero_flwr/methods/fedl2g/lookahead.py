"""FedL2G's gradient for the guiding vectors V, taken through one trial step of SGD on the model's parameters θ.

The step uses a batch of the study set, whose loss depends on V. The loss after it is measured on the held-out quiz set.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from hero_flwr.training.differentiation import twice_differentiable


def lookahead_gradient(
    model: nn.Module,
    targets: Tensor,
    study_loss: Callable[[Tensor], Tensor],
    lr: float,
    quiz: Tensor,
    quiz_loss: Callable[[Tensor], Tensor],
) -> Tensor:
    """∇_V quiz_loss(model_θ'(quiz)) at V = `targets`, where θ' = θ − lr·∇_θ study_loss(V).

    Both passes run in training mode, and the model's parameters and buffers end as they began.
    """
    targets = targets.detach().requires_grad_()
    parameters = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    with _restoring_buffers(model.train()), twice_differentiable():
        gradients = torch.autograd.grad(
            study_loss(targets), list(parameters.values()), create_graph=True, materialize_grads=True
        )
        stepped = {
            name: parameter.detach() - lr * gradient
            for (name, parameter), gradient in zip(parameters.items(), gradients, strict=True)
        }
        loss = quiz_loss(torch.func.functional_call(model, stepped, (quiz,)))
        return torch.autograd.grad(loss, targets, materialize_grads=True)[0]


@contextmanager
def _restoring_buffers(model: nn.Module) -> Iterator[None]:
    saved = [buffer.clone() for buffer in model.buffers()]
    try:
        yield
    finally:
        for buffer, old in zip(model.buffers(), saved, strict=True):
            buffer.copy_(old)
