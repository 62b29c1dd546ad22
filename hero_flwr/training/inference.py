"""A network's outputs for a whole shard, in batches that suit the device's memory."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from hero_flwr.training import runtime
from hero_flwr.training.data import Batch, Shard

MEMORY_SHARE = 16
"""A batch may take this part of a GPU. Several workers share it, and each also holds models."""
LIVE_MAPS = 8
"""A forward pass without gradients is assumed to hold this many tensors of the size of its largest."""
MOST_SAMPLES = 4096


def outputs(network: Callable[[Tensor], Tensor], shard: Shard) -> Iterator[tuple[Batch, Tensor]]:
    """Every sample once and in order. Call it without gradients.

    With `engine.gpu_fast`, the first batch shows what a sample needs, and the others grow to fit. Their size depends
    on the kind of GPU and not on its free memory, so other jobs cannot change a result.
    """
    batches = shard.in_order()
    if runtime.tuning().gpu_fast and isinstance(shard.x, Tensor) and len(shard):
        first, sizes = next(batches), [1]

        def note(_: nn.Module, __: Any, output: Any) -> None:
            parts = output if isinstance(output, tuple) else [output]
            sizes.extend(part.nbytes for part in parts if isinstance(part, Tensor) and not part.is_nested)

        with nn.modules.module.register_module_forward_hook(note):
            result = network(first.x)
        yield first, result
        done, largest = len(first.y), max(*sizes, first.x.nbytes)
        fitting = done * total_memory(shard.y.device) // (MEMORY_SHARE * LIVE_MAPS * largest)
        rest = torch.arange(done, len(shard), device=shard.y.device)
        batches = map(shard.batch, rest.split(min(MOST_SAMPLES, max(done, fitting))) if len(rest) else ())
    for batch in batches:
        yield batch, network(batch.x)


def total_memory(device: torch.device) -> int:
    return torch.cuda.get_device_properties(device).total_memory
