"""From a run's images to those that a pretrained checkpoint was trained on."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hero_flwr.datasets import Inputs
from hero_flwr.errors import HeroWarning, InputError

_PHOTOGRAPHS = ((0.45,), (0.225,))
"""The mean and standard deviation of ImageNet's pixels."""


@dataclass(frozen=True, eq=False)
class ImageFormat:
    """A checkpoint's height and width, and what it takes for a pixel p from 0 to 1: `matrix @ p + black`."""

    size: tuple[int, int]
    matrix: Tensor
    black: Tensor

    @classmethod
    def normalised(cls, shape: Sequence[int], mean: Sequence[float], std: Sequence[float]) -> "ImageFormat":
        centre, spread = (torch.tensor(values, dtype=torch.float32).expand(shape[0]) for values in (mean, std))
        return cls((shape[1], shape[2]), torch.diag(1 / spread), -centre / spread)

    @classmethod
    def measured(cls, processor: Any, channels: int) -> "ImageFormat":
        """From what an image processor makes of black and of each pure colour, whichever options it has."""
        colours = 255 * np.eye(channels + 1, channels, -1, np.uint8)
        images = [np.tile(colour[:, None, None], (1, 64, 64)) for colour in colours]
        made = processor(images, return_tensors="pt", input_data_format="channels_first")["pixel_values"].float()
        height, width = made.shape[2:]
        values = made[:, :, height // 2, width // 2]
        return cls((height, width), (values[1:] - values[0]).t(), values[0])


class Pixels(nn.Module):
    """Undoes the dataset's normalisation, applies the checkpoint's, and stretches the whole image to `size`."""

    matrix: Tensor
    black: Tensor

    def __init__(self, inputs: Inputs, wanted: ImageFormat, size: int | None) -> None:
        super().__init__()
        given, taken = inputs.shape[0], wanted.matrix.shape[1]
        if given != taken and {given, taken} != {1, 3}:
            raise InputError(f"It takes images of {taken} channels, and these have {given}. Set another model.name.")
        if inputs.pixel_scale is None:
            warnings.warn(
                "The images are floats of unknown range, so the pretrained model sees them with the brightness and "
                "contrast of an average photograph. To keep their own, pass them as uint8.",
                HeroWarning,
                stacklevel=1,
            )
        mean, std = (torch.tensor(values).float().expand(given) for values in inputs.pixel_scale or _PHOTOGRAPHS)
        matrix = wanted.matrix @ (torch.eye(given) if given == taken else torch.full((taken, given), 1 / given))
        self.size = wanted.size if size is None else (size, size)
        self.register_buffer("matrix", (matrix * std)[:, :, None, None], persistent=False)
        self.register_buffer("black", (matrix @ mean + wanted.black)[:, None, None], persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        x = (x[:, None] * self.matrix).sum(2) + self.black
        if tuple(x.shape[2:]) == self.size:
            return x
        return functional.interpolate(x, self.size, mode="bicubic", antialias=True)  # which has Pillow's kernel
