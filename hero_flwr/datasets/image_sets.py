"""From a list of labelled image files to a `Dataset`: what the readers of image files share."""

from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hero_flwr.config import Settings, setting
from hero_flwr.datasets.base import Dataset, Source
from hero_flwr.datasets.io import images
from hero_flwr.datasets.names import numbered
from hero_flwr.datasets.split_names import split_folders
from hero_flwr.datasets.splits import hold_out, share_setting, train_first
from hero_flwr.errors import listing


def size_setting(default: int) -> Any:
    return setting(default, "Every image is scaled to this width and height.", ge=8, le=1024)


class ImageOptions(Settings):
    size: int = size_setting(64)
    bit_depth: int = setting(16, "The bits that 16-bit images use; 12 for many X-rays.", ge=8, le=16)


class HeldOutOptions(ImageOptions):
    """For data that may come without a split."""

    test_share: float = share_setting()


def absent(expected: Iterable[str], present: Container[str]) -> list[str]:
    """A note on the domains or classes that a copy lacks, if any."""
    names = [name for name in expected if name not in present]
    return [f"There are no images of {', '.join(names)}."] if names else []


def image_set(
    source: Source,
    paths: Sequence[Path | str],
    y: np.ndarray,
    class_names: Sequence[str],
    is_test: np.ndarray | None,
    notes: list[str],
    *,
    domains: Sequence[str] = (),
    channels: int = 3,
    centred: bool = True,
    map_tiffs: bool = False,
) -> Dataset:
    """Without `is_test`, a share of each class and domain is held out. `domains` names each image's.

    A model sees values from −1 to 1 if `centred`, else from 0 to 1.
    """
    options = source.options
    ids, domain_names = numbered(domains) if domains else (None, [])
    order, train = train_first(hold_out(options.test_share, notes, y, ids) if is_test is None else is_test)
    ordered = [paths[index] for index in order]
    x = images.decode(source, ordered, options.size, channels, notes, options.bit_depth, map_tiffs=map_tiffs)
    mean, std = ([0.5], [0.5]) if centred else ([0.0], [1.0])
    ids = None if ids is None else ids[order]
    warnings = []
    if is_test is None and (named := split_folders(paths)):
        warnings.append(
            f"The images lie in folders named {listing(named)}, but this dataset's split is drawn anew. "
            "To keep theirs, set dataset.name=folder."
        )
    return Dataset(
        x,
        y[order],
        train,
        class_names,
        "image",
        mean,
        std,
        domains=ids,
        domain_names=domain_names,
        notes=notes,
        warnings=warnings,
    )
