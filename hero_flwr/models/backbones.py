"""Pretrained vision transformers in the transformers format. Only safetensors are read, and no code is run."""

import copy
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import nn

from hero_flwr import files
from hero_flwr.errors import InputError, listing
from hero_flwr.models.hub import model_folder, quiet_transformers

WEIGHTS = ("model.safetensors", "model-?????-of-?????.safetensors")
FILES = ("config.json", "preprocessor_config.json", "model.safetensors.index.json", *WEIGHTS)
FAMILIES = ("vit", "dinov2", "dinov2_with_registers")
_PROJECTIONS = (("query", "q_proj"), ("value", "v_proj"))
"""What versions of transformers call a block's query and value layers."""


@dataclass(frozen=True, eq=False)
class Network:
    """A backbone on one device, with the layers at which methods act on it."""

    module: nn.Module
    projections: list[tuple[nn.Module, ...]]
    """Each block's query and value layers."""

    @classmethod
    def of(cls, module: nn.Module) -> "Network":
        linear = [(name.rpartition(".")[2], part) for name, part in module.named_modules() if type(part) is nn.Linear]
        kinds = ([layer for name, layer in linear if name in names] for names in _PROJECTIONS)
        return cls(module, list(zip(*kinds, strict=True)))


@dataclass(frozen=True, eq=False)
class Backbone:
    """One checkpoint, which all models of a process share. It is no module, so no model's state includes it."""

    source: str
    revision: str | None
    checkpoint: str
    """The folder, or the hub's name with the commit."""
    digest: str
    """A hash of its files' contents."""
    config: Any
    preprocessing: dict[str, Any]
    networks: dict[torch.device, Network] = field(repr=False)

    def on(self, device: torch.device) -> Network:
        if device not in self.networks:
            self.networks[device] = Network.of(copy.deepcopy(self.networks[torch.device("cpu")].module).to(device))
        return self.networks[device]

    @property
    def usual_size(self) -> int:
        """The side of the images that its preprocessing makes, or else that it was trained on."""
        cropped = self.preprocessing.get("do_center_crop") and self.preprocessing.get("crop_size")
        size = cropped or self.preprocessing.get("size") or self.config.image_size
        sides = size.values() if isinstance(size, dict) else size if isinstance(size, list | tuple) else [size]
        return min(side for side in sides if side)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of a model shares its backbone."""
        return load_backbone, (self.source, self.revision)


@lru_cache(maxsize=8)
def load_backbone(source: str, revision: str | None) -> Backbone:
    """`source` is a folder or a name on the Hugging Face hub. Loading draws nothing from torch's generator."""
    try:
        with torch.random.fork_rng(devices=[]):
            return _load(source, revision)
    except InputError as error:
        raise InputError(f"Cannot use {source} as a frozen ViT. {error}") from None
    except Exception as error:  # transformers passes on the errors of several libraries
        cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
        raise InputError(
            f"Cannot load {source} as a frozen ViT ({type(error).__name__}: {cause}). Copy or download it again."
        ) from None


def _load(source: str, revision: str | None) -> Backbone:
    if not find_spec("transformers"):
        raise InputError("It needs transformers: pip install 'hero_flwr[pretrained]'.")
    is_folder = Path(source).is_dir()
    if is_folder and revision:
        raise InputError(f"A folder has no revisions. Drop #{revision}.")
    folder = model_folder(source, revision, FILES)
    if not (folder / "config.json").is_file():
        raise InputError("It has no config.json. Name the folder that `save_pretrained` wrote.")
    family = read_json(folder / "config.json").get("model_type")
    if family not in FAMILIES:
        raise InputError(f"Its model_type is {family}. Name a model of one of these types: {', '.join(FAMILIES)}.")
    if not any(path for pattern in WEIGHTS for path in folder.glob(pattern)):
        raise InputError("It has no model.safetensors, and no other format is read. Save it with `save_pretrained`.")
    module = _module(folder, family)
    return Backbone(
        source,
        revision,
        source if is_folder else f"{source}#{folder.name}",
        digest_of(folder, FILES),
        module.config,
        read_json(folder / "preprocessor_config.json"),
        {torch.device("cpu"): Network.of(module)},
    )


def _module(folder: Path, family: str) -> Any:
    from transformers import AutoModel

    options = {"local_files_only": True, "trust_remote_code": False, "use_safetensors": True}
    options |= {"add_pooling_layer": False} if family == "vit" else {}
    with quiet_transformers():
        module, report = AutoModel.from_pretrained(folder, output_loading_info=True, **options)
    if missing := sorted(key for key in report["missing_keys"] if not key.endswith("mask_token")):
        raise InputError(f"Its weights lack {listing(missing, 3)}. Copy or download the model again.")
    return module.float().eval().requires_grad_(False)


def read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def digest_of(folder: Path, patterns: Sequence[str]) -> str:
    return files.digest([_hash(path) for pattern in patterns for path in sorted(folder.glob(pattern))])


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
