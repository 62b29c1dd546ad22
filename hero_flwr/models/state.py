"""What a model's `state_dict` holds. Parameters that were frozen when the model was built are left out of it.

Every client and the server build those for themselves, so whatever sends, averages or saves a `state_dict` skips them.
The mark lies on each layer, so it holds for a model's parts and copies. Freezing a model later, as methods do with a
teacher, changes nothing.
"""

import copy
import hashlib
from typing import Any

import torch
from torch import Tensor, nn

from hero_flwr.errors import RunError

_FROZEN = "_frozen_parameters"
_SAMPLED = 256


def leave_out_frozen(model: nn.Module) -> None:
    for layer in model.modules():
        own = layer.named_parameters(recurse=False, remove_duplicate=False)
        if samples := {name: _sample(parameter) for name, parameter in own if not parameter.requires_grad}:
            vars(layer)[_FROZEN] = samples
            layer.register_state_dict_post_hook(_drop)
            layer.register_load_state_dict_pre_hook(_supply)


def with_frozen(module: nn.Module) -> nn.Module:
    """Put the frozen parameters back into the `state_dict`, for a model that leaves the run."""
    for layer in module.modules():
        vars(layer).pop(_FROZEN, None)
        for key in [key for key, hook in layer._state_dict_hooks.items() if hook is _drop]:
            del layer._state_dict_hooks[key]
        for key in [key for key, hook in layer._load_state_dict_pre_hooks.items() if vars(hook).get("hook") is _supply]:
            del layer._load_state_dict_pre_hooks[key]
    return module


def _drop(layer: nn.Module, state: dict[str, Any], prefix: str, _: Any) -> None:
    for name, sample in vars(layer)[_FROZEN].items():
        parameter = getattr(layer, name)
        if parameter.requires_grad or _sample(parameter) != sample:
            raise RunError(
                f"the parameter {prefix}{name} was frozen when the model was built, so it is neither sent nor saved, "
                f"and now it {'trains' if parameter.requires_grad else 'has changed'}. Set model.send_frozen=true"
            )
        state.pop(prefix + name, None)


def _sample(parameter: Tensor) -> bytes:
    """Some of its values, by which a change that needs no gradient shows, such as a moving average."""
    values = parameter.detach().reshape(-1)
    return values[:: len(values) // _SAMPLED | 1].cpu().double().numpy().tobytes()


def _supply(layer: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    for name in vars(layer)[_FROZEN]:
        state.setdefault(prefix + name, getattr(layer, name))


def note_infinite_buffers(model: nn.Module) -> None:
    """`Weights` lets these buffers be infinite. In any other tensor, infinity is a fault."""
    for layer in model.modules():
        dense = [(name, buffer) for name, buffer in layer.named_buffers(recurse=False) if not buffer.is_sparse]
        if names := tuple(name for name, buffer in dense if buffer.isinf().any()):
            vars(layer)["_infinite_buffers"] = names


def frozen_parameters(module: nn.Module) -> dict[str, Tensor]:
    """Those that the module's `state_dict` leaves out."""
    return {
        f"{path}.{name}".removeprefix("."): getattr(layer, name)
        for path, layer in module.named_modules()
        for name in vars(layer).get(_FROZEN, ())
    }


def sent_parameters(module: nn.Module) -> dict[str, nn.Parameter]:
    """`named_parameters`, without those that the `state_dict` leaves out."""
    frozen = frozen_parameters(module)
    return {name: parameter for name, parameter in module.named_parameters() if name not in frozen}


def copied_state(module: nn.Module) -> dict[str, Any]:
    """A `state_dict` that further training does not change."""
    state = module.state_dict()
    return {name: value.clone() if isinstance(value, Tensor) else copy.deepcopy(value) for name, value in state.items()}


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    """The `state_dict` without any extra state that is not a tensor."""
    return {name: value for name, value in module.state_dict().items() if isinstance(value, Tensor)}


def layout(model: nn.Module) -> dict[str, list[Any]]:
    """What two models must share to count as the same: each tensor's shape, and each frozen parameter's values."""
    shapes: dict[str, list[Any]] = {name: list(tensor.shape) for name, tensor in tensors_of(model).items()}
    for name, parameter in frozen_parameters(model).items():
        content = parameter.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy()
        shapes[name] = [*parameter.shape, hashlib.sha256(content.data).hexdigest()]
    return shapes
