"""A user's own initial weights, from safetensors or from a PyTorch file that holds only tensors."""

from pathlib import Path

import torch
from safetensors.torch import load_file

from hero_flwr.errors import InputError, listing
from hero_flwr.models.base import Model


def load_weights(model: Model, file: str) -> None:
    """The file holds the state of the whole model (`extractor.*`, `head.*`) or of the extractor alone."""
    state = _read(Path(file))
    target = model if any(name.startswith("extractor.") for name in state) else model.extractor
    expected = target.state_dict()
    wrong = [name for name, value in expected.items() if name not in state or state[name].shape != value.shape]
    wrong += [name for name in state if name not in expected]
    if wrong:
        raise InputError(
            f"The weights in {file} do not fit the model: {listing(wrong, 4)} missing, extra or of another "
            "shape. Save the state_dict of the same architecture, with the same feature width and classes."
        )
    broken = [name for name, value in state.items() if not value.isfinite().all()]
    if broken:
        raise InputError(f"The weights in {file} have NaN or infinity in {listing(broken, 4)}. Use another checkpoint.")
    target.load_state_dict(state)


def _read(path: Path) -> dict[str, torch.Tensor]:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check model.weights.")
    try:
        state = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    except Exception:  # torch's own message suggests loading without the guard
        state = None
    if isinstance(state, dict):
        state = state.get("state_dict", state)
    if not isinstance(state, dict) or not all(
        isinstance(name, str) and isinstance(value, torch.Tensor) for name, value in state.items()
    ):
        raise InputError(f"{path} does not hold plain weights. Save them with torch.save(model.state_dict(), ...).")
    return {name.removeprefix("module."): value for name, value in state.items()}
