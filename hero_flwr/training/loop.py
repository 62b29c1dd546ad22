"""The one local training loop."""

import math
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, nn

from hero_flwr.errors import RunError
from hero_flwr.training.data import Batch
from hero_flwr.training.optimizers import Optimizer

MAX_PARAMETER = 1e8


def descend(
    modules: Sequence[nn.Module],
    batches: Iterable[Batch],
    loss: Callable[[Batch], Tensor],
    optimizer: Optimizer,
    before_step: Callable[[], None] = lambda: None,
) -> float:
    """Take a step on each batch and return the mean loss. `before_step` may change the gradients."""
    parameters = [parameter for module in modules for parameter in module.parameters()]
    norms = [layer for module in modules for layer in batch_norms(module.train()) if layer.training]
    total, steps, alone = torch.zeros(()), 0, False
    for batch in batches:
        if alone != (len(batch.y) == 1):  # one sample has no variance, so it uses the running statistics
            alone = not alone
            for layer in norms:
                layer.train(not alone)
        for parameter in parameters:
            parameter.grad = None
        value = loss(batch)
        value.backward()
        before_step()
        optimizer.step()
        total, steps = total + value.detach(), steps + 1
    for layer in norms:
        layer.train()
    _require_sane(modules, total)
    return float(total) / max(1, steps)


def batch_norms(module: nn.Module) -> list[nn.Module]:
    return [layer for layer in module.modules() if isinstance(layer, nn.modules.batchnorm._BatchNorm)]


def clip_each(modules: Iterable[nn.Module], limit: float) -> None:
    """Clip the gradient norm of each module by itself."""
    for module in modules:
        nn.utils.clip_grad_norm_(module.parameters(), limit, foreach=True)


def _require_sane(modules: Sequence[nn.Module], loss: Tensor) -> None:
    """A diverged ReLU network can stay finite, at chance level, so huge parameters count as well."""
    limits: list[tuple[str, Tensor, float]] = [
        (*item, MAX_PARAMETER) for module in modules for item in module.named_parameters()
    ]
    limits += [(*item, math.inf) for module in modules for item in module.named_buffers() if "running_" in item[0]]
    for name, tensor, limit in [*limits, ("loss", loss, math.inf)]:
        if tensor.is_floating_point() and tensor.numel():
            largest = float(torch.stack(tensor.detach().aminmax()).abs().max())
            if not largest < limit:
                state = f"has grown to {largest:.1e}" if math.isfinite(largest) else "is not finite"
                raise RunError(f"training diverged: the tensor {name} {state}. Lower train.lr, in a new run folder")
