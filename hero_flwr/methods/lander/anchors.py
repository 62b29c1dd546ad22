"""LANDER's anchors: a fixed vector for each class, which is the text embedding of its name.

They come from a text encoder (`text_encoders.py`) or from a user's file (`anchor_files.py`), and are checked here.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from hero_flwr.errors import InputError
from hero_flwr.methods.lander.anchor_files import read_anchors
from hero_flwr.methods.lander.text_encoders import encode

MAX_WIDTH = 16_384
MAX_VALUE = 1e4


def load_anchors(names: Sequence[str], source: str, is_file: bool, revision: str | None, prompt: str) -> np.ndarray:
    """float32 [classes, width], where the width is the source's. An encoder reads `prompt` with the name for {}."""
    try:
        if is_file:
            rows = read_anchors(Path(source), names)
        else:
            rows = encode([prompt.replace("{}", name.replace("_", " ")) for name in names], source, revision)
        return _checked(rows, names)
    except (InputError, OSError) as error:
        raise InputError(f"method.anchors={source} cannot be used. {error}") from None


def _checked(rows: np.ndarray, names: Sequence[str]) -> np.ndarray:
    if rows.shape[1] > MAX_WIDTH:
        raise InputError(f"Its vectors have {rows.shape[1]:,} numbers, and the limit is {MAX_WIDTH:,}. Shorten them.")
    owners: dict[bytes, str] = {}
    for name, row in zip(names, rows, strict=True):
        if not (np.abs(row) <= MAX_VALUE).all():
            raise InputError(f"The vector of {name} has NaN or a number beyond ±{MAX_VALUE:,.0f}. Correct it.")
        if (other := owners.setdefault(row.astype(np.float32).tobytes(), name)) != name:
            raise InputError(
                f"It gives {other} and {name} the same vector, which cannot tell them apart. "
                "Rename the classes, or use other anchors."
            )
    return rows.astype(np.float32)


def nearest_gap(anchors: np.ndarray) -> float:
    """The smallest mean squared difference between two anchors; 0 if there is only one."""
    return float(torch.pdist(torch.tensor(anchors)).min()) ** 2 / anchors.shape[1] if len(anchors) > 1 else 0.0
