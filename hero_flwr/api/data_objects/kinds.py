"""Telling objects apart without importing the libraries that they may come from."""

import sys
from typing import Any


def is_a(value: Any, module: str, *classes: str) -> bool:
    """A library that nobody has imported cannot have made `value`."""
    library = sys.modules.get(module)
    return any(isinstance(value, getattr(library, name, ())) for name in classes)


def is_frame(value: Any) -> bool:
    return is_a(value, "pandas", "DataFrame")


def is_hugging_face(value: Any) -> bool:
    return is_a(value, "datasets.arrow_dataset", "Dataset")


def is_image(value: Any) -> bool:
    return is_a(value, "PIL.Image", "Image")


def is_array(value: Any) -> bool:
    return is_a(value, "numpy", "ndarray") or is_a(value, "torch", "Tensor") or is_a(value, "pandas", "Series", "Index")
