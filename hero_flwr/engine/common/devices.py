"""The GPUs that this process can train on, and what to say when it has some that it cannot."""

import os
import sys
import warnings

import torch

from hero_flwr.config import EngineSettings
from hero_flwr.errors import HeroWarning, InputError


def usable_gpus(settings: EngineSettings) -> int:
    """torch also counts the GPUs whose driver it cannot work with."""
    return torch.cuda.device_count() if settings.allows_gpu and torch.cuda.is_available() else 0


def require_device(settings: EngineSettings) -> None:
    """Where clients train. The CPU stands in for a GPU only if none was asked for or reserved."""
    if not settings.allows_gpu or torch.cuda.is_available():
        return
    if count := torch.cuda.device_count():
        cause = (
            f"torch {torch.__version__} cannot use this machine's GPU{'s' * (count > 1)}. Most often the NVIDIA driver "
            f"is too old for CUDA {torch.version.cuda}. Update it, install a torch built for the CUDA version that "
            "nvidia-smi shows, or set engine.device=cpu."
        )
        if settings.device == "cuda" or _holds_gpu():
            raise InputError(cause).shareable()
        warnings.warn(f"Training on the CPU, because {cause}", HeroWarning, stacklevel=1)
    elif settings.device == "cuda":
        cause = (
            "torch sees no GPU here. Check nvidia-smi and CUDA_VISIBLE_DEVICES"
            if torch.backends.cuda.is_built()
            else f"torch {torch.__version__} was built without CUDA. Install a CUDA build"
        )
        raise InputError(f"engine.device=cuda, but {cause}, or set engine.device=cpu.").shareable()


def dealt_gpu(settings: EngineSettings, number: int) -> dict[str, str]:
    """The variables with which the child process of that number sees one GPU: the next of this process's, in turn."""
    if not (count := usable_gpus(settings)):
        return {}
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return {"CUDA_VISIBLE_DEVICES": visible.split(",")[number % count].strip() if visible else str(number % count)}


def _holds_gpu() -> bool:
    ray = sys.modules.get("ray")
    return bool(ray and ray.is_initialized() and ray.get_gpu_ids())
