"""O-FCL's random augmentations of normalised images, for training and for measuring a sample's uncertainty.

One draw serves a whole batch, and pixels that a transform leaves uncovered become 0.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_CORNERS = np.array([[-1.0, -1], [1, -1], [1, 1], [-1, 1]])


def flip_and_rotate(images: Tensor, rng: np.random.Generator) -> Tensor:
    """Mirror with probability ½, and turn by up to 20°."""
    return warp(images.flip(3) if rng.random() < 0.5 else images, _turn(images, 20, rng))


def twelve_views(images: Tensor, rng: np.random.Generator) -> list[Tensor]:
    """Two cutouts, two flips, three rotations, brightness, perspective, an affine map, a crop and inversion.

    The flips, the perspective and the inversion each happen with probability ½.
    """
    mirror, upend, tilt, invert = rng.random(4) < 0.5
    return [
        *(cutout(images, share, rng) for share in (10 / 32, 20 / 32)),
        images.flip(3) if mirror else images,
        images.flip(2) if upend else images,
        *(warp(images, _turn(images, degrees, rng)) for degrees in (10, 45, 90)),
        images * rng.uniform(0.9, 1.1),
        warp(images, _perspective(rng)) if tilt else images,
        warp(images, _turn(images, 20, rng) @ _shrink(rng)),
        warp(images, _crop(rng)),
        1 - images if invert else images,
    ]


def cutout(images: Tensor, share: float, rng: np.random.Generator) -> Tensor:
    """Blank a box around a random pixel. Its sides are `share` of the image's."""
    box = []
    for side in images.shape[2:]:
        centre, reach = int(rng.integers(side)), round(share * side / 2)
        box.append(slice(max(0, centre - reach), centre + reach))
    blanked = images.clone()
    blanked[:, :, box[0], box[1]] = 0
    return blanked


def warp(images: Tensor, source: np.ndarray) -> Tensor:
    """The output at (x, y) is the input at `source`·(x, y, 1), where both axes run from −1 to 1."""
    rows, columns = ((2 * np.arange(side) + 1) / side - 1 for side in images.shape[2:])
    points = np.stack(np.broadcast_arrays(columns, rows[:, None], 1.0), 2) @ source.T
    grid = torch.from_numpy(points[None, :, :, :2] / points[None, :, :, 2:]).to(images)
    return functional.grid_sample(images.flatten(0, 1)[None], grid, align_corners=False).view(images.shape)


def _turn(images: Tensor, degrees: float, rng: np.random.Generator) -> np.ndarray:
    angle, aspect = math.radians(rng.uniform(-degrees, degrees)), images.shape[2] / images.shape[3]
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin * aspect, 0], [sin / aspect, cos, 0], [0, 0, 1]])


def _shrink(rng: np.random.Generator) -> np.ndarray:
    """To between ½ and ¾ of the size, moved by up to 10% of the width and 30% of the height."""
    x, y = rng.uniform(-1, 1, 2) * (0.2, 0.6)
    return np.array([[1, 0, x], [0, 1, y], [0, 0, rng.uniform(0.5, 0.75)]])


def _crop(rng: np.random.Generator) -> np.ndarray:
    """At least 80% of the area, with an aspect within 10% of the image's."""
    area, aspect = rng.uniform(0.8, 1), rng.uniform(0.9, 1.1)
    width, height = np.sqrt([area * aspect, area / aspect]).clip(max=1)
    x, y = rng.uniform(-1, 1, 2) * (1 - width, 1 - height)
    return np.array([[width, 0, x], [0, height, y], [0, 0, 1]])


def _perspective(rng: np.random.Generator) -> np.ndarray:
    """Each corner moves inward by up to a quarter of the width and of the height."""
    equations = []
    for (x, y), (u, v) in zip(_CORNERS * rng.uniform(0.5, 1, (4, 2)), _CORNERS, strict=True):
        equations += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    return np.append(np.linalg.solve(equations, _CORNERS.flatten()), 1).reshape(3, 3)
