"""LoRA through peft, in a network of which nothing else changes."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from hero_flwr.errors import InputError, listing

_ATTENTION = {
    *("query", "value", "q_proj", "v_proj", "q_lin", "v_lin", "q", "v", "query_proj", "value_proj"),
    *("qkv", "qkv_proj", "c_attn", "query_key_value", "Wqkv"),
}
"""What architectures call the query and value layers, or the one layer that also gives the keys."""


class FixedNorm(nn.Module):
    """A BatchNorm that keeps its pretrained statistics. They are frozen parameters, so they are never sent."""

    def __init__(self, norm: Any) -> None:
        super().__init__()
        self.running_mean = nn.Parameter(norm.running_mean, requires_grad=False)
        self.running_var = nn.Parameter(norm.running_var, requires_grad=False)
        self.weight, self.bias, self.eps = norm.weight, norm.bias, norm.eps
        self.after = nn.Sequential(*norm.children())  # timm keeps a dropout and an activation in there

    def forward(self, x: Tensor) -> Tensor:
        statistics = self.running_mean.detach(), self.running_var.detach()
        return self.after(functional.batch_norm(x, *statistics, self.weight, self.bias, eps=self.eps))


def add_lora(network: nn.Module, run: Callable[[], Tensor], rank: int, alpha: float, targets: Sequence[str]) -> None:
    """Change a frozen `network` in place. `run` passes samples through it, in evaluation mode."""
    from peft import LoraConfig, inject_adapter_in_model

    before, layers = _adaptable(network, run)
    chosen = _chosen(layers, targets)
    for name, layer in list(network.named_modules()):
        if isinstance(layer, nn.modules.batchnorm._BatchNorm) and layer.running_mean is not None:
            network.set_submodule(name, FixedNorm(layer))
    for layer in network.modules():
        layer._non_persistent_buffers_set.update(layer._buffers)
    is_transposed = all(type(layers[name]).__name__ == "Conv1D" for name in chosen)
    config = LoraConfig(r=rank, lora_alpha=alpha, target_modules=_exactly(chosen), fan_in_fan_out=is_transposed)
    inject_adapter_in_model(config, network).eval()
    with torch.no_grad():
        if not torch.allclose(run(), before, rtol=1e-3, atol=1e-4):
            raise InputError("With LoRA's layers it gives other features. Set model.finetune to frozen or full.")


def _exactly(names: Sequence[str]) -> str:
    """peft takes a list as endings, and one text as a pattern for the whole name."""
    return "|".join(name.replace(".", r"\.") for name in names)


@torch.no_grad()
def _adaptable(network: nn.Module, run: Callable[[], Tensor]) -> tuple[Tensor, dict[str, nn.Module]]:
    """The output, and the linear layers and ungrouped convolutions that are called on the way.

    Some architectures only read a layer's weight, and an adapter on that layer would never train.
    """
    called: set[nn.Module] = set()
    with ExitStack() as hooks:
        for layer in network.modules():
            is_dense = isinstance(layer, nn.Linear | nn.Conv2d) and getattr(layer, "groups", 1) == 1
            if (is_dense and not _pads_itself(layer)) or type(layer).__name__ == "Conv1D":
                hooks.enter_context(layer.register_forward_hook(lambda layer, *_: called.add(layer)))
        output = run()
    return output, {name: layer for name, layer in network.named_modules() if layer in called}


def _pads_itself(layer: nn.Module) -> bool:
    """As those with TensorFlow's padding do. An adapter's output would have another size."""
    return type(layer).__name__.endswith("Same") or getattr(layer, "dilation", (1, 1)) != (1, 1)


def _chosen(layers: dict[str, nn.Module], targets: Sequence[str]) -> list[str]:
    endings = {name: name.rpartition(".")[2] for name in layers}
    if not layers:
        raise InputError("It has no layer that LoRA can adapt. Set model.finetune to frozen or full.")
    if not targets:
        return [name for name in layers if endings[name] in _ATTENTION] or list(layers)
    found = {target: [name for name in layers if f".{name}".endswith(f".{target}")] for target in targets}
    if absent := [target for target, names in found.items() if not names]:
        raise InputError(
            f"model.lora_targets names {listing(absent)}, and it has no such layer that LoRA can adapt. "
            f"Choose from: {listing(sorted(set(endings.values())), 20)}."
        )
    return [name for name in layers if any(name in names for names in found.values())]
