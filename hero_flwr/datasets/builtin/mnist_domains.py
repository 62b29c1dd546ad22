"""MNIST and Fashion-MNIST in domains: each image goes to one domain, and is turned or tinted as that domain says."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field, field_validator

from hero_flwr import seeds
from hero_flwr.config import Settings, setting
from hero_flwr.datasets.base import Dataset, Reader, Source
from hero_flwr.datasets.builtin import mnist
from hero_flwr.datasets.builtin.as_class_folders import read_class_folders
from hero_flwr.datasets.splits import hold_out, share_setting, train_first

_MNIST, _FASHION = mnist.READERS


class RotatedOptions(Settings):
    angles: list[Annotated[int, Field(ge=-360, le=360)]] = setting(
        [0, 15, 30, 45, 60, 75],
        "Each domain's rotation in degrees, anticlockwise.",
        source="DomainBed",
        min_length=1,
        max_length=200,
    )
    test_share: float = share_setting()

    @field_validator("angles")
    @classmethod
    def _differ(cls, angles: list[int]) -> list[int]:
        if len({angle % 360 for angle in angles}) < len(angles):
            raise ValueError("two domains have the same angle")
        return angles


class ColoredOptions(Settings):
    colors: list[str] = setting(
        ["red", "lime", "blue", "yellow", "magenta", "cyan"],
        "Each domain's ink, as a CSS name or #rrggbb.",
        source="our choice",
        min_length=1,
        max_length=200,
    )
    test_share: float = share_setting()

    @field_validator("colors")
    @classmethod
    def _differ(cls, colors: list[str]) -> list[str]:
        inks = set(map(_ink, colors))
        if len(inks) < len(colors) or (0, 0, 0) in inks:
            raise ValueError("each colour must differ from the others and from the black background")
        return colors


def _ink(color: str) -> tuple[int, ...]:
    from PIL.ImageColor import getrgb

    return getrgb(color)[:3]


def rotate(images: np.ndarray, angle: int) -> np.ndarray:
    """From [N, H, W] to [N, 1, H, W]: bilinear, with black corners."""
    from PIL.Image import Resampling, fromarray

    turned = [np.asarray(fromarray(image).rotate(angle, Resampling.BILINEAR)) for image in images]
    return np.array(turned, np.uint8).reshape(-1, 1, *images.shape[1:])


def tint(images: np.ndarray, color: str) -> np.ndarray:
    """From [N, H, W] to [N, 3, H, W]."""
    shades = np.rint(np.outer(_ink(color), np.arange(256) / 255)).astype(np.uint8)
    return shades[:, images].swapaxes(0, 1)


def read_rotated(source: Source, plain: Reader = _MNIST) -> Dataset:
    angles = source.options.angles
    return _read(source, rotate, angles, [f"{angle}°" for angle in angles], 1, plain)


def read_colored(source: Source) -> Dataset:
    return _read(source, tint, source.options.colors, source.options.colors, 3, _MNIST)


def _read(
    source: Source,
    change: Callable[..., np.ndarray],
    shifts: Sequence[Any],
    names: Sequence[str],
    channels: int,
    plain: Reader,
) -> Dataset:
    notes: list[str] = []
    images, y, is_test = _images(source, plain.name, notes)
    order, train = train_first(is_test)
    images, y = images[order], y[order]
    domains = np.concatenate([_deal(labels, len(shifts)) for labels in np.split(y, [train])])
    x = source.allocate((len(y), channels, *images.shape[1:]), np.uint8)
    for domain, shift in enumerate(shifts):
        x[domains == domain] = change(images[domains == domain], shift)
    return Dataset(x, y, train, mnist.CLASSES[plain.name], "image", [0.5], [0.5], 0, domains, names, notes=notes)


def _images(source: Source, name: str, notes: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Images, labels and the test mask."""
    try:
        (train_x, train_y), (x, y) = mnist.read_splits(source, name, "train", "t10k")
    except FileNotFoundError as missing:
        try:
            ((x, y),) = mnist.read_splits(source, name, "t10k")
        except FileNotFoundError as absent:
            plain = read_class_folders(source, absent, mnist.CLASSES[name], 28, channels=1)
            notes += plain.notes
            return np.array(plain.x[:, 0]), plain.y, np.arange(len(plain.y)) >= plain.train
        notes.append(f"{missing}. Only the t10k files are used, so scores are not those of the official split.")
        return x, y, hold_out(source.options.test_share, notes, y)
    return np.concatenate([train_x, x]), np.concatenate([train_y, y]), np.arange(len(train_y) + len(y)) >= len(train_y)


def _deal(labels: np.ndarray, count: int) -> np.ndarray:
    """A domain for each image, so that each domain has an even share of each digit."""
    shuffled = seeds.generator(0, "domains").permutation(len(labels))
    domains = np.empty(len(labels), np.int64)
    domains[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(labels)) % count
    return domains


READERS = [
    dataclasses.replace(plain, name=name, read=read, description=description, options=options, scenario="domain-il")
    for name, plain, read, description, options in (
        ("rotated-mnist", _MNIST, read_rotated, "MNIST in 6 domains, turned by 0° to 75°", RotatedOptions),
        ("colored-mnist", _MNIST, read_colored, "MNIST in 6 domains, each with its own colour of ink", ColoredOptions),
        (
            "rotated-fashion-mnist",
            _FASHION,
            partial(read_rotated, plain=_FASHION),
            "Fashion-MNIST in 6 domains, turned by 0° to 75°",
            RotatedOptions,
        ),
    )
]
