"""The one local training loop."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import torch
from torch import Tensor, nn

from hero_flwr.training import runtime
from hero_flwr.training.cuda_graphs import Step, graphed, is_capturable
from hero_flwr.training.data import Batch
from hero_flwr.training.divergence import MAX_PARAMETER as MAX_PARAMETER
from hero_flwr.training.divergence import Tracer, require_sane
from hero_flwr.training.extractors import tuned_extractors
from hero_flwr.training.optimizers import Optimizer


def descend(
    modules: Sequence[nn.Module],
    batches: Iterable[Batch],
    loss: Callable[[Batch], Tensor],
    optimizer: Optimizer,
    before_step: Callable[[], None] = lambda: None,
    capturable: bool = False,
) -> float:
    """Take a step on each batch and return the mean loss. `before_step` may change the gradients.

    `capturable` promises that `loss` and `before_step` run the same operations on every batch of a shape, and do
    nothing else. Under `engine.cuda_graphs`, they are then called only for the first two of those batches.
    """
    parameters = [parameter for module in modules for parameter in module.parameters()]
    norms = [layer for module in modules for layer in batch_norms(module.train()) if layer.training]
    total, steps, alone = torch.zeros(()), 0, False
    tracer = Tracer.if_tracing(parameters)

    def plain_step(batch: Batch) -> Tensor:
        for parameter in parameters:
            parameter.grad = None
        if tracer:
            value = tracer.backward(partial(loss, batch), before_step)
        else:
            value = loss(batch)
            value.backward()
            before_step()
        optimizer.step()
        return value.detach()

    stepping: AbstractContextManager[Step] = nullcontext(plain_step)
    if capturable and runtime.tuning().cuda_graphs and parameters and not tracer and is_capturable(modules, optimizer):
        stepping = graphed(plain_step, parameters)
    with tuned_extractors(modules), stepping as step:
        for batch in batches:
            if alone != (len(batch.y) == 1):  # one sample has no variance, so it uses the running statistics
                alone = not alone
                for layer in norms:
                    layer.train(not alone)
            total, steps = total + step(batch), steps + 1
    for layer in norms:
        layer.train()
    require_sane(modules, total)
    return float(total) / max(1, steps)


def batch_norms(module: nn.Module) -> list[nn.Module]:
    return [layer for layer in module.modules() if isinstance(layer, nn.modules.batchnorm._BatchNorm)]


def clip_each(modules: Iterable[nn.Module], limit: float) -> None:
    """Clip the gradient norm of each module by itself."""
    for module in modules:
        nn.utils.clip_grad_norm_(module.parameters(), limit, foreach=True)
