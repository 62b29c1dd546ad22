"""A user's own initial weights, from safetensors or from a PyTorch file that holds only tensors."""

from pathlib import Path

import torch
from safetensors.torch import load_file

from hero_flwr.errors import InputError, listing
from hero_flwr.models.base import Model
from hero_flwr.models.classifiers import renamed
from hero_flwr.models.state import tensors_of


def load_weights(model: Model, file: str) -> None:
    """The file holds the state of the whole model (`extractor.*`, `head.*`), or of the module that was named."""
    state = renamed(_read(Path(file)), model.extractor, model.head)
    target = model if any(name.startswith("extractor.") for name in state) else model.extractor
    expected, tensors = target.state_dict(), tensors_of(target)
    wrong = [name for name, value in tensors.items() if getattr(state.get(name), "shape", None) != value.shape]
    wrong += [name for name in state if name not in expected]
    if wrong:
        raise InputError(
            f"The weights in {file} do not fit the model: {listing(wrong, 4)} missing, extra or of another "
            "shape. Save the state_dict of the same architecture, with the same feature width and classes."
        )
    masks = {name for name, buffer in target.named_buffers(remove_duplicate=False) if buffer.isinf().any()}
    broken = [name for name in tensors if (state[name].isnan() if name in masks else ~state[name].isfinite()).any()]
    if broken:
        raise InputError(f"The weights in {file} have NaN or infinity in {listing(broken, 4)}. Use another checkpoint.")
    target.load_state_dict(expected | state)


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
        isinstance(name, str) and (isinstance(value, torch.Tensor) or name.endswith("_extra_state"))
        for name, value in state.items()
    ):
        raise InputError(f"{path} does not hold plain weights. Save them with torch.save(model.state_dict(), ...).")
    return {name.removeprefix("module."): value for name, value in state.items()}
