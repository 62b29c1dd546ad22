"""Training steps as CUDA graphs. A step is recorded once, and then launched as a whole, without its Python code."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn

from hero_flwr.errors import RunError
from hero_flwr.models.frozen import Pretrained
from hero_flwr.training.data import Batch
from hero_flwr.training.extractors import has_known_layers
from hero_flwr.training.optimizers import SGD, Optimizer

Step = Callable[[Batch], Tensor]
_latest: dict[torch.device, Any] = {}
"""A device's last graph. It keeps alive the pool of memory that the next one takes over."""


def is_capturable(modules: Sequence[nn.Module], optimizer: Optimizer) -> bool:
    """Adam counts its steps on the host, and so does a BatchNorm without momentum. Text models read lengths there."""
    return (
        isinstance(optimizer, SGD)
        and all(map(has_known_layers, modules))
        and not any(
            isinstance(layer, nn.Embedding | nn.RNNBase | Pretrained) or getattr(layer, "momentum", 0) is None
            for module in modules
            for layer in module.modules()
        )
    )


@contextmanager
def graphed(step: Step, parameters: Sequence[Tensor]) -> Iterator[Step]:
    """`step`, which runs as written on the first batch of a shape, and as a graph on the others.

    The first batch creates what must outlast a step, such as momentum. Use each loss before taking the next step,
    since the graphs share their memory.
    """
    device = parameters[0].device
    seen: set[torch.Size] = set()
    graphs: dict[torch.Size, tuple[Batch, Callable[[], None], Tensor]] = {}

    def run(batch: Batch) -> Tensor:
        if not isinstance(batch.x, Tensor):
            return step(batch)
        if (shape := batch.x.shape) not in seen:
            seen.add(shape)
            return step(batch)
        if shape not in graphs:
            held = Batch(torch.empty_like(batch.x), torch.empty_like(batch.y), torch.empty_like(batch.index))
            graphs[shape] = (held, *_captured(partial(step, _filled(held, batch)), device))
        held, replay, loss = graphs[shape]
        _filled(held, batch)
        replay()
        return loss

    with side_stream(device):
        yield run
    for parameter in parameters:
        parameter.grad = None  # another graph may have written over it


def _filled(held: Batch, batch: Batch) -> Batch:
    for name in ("x", "y", "index"):
        getattr(held, name).copy_(getattr(batch, name))
    return held


def _captured(step: Callable[[], Tensor], device: torch.device) -> tuple[Callable[[], None], Tensor]:
    try:
        return capture(step, device)
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise RunError(
            f"a training step cannot be captured as a CUDA graph ({str(error).partition(chr(10))[0][:200]}). "
            "Set engine.cuda_graphs=false, and start again with --fresh"
        ) from error


def capture(step: Callable[[], Tensor], device: torch.device) -> tuple[Callable[[], None], Tensor]:
    """Record the step's kernels, and run none. Returns what runs them, and the tensor that then holds the result.

    `torch.cuda.graph` would wait for the device and empty the allocator's cache, in every message.
    """
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(pool=_latest[device].pool() if device in _latest else None, capture_error_mode="thread_local")
    try:
        result = step()
    except BaseException:
        with suppress(RuntimeError):  # it would hide the cause
            graph.capture_end()
        raise
    graph.capture_end()
    _latest[device] = graph
    return graph.replay, result


@contextmanager
def side_stream(device: torch.device) -> Iterator[None]:
    """The default stream cannot be captured. Steps that run as written use this one too, which warms it up."""
    main, side = torch.cuda.current_stream(device), _stream(device)
    side.wait_stream(main)
    try:
        with torch.cuda.stream(side):
            yield
    finally:
        with suppress(RuntimeError):  # after a fault of the GPU, which is already on its way up
            main.wait_stream(side)


@cache
def _stream(device: torch.device) -> Any:
    """Always the same one, because the allocator caches memory by stream."""
    return torch.cuda.Stream(device)


def release_memory() -> None:
    """Give back all that finished work has cached on the GPU, which other processes may share."""
    _latest.clear()
    torch.cuda.empty_cache()
