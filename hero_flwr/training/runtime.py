"""The process-wide state that results depend on: generators, threads and kernels."""

import os
import random
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np
import torch

from hero_flwr.config import EngineSettings


@dataclass(frozen=True)
class Tuning:
    """Those of a run's settings for speed that apply on this process's device."""

    tf32: bool = False
    bf16: bool = False
    gpu_fast: bool = False
    cuda_graphs: bool = False

    @classmethod
    def of(cls, settings: EngineSettings, on_gpu: bool) -> "Tuning":
        bf16 = settings.precision == "bf16"
        if not on_gpu:
            return cls(bf16=bf16)
        return cls(settings.precision == "tf32", bf16, settings.gpu_fast, settings.cuda_graphs)


_UNTUNED = Tuning()
_fast = ContextVar("fast", default=False)
_tuning = ContextVar("tuning", default=_UNTUNED)


def tuning() -> Tuning:
    """Of the run whose hook or message this thread is in."""
    return _tuning.get()


@contextmanager
def tuned(chosen: Tuning) -> Iterator[None]:
    products = torch.backends.cuda.matmul
    before, precision = _tuning.set(chosen), products.fp32_precision
    if chosen.tf32:
        products.fp32_precision = "tf32"
    try:
        yield
    finally:
        _tuning.reset(before)
        if chosen.tf32:
            products.fp32_precision = precision


def is_fast() -> bool:
    """Whether this thread is in a hook or message of a run with `engine.fast`."""
    return _fast.get()


def choose_device(settings: EngineSettings) -> torch.device:
    """CUDA if this process may see a GPU, which on Ray means that it was given one."""
    return torch.device("cuda" if settings.allows_gpu and torch.cuda.is_available() else "cpu")


@contextmanager
def reproducible(seed: int, settings: EngineSettings) -> Iterator[None]:
    """Seed the global generators of torch, NumPy and Python, fix the threads, and put all back afterwards.

    So a method may call `torch.randn` freely, and an in-process client cannot disturb its server.
    """
    on_gpu = choose_device(settings).type == "cuda"
    if on_gpu and settings.deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
        torch.backends.cudnn.benchmark = False
    threads, numpy_state, python_state = torch.get_num_threads(), np.random.get_state(), random.getstate()
    with torch.random.fork_rng(devices=[torch.cuda.current_device()] if on_gpu else []):
        torch.set_num_threads(settings.threads)
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed(seed)
        np.random.seed(seed % 2**32)
        random.seed(seed)
        before = _fast.set(settings.fast)
        try:
            with tuned(Tuning.of(settings, on_gpu)):
                yield
        finally:
            _fast.reset(before)
            torch.set_num_threads(threads)
            np.random.set_state(numpy_state)
            random.setstate(python_state)
