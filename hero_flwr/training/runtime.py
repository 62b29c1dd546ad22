"""The process-wide state that results depend on: generators, threads and kernels."""

import os
import random
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch

from hero_flwr.config import EngineSettings

_fast = ContextVar("fast", default=False)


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
            yield
        finally:
            _fast.reset(before)
            torch.set_num_threads(threads)
            np.random.set_state(numpy_state)
            random.setstate(python_state)
