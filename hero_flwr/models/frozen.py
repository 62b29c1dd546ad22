"""A frozen pretrained ViT as an extractor without parameters, and the names that choose one."""

import re
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from hero_flwr import files
from hero_flwr.config import ModelSettings
from hero_flwr.datasets import Inputs
from hero_flwr.errors import InputError
from hero_flwr.models.backbones import load_backbone
from hero_flwr.models.base import Architecture, Model

ANY = "frozen-vit"
MAX_SIZE = 1_024
_NAMED = {"frozen-dinov2-small": "facebook/dinov2-small", "frozen-vit-b16": "google/vit-base-patch16-224"}
_NAME = re.compile(
    rf"(?:{ANY}:(?P<source>.*?)|(?P<short>{'|'.join(_NAMED)}))(?:#(?P<revision>[\w.-]+))?(?:@(?P<size>\d+))?",
    re.IGNORECASE,
)


class Pretrained(nn.Module):
    """An extractor that is read from a checkpoint."""

    @property
    def fingerprint(self) -> str:
        """The same for two extractors that read the same files and run at the same size."""
        raise NotImplementedError

    @property
    def checkpoint(self) -> str:
        """Where it came from."""
        raise NotImplementedError


class FrozenViT(Pretrained):
    """The class token after the last normalisation, for images from −1 to 1 that are stretched to size × size."""

    scale: Tensor
    shift: Tensor

    def __init__(self, inputs: Inputs, source: str, revision: str | None = None, size: int | None = None) -> None:
        super().__init__()
        if inputs.modality != "image" or inputs.shape[0] not in (1, 3):
            raise InputError(
                f"A frozen ViT takes images of 1 or 3 channels, and this is {inputs.modality} data of shape "
                f"{inputs.shape}. Set another model.name."
            )
        self.backbone = load_backbone(source, revision)
        config, preprocessing = self.backbone.config, self.backbone.preprocessing
        self.width: int = config.hidden_size
        self.blocks: int = config.num_hidden_layers
        self.channels: int = config.num_channels
        self.size = self.backbone.usual_size if size is None else size
        patch = config.patch_size
        if self.size % patch or not patch <= self.size <= MAX_SIZE:
            raise InputError(
                f"{source} cannot run at {self.size} pixels. End model.name with @ and a multiple of its patches' "
                f"{patch} pixels up to {MAX_SIZE}, such as @{4 * patch}."
            )
        self.options = {"interpolate_pos_encoding": True} if config.model_type == "vit" else {}
        mean, std = (
            torch.tensor(preprocessing.get(key, 0.5) if preprocessing.get("do_normalize", True) else off).view(-1, 1, 1)
            for key, off in (("image_mean", 0.0), ("image_std", 1.0))
        )
        self.register_buffer("scale", 0.5 / std, persistent=False)
        self.register_buffer("shift", (0.5 - mean) / std, persistent=False)

    @property
    def fingerprint(self) -> str:
        return files.digest([self.backbone.digest, self.size])

    @property
    def checkpoint(self) -> str:
        return f"{self.backbone.checkpoint}@{self.size}"

    def pixels(self, x: Tensor) -> Tensor:
        """The images as the backbone was trained to see them."""
        if x.shape[1] > self.channels:
            x = x.mean(1, keepdim=True)
        if tuple(x.shape[2:]) != (self.size, self.size):
            shrinks = max(x.shape[2:]) > self.size
            x = functional.interpolate(x, (self.size, self.size), mode="bicubic", antialias=shrinks)
        return x.expand(-1, self.channels, -1, -1) * self.scale + self.shift

    def forward(self, x: Tensor, changes: Tensor | None = None, prompts: Tensor | None = None) -> Tensor:
        """`changes` [blocks, 2, d, d] are added to the query and value weights of the first blocks, and `prompts`
        [samples, length, d] join the tokens. Both last for this call only, since the backbone is shared."""
        network = self.backbone.on(x.device)
        with ExitStack() as hooks:
            if changes is not None:
                for block in range(changes.shape[0]):
                    for layer, change in zip(network.projections[block], changes[block], strict=True):
                        hooks.enter_context(layer.register_forward_hook(partial(_changed, change)))
            if prompts is not None:
                embeddings = network.module.get_submodule("embeddings")
                hooks.enter_context(embeddings.register_forward_hook(partial(_prompted, prompts)))
            tokens = network.module(pixel_values=self.pixels(x), return_dict=True, **self.options).last_hidden_state
        return tokens[:, 0].clone()  # a view would keep every token in memory


def _changed(change: Tensor, _: nn.Module, arguments: tuple[Tensor, ...], output: Tensor) -> Tensor:
    return output + functional.linear(arguments[0], change)


def _prompted(prompts: Tensor, _: nn.Module, arguments: Any, tokens: Tensor) -> Tensor:
    """The tokens already carry their positions, so the prompts' place among them does not matter."""
    return torch.cat([tokens, prompts], 1)


def vit_of(model: Model) -> FrozenViT:
    if not isinstance(model.extractor, FrozenViT):
        raise InputError(
            "This method acts inside a frozen ViT, so the model's extractor must be one, with no layer around it. "
            f"Set model.name to {', '.join(_NAMED)} or {ANY}:FOLDER, and leave model.finetune unset."
        )
    return model.extractor


def backbone_facts(model: nn.Module) -> dict[str, Any]:
    """What identifies the model's pretrained backbones, if it has any."""
    if not (found := [part for part in model.modules() if isinstance(part, Pretrained)]):
        return {}
    facts = {"backbone": "+".join(p.fingerprint for p in found), "checkpoint": ", ".join(p.checkpoint for p in found)}
    return facts if any(isinstance(part, FrozenViT) for part in found) else {**facts, "no_frozen_vit": True}


@dataclass(frozen=True)
class FrozenViTSpec:
    """What a name such as `frozen-vit:SOURCE#REVISION@SIZE` says. As a function, it makes the extractor."""

    short: str | None
    source: str
    revision: str | None = None
    size: int | None = None

    @classmethod
    def read(cls, name: str) -> "FrozenViTSpec | None":
        """None for any other model. A folder's path is made absolute."""
        if not (found := _NAME.fullmatch(name)):
            return None
        short = found["short"] and found["short"].lower()
        if not (short or found["source"]):
            raise InputError(f"The model {name} names no checkpoint. Put a folder or a hub name after the colon.")
        choice = cls(short, _NAMED[short] if short else found["source"], found["revision"])
        if not short and (folder := Path(choice.source).expanduser()).is_dir():
            choice = replace(choice, source=str(folder.resolve()))
        return replace(choice, size=int(found["size"])) if found["size"] else choice

    @property
    def name(self) -> str:
        revision, size = f"#{self.revision}" if self.revision else "", "" if self.size is None else f"@{self.size}"
        return (self.short or f"{ANY}:{self.source}") + revision + size

    @property
    def architecture(self) -> Architecture:
        return Architecture(self.name, self, f"The pretrained {self.source}, frozen; only the head trains", ("image",))

    def __call__(self, inputs: Inputs) -> FrozenViT:
        return FrozenViT(inputs, self.source, self.revision, self.size)


def uses_frozen(settings: ModelSettings) -> bool:
    """Whether a model is pretrained, be it frozen or not."""
    names = [settings.name] if isinstance(settings.name, str) else settings.name
    return bool(settings.pretrained) or any(FrozenViTSpec.read(name) for name in (*names, *settings.clients.values()))


ARCHITECTURES = [FrozenViTSpec(short, source).architecture for short, source in _NAMED.items()]
