"""Any image or text checkpoint of timm or transformers. Only safetensors are read, and none of its code is run."""

import copy
import inspect
import warnings
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn

from hero_flwr.config.pretrained_names import PretrainedName
from hero_flwr.datasets.io.hub import explained, model_folder, quiet_transformers, require_installed
from hero_flwr.errors import HeroWarning, InputError, listing
from hero_flwr.models.backbones import FILES, WEIGHTS, digest_of, read_json
from hero_flwr.models.pixels import ImageFormat

_PROCESSORS = ("preprocessor_config.json", "processor_config.json")
_FILES = (*FILES, _PROCESSORS[1])
_TIMM_KEYS = ("input_size", "fixed_input_size", "mean", "std", "pool_size", "first_conv", "classifier", "num_classes")
"""The rest of a `pretrained_cfg` is left out, since it can name other files and addresses."""
_ARGUMENTS = {"image": "pixel_values", "text": "input_ids"}
_TOWERS = {"image": "vision_model", "text": "text_model"}


@dataclass(frozen=True)
class Files:
    name: PretrainedName
    folder: Path
    config: dict[str, Any]

    @property
    def is_timm(self) -> bool:
        return "architecture" in self.config

    @property
    def label(self) -> str:
        """The folder, or the hub's name with the commit."""
        return self.name.source + f"#{self.folder.name}" * (self.folder != Path(self.name.source))


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A network without its classifier, which all models of a process share. No model's state includes it."""

    name: PretrainedName
    modality: str
    label: str
    digest: str
    """A hash of its files' contents."""
    networks: dict[torch.device, nn.Module] = field(repr=False)

    def on(self, device: torch.device) -> nn.Module:
        if device not in self.networks:
            self.networks[device] = copy.deepcopy(self.networks[torch.device("cpu")]).to(device)
        return self.networks[device]

    def __reduce__(self) -> tuple[Any, ...]:
        return load_checkpoint, (self.name, self.modality)


@lru_cache(maxsize=8)
def files_of(name: PretrainedName) -> Files:
    with explained(f"the pretrained model {name.source}"):
        require_installed("huggingface_hub")
        folder = model_folder(name.source, name.revision, _FILES)
        found = Files(name, folder, read_json(folder / "config.json"))
        if not found.is_timm and "model_type" not in found.config:
            raise InputError(
                "It has no config.json of timm or transformers. Name the folder that `save_pretrained` or timm's "
                "`save_for_hf` wrote."
            )
        shards = read_json(folder / "model.safetensors.index.json").get("weight_map", {}).values()
        has_weights = any(path for pattern in WEIGHTS for path in folder.glob(pattern))
        if not has_weights or not all(fnmatch(shard, WEIGHTS[1]) for shard in shards):
            raise InputError("It has no model.safetensors, and no other format is read. Save it as safetensors.")
        indirect = found.config.keys() & {"quantization_config", "transformers_weights"}
        if indirect or (folder / "adapter_config.json").exists():
            raise InputError("It is quantised, or refers to other weights. Save it as one plain model.")
        require_installed("timm" if found.is_timm else "transformers")
        return found


@lru_cache(maxsize=8)
def load_checkpoint(name: PretrainedName, modality: str) -> Checkpoint:
    """Loading draws nothing from torch's generator, and nothing that is drawn stays in the network."""
    found = files_of(name)
    with explained(f"the pretrained model {name.source}"), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        network = _of_timm(found, modality) if found.is_timm else _of_transformers(found, modality)
    networks = {torch.device("cpu"): network.float().eval().requires_grad_(False)}
    return Checkpoint(name, modality, found.label, digest_of(found.folder, _FILES), networks)


def _timm_settings(found: Files) -> dict[str, Any]:
    given = found.config.get("pretrained_cfg", found.config)
    return {key: given[key] for key in _TIMM_KEYS if key in given}


