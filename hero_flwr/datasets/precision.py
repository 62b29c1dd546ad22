"""Numbers that would not survive float32, in which samples are stored and models compute."""

import numpy as np

from hero_flwr.errors import InputError

TOLERANCE = 0.01
"""The rounding error that is accepted, as a share of the values' standard deviation."""


def blurs(values: np.ndarray) -> bool:
    """Whether one feature's values differ only in digits that float32 lacks, as close timestamps do."""
    exact = values.astype(np.float64)
    exact = exact[np.abs(exact) <= np.finfo(np.float32).max]
    if not len(exact) or np.allclose(exact, exact[0], rtol=1e-13, atol=0):
        return False
    return bool(np.abs(exact.astype(np.float32) - exact).max() > TOLERANCE * exact.std())


def require_float32(values: np.ndarray, origin: str) -> None:
    if blurs(values):
        exact = values[np.isfinite(values)].astype(np.float64)
        raise InputError(
            f"{origin} runs from {exact.min():.15g} to {exact.max():.15g}, and float32 would blur those "
            "differences. Subtract its mean, or rescale it."
        )
