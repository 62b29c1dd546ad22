"""A pretrained checkpoint as an extractor: frozen, with LoRA, or fine-tuned in full."""

import copy
import inspect
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from hero_flwr import files
from hero_flwr.config.model import Finetuning
from hero_flwr.config.pretrained_names import PretrainedName
from hero_flwr.datasets import Inputs
from hero_flwr.datasets.io.hub import explained, require_installed
from hero_flwr.datasets.io.pretrained_tokenizers import load_tokenizer
from hero_flwr.errors import InputError
from hero_flwr.models import backbones
from hero_flwr.models.base import Architecture
from hero_flwr.models.checkpoints import Checkpoint, files_of, image_format, is_unused, load_checkpoint
from hero_flwr.models.frozen import MAX_SIZE, FrozenViT, Pretrained
from hero_flwr.models.hugging_face import before_padding
from hero_flwr.models.lora import add_lora
from hero_flwr.models.pixels import Pixels

SEED_NAME = "pretrained"
"""Seeds the head and the adapters in place of the name, since a folder differs between machines."""


@dataclass(frozen=True)
class PretrainedSpec:
    """As a function, it makes the extractor."""

    name: PretrainedName
    finetuning: Finetuning

    @classmethod
    def read(cls, name: str, finetuning: Finetuning) -> "PretrainedSpec | None":
        if (found := PretrainedName.read(name)) is None:
            return None
        size = finetuning.image_size if found.size is None else found.size
        return cls(PretrainedName(found.source, found.revision, size), finetuning)

    @property
    def architecture(self) -> Architecture:
        return Architecture(str(self.name), self, modalities=("image", "text"))

    def __call__(self, inputs: Inputs) -> nn.Module:
        name, found = self.name, files_of(self.name)
        if name.size is not None and (inputs.modality == "text" or not 1 <= name.size <= MAX_SIZE):
            raise InputError(f"{name.source} cannot take {inputs.modality} data at {name.size} pixels. Unset the size.")
        is_vit = not found.is_timm and found.config["model_type"] in backbones.FAMILIES
        if is_vit and inputs.modality == "image" and self.finetuning.mode == "frozen":
            return PretrainedViT(inputs, name)
        checkpoint = load_checkpoint(name, inputs.modality)
        if inputs.modality == "text":
            _require_own_tokens(inputs, checkpoint)
        with explained(f"the pretrained model {name.source}", "Check model.image_size, or set another model.name."):
            extractor = (TextBackbone if inputs.modality == "text" else ImageBackbone)(inputs, checkpoint)
            extractor.finetune(self.finetuning, inputs)
        return extractor


class PretrainedViT(FrozenViT):
    """A frozen ViT that methods can act inside, and that knows the range of the dataset's pixels."""

    def __init__(self, inputs: Inputs, name: PretrainedName) -> None:
        wanted = image_format(name)
        super().__init__(inputs, name.source, name.revision, name.size or min(wanted.size))
        self.prepare = Pixels(inputs, wanted, self.size)

    def pixels(self, x: Tensor) -> Tensor:
        return self.prepare(x)