def _of_timm(found: Files, modality: str) -> nn.Module:
    """It is built with its own classifier first, since only then does timm insist on every weight."""
    if modality != "image":
        raise InputError(f"It takes images, and this is {modality} data. Set another model.name.")
    import timm

    architecture, settings = found.config["architecture"], _timm_settings(found)
    if architecture not in timm.list_models():
        raise InputError(f"timm {timm.__version__} has no architecture {architecture}. Upgrade timm.")
    settings["num_classes"] = found.config.get("num_classes", settings.get("num_classes", 1000))
    settings["state_dict"] = load_file(found.folder / "model.safetensors")
    arguments = dict(found.config.get("model_args", {}))
    if odd := [key for key in arguments if key.startswith(("pretrained", "checkpoint", "cache"))]:
        raise InputError(f"Its model_args hold {listing(odd)}, which could name other weights. Remove that.")
    if found.name.size and settings.get("fixed_input_size"):
        arguments["img_size"] = found.name.size
    network: Any = timm.create_model(architecture, pretrained=True, pretrained_cfg=settings, **arguments)
    network.reset_classifier(0)
    for layer in (layer for layer in network.modules() if hasattr(layer, "fused_attn")):
        layer.fused_attn = False  # the fused kernel has no second derivative, which some methods take
    for holder in (network.pretrained_cfg, network.default_cfg):
        holder.pop("state_dict", None)
    return network


def _of_transformers(found: Files, modality: str) -> nn.Module:
    """Of a model with two towers, the one for `modality`. Of an encoder and a decoder, the encoder."""
    from transformers import CONFIG_MAPPING, AutoModel

    if (family := found.config["model_type"]) not in CONFIG_MAPPING:
        raise InputError(
            f"transformers does not know its model_type, {family}, and code that comes with a model is never run. "
            "Upgrade transformers, or build the model in a function of your own."
        )
    options = {"local_files_only": True, "trust_remote_code": False, "use_safetensors": True}
    with quiet_transformers():  # a config may name an attention kernel on the hub, which is code
        whole, report = AutoModel.from_pretrained(
            found.folder, output_loading_info=True, attn_implementation="eager", **options
        )
    network = getattr(whole, _TOWERS[modality], whole)
    network = network.get_encoder() if getattr(network.config, "is_encoder_decoder", False) else network
    if _ARGUMENTS[modality] not in inspect.signature(network.forward).parameters:
        raise InputError(f"It is a {family} model, which does not take {modality} data. Set another model.name.")
    if hasattr(getattr(network, "pooler", None), "dense"):  # it is often missing, and was trained for another task
        network.pooler = None
    state, used = whole.state_dict(keep_vars=True), set(map(id, network.state_dict(keep_vars=True).values()))
    missing = sorted(key for key in report["missing_keys"] if id(state.get(key)) in used and not is_unused(key))
    if missing := [key for key in missing if not key.endswith("num_batches_tracked")]:
        raise InputError(f"Its weights lack {listing(missing, 3)}. Copy or download the model again.")
    if hasattr(network.config, "use_cache"):
        network.config.use_cache = False
    return network


def is_unused(parameter: str) -> bool:
    """Whether only pretraining needs it."""
    return parameter.endswith("mask_token")


@lru_cache(maxsize=8)
def image_format(name: PretrainedName) -> ImageFormat:
    """How the checkpoint was trained to see images."""
    found = files_of(name)
    with explained(f"the pretrained model {name.source}"):
        if found.is_timm:
            settings = _timm_settings(found)
            return ImageFormat.normalised(settings["input_size"], settings["mean"], settings["std"])
        config = found.config.get("vision_config") or found.config
        channels, side = config.get("num_channels", 3), config.get("image_size") or 224
        if not any((found.folder / file).is_file() for file in _PROCESSORS):
            warnings.warn(
                f"{name.source} has no preprocessor_config.json, so it gets images from -1 to 1. If it was trained on "
                "others, save its image processor to the same folder.",
                HeroWarning,
                stacklevel=1,
            )
            sides = side if isinstance(side, list) else [side, side]
            return ImageFormat.normalised([channels, *sides], [0.5] * channels, [0.5] * channels)
        from transformers import AutoImageProcessor

        with quiet_transformers():
            processor = AutoImageProcessor.from_pretrained(found.folder, local_files_only=True, trust_remote_code=False)
            return ImageFormat.measured(processor, channels)
