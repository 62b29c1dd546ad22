"""Values that are not finite: noticing them cheaply, and finding where they arose.

A rate that is too high and a division by zero in a loss both end in NaN, and have different cures. Training only
checks its outcome. When that is bad, the engine repeats the message under `tracing`, which checks every step.
"""

import math
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from hero_flwr.errors import RunError
from hero_flwr.user_code.finding import is_local

MAX_PARAMETER = 1e8
GROWTH = 100
"""Parameters that have grown by this factor within one message are diverging, whichever operation overflows."""
_LIBRARY = str(Path(__file__).parents[1])
_tracing = ContextVar("tracing", default=False)
Frame = tuple[str, int, str]
"""A file, a line and a function."""


class Diverged(RunError):
    """Training has left a value that is not finite, or a huge one."""


@contextmanager
def tracing() -> Iterator[None]:
    before = _tracing.set(True)
    try:
        yield
    finally:
        _tracing.reset(before)


def require_sane(modules: Sequence[nn.Module], loss: Tensor) -> None:
    """A diverged ReLU network can stay finite, at chance level, so huge parameters count as well."""
    limits: list[tuple[str, Tensor, float]] = [
        (*item, MAX_PARAMETER) for module in modules for item in module.named_parameters()
    ]
    limits += [(*item, math.inf) for module in modules for item in module.named_buffers() if "running_" in item[0]]
    for name, tensor, limit in [*limits, ("loss", loss, math.inf)]:
        if not (largest := _largest([tensor])) < limit:
            state = f"has grown to {largest:.1e}" if math.isfinite(largest) else "is not finite"
            raise Diverged(
                f"training diverged: the tensor {name} {state}. Lower train.lr, and start again with --fresh"
            )


def where_not_finite(compute: Callable[[], Tensor]) -> str:
    """The operation in `compute` that first gives NaN or infinity, as the end of a sentence."""
    with _Origins() as origins:
        value = compute()
    return origins.of(value)


class Tracer:
    """Takes the gradients of one training loop's steps, and raises at the first that a bug makes non-finite."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self._parameters, self._steps = parameters, 0
        self._limit = GROWTH * max(1.0, _largest(parameters))

    @classmethod
    def if_tracing(cls, parameters: Sequence[Tensor]) -> "Tracer | None":
        return cls(parameters) if _tracing.get() else None

    def backward(self, loss: Callable[[], Tensor], before_step: Callable[[], None]) -> Tensor:
        self._steps += 1
        generator = torch.get_rng_state()
        value = loss()
        if not value.isfinite().all():
            torch.set_rng_state(generator)  # for the same dropout
            self._blame("the loss", lambda: where_not_finite(loss))
        value.backward()
        if not self._has_finite_gradients():
            torch.set_rng_state(generator)
            self._blame("the loss's gradient", lambda: _in_backward(loss))
        with _Origins() as origins:
            before_step()
        if not self._has_finite_gradients():
            self._blame("the gradient after `before_step`", lambda: origins.of(torch.tensor(math.nan)))
        return value

    def _has_finite_gradients(self) -> bool:
        return math.isfinite(_largest(p.grad for p in self._parameters if p.grad is not None))

    def _blame(self, what: str, locate: Callable[[], str]) -> None:
        """Returns if the parameters have blown up, which `require_sane` then reports."""
        if _largest(self._parameters) < self._limit:
            raise RunError(
                f"{what} is not finite in step {self._steps}, though the parameters are of ordinary size{locate()}. "
                "Look there for a division by zero, the log or root of 0 or less, an overflow, or a mean of nothing"
            )


def _largest(tensors: Iterable[Tensor]) -> float:
    """The largest magnitude, or NaN if there is one."""
    dense = (t.detach().to_dense() for t in tensors if t.is_floating_point() and t.numel())
    sizes = [float(torch.stack(tensor.aminmax()).abs().max()) for tensor in dense]
    return math.nan if any(map(math.isnan, sizes)) else max(sizes, default=0.0)


class _Origins(TorchFunctionMode):
    """Notes the first operation that gives NaN, and the first that gives infinity, which may be a harmless mask."""

    def __init__(self) -> None:
        super().__init__()
        self._first: dict[str, str] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs or {})), getattr(func, "__name__", "").strip("_")
        if isinstance(result, Tensor) and "empty" not in name and not math.isfinite(largest := _largest([result])):
            kind = "NaN" if math.isnan(largest) else "Infinity"
            if kind not in self._first:
                frames = [(frame.filename, frame.lineno or 0, frame.name) for frame in traceback.extract_stack()]
                self._first[kind] = f". {kind} first comes out of `{name}`{_place(frames)}"
        return result

    def of(self, value: Tensor) -> str:
        return self._first.get("NaN" if value.isnan().any() else "Infinity", self._first.get("Infinity", ""))


def _in_backward(loss: Callable[[], Tensor]) -> str:
    """Autograd's anomaly mode records where each node was made, and a hook sees which spoils the gradient first."""
    found: list[str] = []

    def watch(node: Any) -> None:
        def hook(results: Sequence[Tensor | None], _: object) -> None:
            if not found and not math.isfinite(_largest(result for result in results if result is not None)):
                text = "".join(node.metadata.get("traceback_", ()))
                frames = [(f, int(n), w) for f, n, w in re.findall(r'File "(.*)", line (\d+), in (.*)', text)]
                found.append(f". It arises in `{node.name()}`{_place(frames)}")

        node.register_hook(hook)

    with suppress(RuntimeError), torch.autograd.set_detect_anomaly(True, check_nan=False):
        value, seen = loss(), set()
        pending: list[Any] = [value.grad_fn]
        while pending:
            if (node := pending.pop()) is not None and node not in seen:
                seen.add(node)
                watch(node)
                pending += [earlier for earlier, _ in node.next_functions]
        value.backward()
    return "".join(found)


def _place(frames: Sequence[Frame]) -> str:
    """Of the frames below this module's, the user's innermost, or else the library's."""
    entry = max(n for n, (file, _, name) in enumerate(frames) if file == __file__ and name != "__torch_function__")
    below = [frame for frame in frames[entry + 1 :] if frame[0] != __file__]
    own = [frame for frame in below if is_local(Path(frame[0]))] or [f for f in below if f[0].startswith(_LIBRARY)]
    return ", at {}, line {}, in {}".format(*own[-1]) if own else ""
