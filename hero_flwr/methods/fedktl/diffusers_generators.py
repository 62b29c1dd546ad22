"""The generators in the diffusers format that FedKTL can use: autoencoders, pixel diffusion and Stable Diffusion.

Each turns a vector of standard normal noise into an image, with no further randomness. Only safetensors are read, and
no code that comes with a model is run.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hero_flwr.errors import InputError
from hero_flwr.models.hub import model_folder

# By name, because repositories also hold the same weights in other precisions and as one large file.
_WEIGHTS = ("*diffusion_pytorch_model.safetensors", "*/model.safetensors", "*model-?????-of-?????.safetensors")
_LIBRARIES = (None, "diffusers", "transformers", "stable_diffusion")
_SAFELY = {"use_safetensors": True, "local_files_only": True, "low_cpu_mem_usage": False}


@dataclass(frozen=True)
class Denoising:
    """How a diffusion model turns noise into an image. Only Stable Diffusion takes a prompt and guidance."""

    steps: int
    prompt: str
    guidance: float


class GaussianGenerator:
    """A generator whose latent is a flattened block of standard normal noise."""

    def __init__(self, channels: int, size: int | Sequence[int], shrink: int = 1) -> None:
        height, width = (size, size) if isinstance(size, int) else size
        self.block = (channels, height // shrink, width // shrink)
        self.latent_dim = math.prod(self.block)

    def sample_latents(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal((count, self.latent_dim), np.float32)

    def decode(self, latents: Tensor) -> Tensor:
        return (self.draw(latents.reshape(-1, *self.block)) / 2 + 0.5).clamp(0, 1)

    def draw(self, noise: Tensor) -> Tensor:
        """Images in about [−1, 1]."""
        raise NotImplementedError


class Autoencoder(GaussianGenerator):
    """The decoder of an `AutoencoderKL`, whose config says how its latents become standard."""

    def __init__(self, folder: Path, denoising: Denoising, device: torch.device) -> None:
        from diffusers import AutoencoderKL

        self.vae = _network(AutoencoderKL, folder).to(device)
        config = self.vae.config
        super().__init__(config.latent_channels, config.sample_size, 2 ** (len(config.block_out_channels) - 1))

    def draw(self, noise: Tensor) -> Tensor:
        config = self.vae.config
        return self.vae.decode(noise / config.scaling_factor + (config.shift_factor or 0)).sample


class PixelDiffusion(GaussianGenerator):
    """An unconditional diffusion model. Its pipeline takes no starting noise, so DDIM (η = 0) is run here."""

    def __init__(self, folder: Path, denoising: Denoising, device: torch.device) -> None:
        from diffusers import DDIMScheduler, UNet2DModel

        unet, scheduler = (folder / part if (folder / part).is_dir() else folder for part in ("unet", "scheduler"))
        self.unet = _network(UNet2DModel, unet).to(device)
        # Trailing steps start from pure noise, however few they are.
        self.scheduler = DDIMScheduler.from_config(
            _json(scheduler / "scheduler_config.json"), timestep_spacing="trailing"
        )
        self.scheduler.set_timesteps(denoising.steps)
        super().__init__(self.unet.config.in_channels, self.unet.config.sample_size)

    def draw(self, noise: Tensor) -> Tensor:
        noise = _at_full_strength(noise)
        for step in self.scheduler.timesteps:
            predicted = self.unet(noise, step).sample
            noise = self.scheduler.step(predicted, step, noise, use_clipped_model_output=True).prev_sample
        return noise


class StableDiffusion(GaussianGenerator):
    """Full denoising by DDIM under one prompt. The pipeline keeps its safety checker, if it has one."""

    def __init__(self, folder: Path, denoising: Denoising, device: torch.device) -> None:
        from diffusers import DDIMScheduler, StableDiffusionPipeline

        parts = [part for part in _json(folder / "model_index.json").values() if isinstance(part, list)]
        if any(folder.rglob("*.py")) or any(part[0] not in _LIBRARIES for part in parts):
            raise InputError("It brings its own code, which is never run. Load it yourself, in a file.py:factory.")
        self.pipeline, self.denoising = StableDiffusionPipeline.from_pretrained(folder, **_SAFELY), denoising
        self.pipeline.scheduler = DDIMScheduler.from_config(self.pipeline.scheduler.config)
        self.pipeline.to(device, torch.float32).set_progress_bar_config(disable=True)
        super().__init__(self.pipeline.unet.config.in_channels, self.pipeline.unet.config.sample_size)

    def draw(self, noise: Tensor) -> Tensor:
        made = self.pipeline(
            [self.denoising.prompt] * len(noise),
            latents=_at_full_strength(noise),
            num_inference_steps=self.denoising.steps,
            guidance_scale=self.denoising.guidance,
            output_type="pt",
        )
        return 2 * made.images - 1


def _at_full_strength(noise: Tensor) -> Tensor:
    """Scale each block to a mean square of 1, which Gaussian noise has and a centroid need not.

    A diffusion model turns weaker noise into a blank image, and stronger noise into static.
    """
    return noise / noise.square().mean((1, 2, 3), keepdim=True).sqrt().clamp(min=1e-12)


_KINDS = {
    "AutoencoderKL": Autoencoder,
    "DDIMPipeline": PixelDiffusion,
    "DDPMPipeline": PixelDiffusion,
    "StableDiffusionPipeline": StableDiffusion,
}


def load(name: str, revision: str | None, denoising: Denoising, device: torch.device) -> GaussianGenerator:
    """A folder or a hub id. Weights are downloaded only for a kind of model that can be used."""
    if not (find_spec("diffusers") and find_spec("transformers")):
        raise InputError("It needs diffusers and transformers: pip install 'hero-flwr[pretrained]'.")
    kind = _kind(model_folder(name, revision, ["model_index.json", "config.json"]))
    folder = model_folder(name, revision, ["*.json", "*/merges.txt", *_WEIGHTS])
    if not any(folder.rglob("*.safetensors")):
        raise InputError("It has no safetensors weights, and pickles are never read. Save it with `save_pretrained`.")
    try:
        return _KINDS[kind](folder, denoising, device)
    except InputError:
        raise
    except Exception as error:  # diffusers and transformers raise many kinds
        raise InputError(
            f"Its files do not load as a {kind} ({type(error).__name__}: {error}). Save or download it again, "
            "with safetensors weights."
        ) from None


def _kind(folder: Path) -> str:
    index = next((folder / file for file in ("model_index.json", "config.json") if (folder / file).is_file()), None)
    if index is None:
        raise InputError("It has no model_index.json or config.json. Name a model in the diffusers format.")
    kind = str(_json(index).get("_class_name", "model of another library"))
    if kind not in _KINDS:
        raise InputError(f"It is a {kind}. Name one of {', '.join(_KINDS)}, or load it yourself, in a file.py:factory.")
    return kind


def _json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Its {path.name} cannot be read ({error}). Save or download it again.") from None


def _network(kind: Any, folder: Path) -> Any:
    """diffusers would only warn of missing weights, and leave them random."""
    network, report = kind.from_pretrained(folder, output_loading_info=True, **_SAFELY)
    if report["missing_keys"]:
        raise InputError(f"Its weights lack {min(report['missing_keys'])}. Save or download it again.")
    return network.eval().requires_grad_(False)
