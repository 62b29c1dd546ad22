"""Pickled arrays, read without running anything that the file names."""

import codecs
import io
import pickle
from collections.abc import Mapping
from typing import Any

import numpy as np

from hero_flwr.errors import InputError

_array = np.zeros(1)
_ALLOWED: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): "ndarray",  # only ever an argument of _reconstruct, so it need not be callable
    ("numpy", "dtype"): np.dtype,
    ("numpy.core.multiarray", "_reconstruct"): lambda *_: np.ndarray((0,), np.int8),
    ("numpy.core.multiarray", "scalar"): np.int64(0).__reduce__()[0],
    ("numpy.core.numeric", "_frombuffer"): _array.__reduce_ex__(5)[0],
    ("_codecs", "encode"): lambda text, _: codecs.latin_1_encode(text)[0],
}


class _ArraysOnly(pickle.Unpickler):
    allowed = _ALLOWED

    def find_class(self, module: str, name: str) -> Any:
        key = (module.replace("numpy._core", "numpy.core"), name)
        if key not in self.allowed:
            raise pickle.UnpicklingError(f"it refers to {module}.{name}, and only plain arrays are loaded")
        return self.allowed[key]


def unpickle(content: bytes, origin: object, stand_ins: Mapping[tuple[str, str], Any] | None = None) -> Any:
    """`stand_ins` are harmless objects to use for further names, by (module, name)."""
    try:
        unpickler = _ArraysOnly(io.BytesIO(content), encoding="latin1")
        unpickler.allowed = {**_ALLOWED, **(stand_ins or {})}
        return unpickler.load()
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InputError(f"Cannot read {origin}: {error}. Use the dataset's original file.") from None