class _Backbone(Pretrained):
    """While it is frozen it has no parameters, and uses the network that the process shares."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.shared = checkpoint
        self.network: nn.Module | None = None

    @property
    def fingerprint(self) -> str:
        return files.digest([self.shared.digest, self.shared.name.size])

    @property
    def checkpoint(self) -> str:
        return self.shared.label + ("" if self.shared.name.size is None else f"@{self.shared.name.size}")

    def on(self, device: torch.device) -> Any:
        return self.shared.on(device) if self.network is None else self.network

    def finetune(self, how: Finetuning, inputs: Inputs) -> None:
        shape = (2, *inputs.shape)
        probe = torch.ones(shape, dtype=torch.long) if inputs.modality == "text" else torch.ones(shape)
        with torch.no_grad():
            self.eval()(probe)
        if how.mode == "frozen":
            return
        self.network = copy.deepcopy(self.shared.on(probe.device))
        if how.mode == "lora":
            require_installed("peft")
            add_lora(self.network, lambda: self(probe), how.rank, how.alpha or how.rank, how.targets)
        else:
            for name, parameter in self.network.named_parameters():
                parameter.requires_grad_(not is_unused(name))


class ImageBackbone(_Backbone):
    """The features that the checkpoint's own classifier would get: its pooled output, or else its class token."""

    def __init__(self, inputs: Inputs, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        network = checkpoint.on(torch.device("cpu"))
        self.prepare = Pixels(inputs, image_format(checkpoint.name), checkpoint.name.size)
        self.is_timm = files_of(checkpoint.name).is_timm
        self.has_class_token = any(name.endswith("cls_token") for name, _ in network.named_parameters())
        resizes = "interpolate_pos_encoding" in inspect.signature(network.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if resizes and checkpoint.name.size else {}

    def forward(self, x: Tensor) -> Tensor:
        network, pixels = self.on(x.device), self.prepare(x)
        if self.is_timm:
            return network(pixels)
        output = network(pixel_values=pixels, return_dict=True, **self.options)
        if (pooled := output.get("pooler_output")) is not None:
            return pooled.flatten(1).clone()  # a view would keep every token in memory
        hidden = output.last_hidden_state
        if hidden.ndim == 4:
            return hidden.mean((2, 3))
        return hidden[:, 0].clone() if self.has_class_token else hidden.mean(1)


class TextBackbone(_Backbone):
    """The mean of the last layer's states over a text's tokens, without the padding."""

    def __init__(self, _: Inputs, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)

    def forward(self, ids: Tensor) -> Tensor:
        """Padding that no text needs is cut off, unless that would let a batch change a frozen text's last bits."""
        is_traced = torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active()
        if is_traced or not len(ids) or (self.network is None and not ids.is_cpu):
            return self._mean(ids)
        parts = ids.split(1) if self.network is None else [ids]
        return torch.cat([self._mean(part[:, : max(1, int(before_padding(part).sum(1).max()))]) for part in parts])

    def _mean(self, ids: Tensor) -> Tensor:
        network = self.on(ids.device)
        attended = before_padding(ids)
        if (padding := getattr(network.config, "pad_token_id", None)) not in (None, 0):
            attended = attended & (ids != padding)
        attended = attended | (torch.arange(ids.shape[1], device=ids.device) == 0)
        hidden = network(input_ids=ids, attention_mask=attended.long(), return_dict=True).last_hidden_state
        return (hidden * attended[..., None]).sum(1) / attended.sum(1, keepdim=True)


def _require_own_tokens(inputs: Inputs, checkpoint: Checkpoint) -> None:
    """Ids that the user has made are trusted if their number is the checkpoint's."""
    name, config = checkpoint.name, checkpoint.on(torch.device("cpu")).config
    size = getattr(config, "vocab_size", None)
    if inputs.tokenizer and inputs.tokenizer != load_tokenizer(name.checkpoint).vocabulary_digest:
        raise InputError(
            f"The texts are encoded with another vocabulary than that of {name.source}. A run has one "
            "dataset.tokenizer, so its pretrained text models must share theirs. Set that key, or another model.name."
        )
    if not inputs.tokenizer and inputs.vocabulary != size:
        raise InputError(
            f"{name.source} needs the ids of its own tokenizer, and this data has others. If it is read from texts, "
            f"set dataset.tokenizer={name.checkpoint}. If you have encoded it with that, set dataset.vocabulary={size}."
        )
    if inputs.shape[0] > (most := getattr(config, "max_position_embeddings", None) or inputs.shape[0]) > 0:
        raise InputError(f"{name.source} takes {most} tokens, and a row has {inputs.shape[0]}. Lower dataset.length.")
