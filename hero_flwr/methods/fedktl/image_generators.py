"""The frozen pretrained image generator of FedKTL's server: what it must offer, and how it is loaded and run.

`method.generator` names a model in the diffusers format, which `diffusers_generators.py` loads, or a user's own
factory. Rendered images are checked, and fitted to the shape of the clients' inputs.
"""

from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hero_flwr import lookup
from hero_flwr.errors import InputError
from hero_flwr.methods.fedktl import diffusers_generators
from hero_flwr.methods.fedktl.diffusers_generators import Denoising


class ImageGenerator(Protocol):
    """What a user's `factory(device)` returns."""

    @property
    def latent_dim(self) -> int:
        """H, the length of a latent vector."""

    def sample_latents(self, count: int, rng: np.random.Generator) -> Tensor | np.ndarray:
        """[count, H] vectors from the distribution that `decode` expects."""

    def decode(self, latents: Tensor) -> Tensor:
        """[count, 1 or 3, height, width] images in [0, 1]. The same latent always gives the same image."""


def load_generator(name: str, revision: str | None, denoising: Denoising, device: torch.device) -> ImageGenerator:
    """The generator that a folder, a hub id or `file.py:factory` names."""
    try:
        if Path(name).is_dir() or not lookup.is_reference(name):
            return diffusers_generators.load(name, revision, denoising, device)
        return _from_factory(name, device)
    except InputError as error:
        raise InputError(f"method.generator={name} cannot be used. {error}") from None


def _from_factory(name: str, device: torch.device) -> ImageGenerator:
    factory = lookup.load(name)
    try:
        made: Any = factory(device)
    except Exception as error:  # the user's own code
        raise InputError(f"Calling it with a device gave {type(error).__name__}: {error}. Correct it.") from None
    width = getattr(made, "latent_dim", None)
    methods = all(callable(getattr(made, member, None)) for member in ("sample_latents", "decode"))
    if not methods or not isinstance(width, Integral) or int(width) < 1:
        raise InputError("Return an object with a positive latent_dim, sample_latents(count, rng) and decode(latents).")
    if isinstance(made, nn.Module):
        made.to(device).eval().requires_grad_(False)
    return made


@torch.no_grad()
def sample_latents(generator: ImageGenerator, count: int, rng: np.random.Generator, device: torch.device) -> Tensor:
    latents = torch.as_tensor(generator.sample_latents(count, rng)).detach().to(device, torch.float32)
    if latents.shape != (count, generator.latent_dim) or not latents.isfinite().all():
        raise InputError(
            f"The generator's sample_latents gave {list(latents.shape)}. "
            f"It must give finite values of shape {[count, generator.latent_dim]}."
        )
    return latents


@torch.no_grad()
def render(generator: ImageGenerator, latents: Tensor, shape: Sequence[int], batch_size: int) -> Tensor:
    """One image for each latent, in [0, 1] and of the clients' `shape`."""
    return torch.cat([fit_images(_decode(generator, part), shape) for part in latents.split(batch_size)])


def _decode(generator: ImageGenerator, latents: Tensor) -> Tensor:
    images = torch.as_tensor(generator.decode(latents.clone())).to(latents)
    if images.ndim != 4 or len(images) != len(latents) or images.shape[1] not in (1, 3):
        raise InputError(
            f"The generator's decode gave {list(images.shape)}. It must give [{len(latents)}, 1 or 3, height, width]."
        )
    if not ((images >= 0) & (images <= 1)).all():
        raise InputError("The generator's decode gave NaN or values outside [0, 1]. Scale and clamp its images.")
    return images


def fit_images(images: Tensor, shape: Sequence[int]) -> Tensor:
    """Resize to cover `shape` and crop the centre. Unless the channels match, each one gets the brightness."""
    channels, height, width = shape
    zoom = max(height / images.shape[2], width / images.shape[3])
    size = [round(zoom * side) for side in images.shape[2:]]
    top, left = (size[0] - height) // 2, (size[1] - width) // 2
    images = functional.interpolate(images, size, mode="bilinear", antialias=True)
    images = images[:, :, top : top + height, left : left + width]
    if images.shape[1] == 3 != channels:
        images = (images * images.new_tensor([0.299, 0.587, 0.114])[:, None, None]).sum(1, keepdim=True)
    return images.expand(-1, channels, -1, -1).clamp(0, 1)
