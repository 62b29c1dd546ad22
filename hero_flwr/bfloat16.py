"""bfloat16 values in NumPy, which lacks the type.

They are held as float32, so that any method can compute with them. A mark on the array's dtype says that they travel
in two bytes each. `astype(other.dtype)` passes the mark on.
"""

import numpy as np

NAME = "bfloat16"
DTYPE = np.dtype(np.float32, metadata={NAME: True})


def is_marked(array: np.ndarray) -> bool:
    return NAME in (array.dtype.metadata or ())


def to_bits(array: np.ndarray) -> np.ndarray:
    """The upper half of each finite value, rounded to the nearest, and to the even one in a tie."""
    bits = array.view(np.uint32)
    return np.asarray((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16, np.uint16)


def from_bits(bits: np.ndarray) -> np.ndarray:
    return np.asarray(bits.astype(np.uint32) << 16, np.uint32).view(DTYPE)


def item_bytes(name: str) -> int:
    """The size of one value of any type that a message names."""
    return 2 if name == NAME else np.dtype(name).itemsize


def wire_bytes(array: np.ndarray) -> int:
    """The size of any array's values in a message."""
    return 2 * array.size if is_marked(array) else array.nbytes
