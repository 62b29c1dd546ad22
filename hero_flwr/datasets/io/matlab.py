"""MATLAB's .mat files, which hold the labels of some image sets."""

from pathlib import Path

import numpy as np

from hero_flwr.errors import InputError


def read_variable(path: Path, name: str) -> np.ndarray:
    """The variable as a flat array."""
    from scipy.io import loadmat

    try:
        return np.ravel(loadmat(path, squeeze_me=True, variable_names=[name])[name])
    except Exception as error:  # a damaged file can raise nearly anything
        cause = f"it has no variable {name}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} cannot be read ({cause}). Copy or download it again.") from None
