"""Which architecture each client gets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from hero_flwr import lookup
from hero_flwr.config import ModelSettings
from hero_flwr.config.model import Finetuning
from hero_flwr.config.pretrained_names import PretrainedName
from hero_flwr.errors import InputError
from hero_flwr.models.base import Architecture, Group
from hero_flwr.models.frozen import FrozenViTSpec

MODEL_FORM = 2
"""How a user's model is built. Form 1 puts a second head on a classifier, and sends and saves frozen parameters. It
serves the stored runs whose run.json has no `model_form`."""


@dataclass(frozen=True)
class ModelSpec:
    """An architecture's name, the feature width (None keeps its own), and a file of initial weights."""

    name: str
    feature_dim: int | None = None
    weights: str | None = None
    form: int = MODEL_FORM
    send_frozen: bool = False
    finetuning: Finetuning = Finetuning()  # noqa: RUF009  (it is frozen)


@dataclass(frozen=True)
class Assignment:
    settings: ModelSettings
    members: Sequence[str]
    auxiliary: ModelSpec

    def of(self, client: int) -> ModelSpec:
        name = self.settings.clients.get(client) or self.members[client % len(self.members)]
        settings = self.settings
        return ModelSpec(name, settings.feature_dim, settings.weights.get(client), finetuning=settings.finetuning)


@cache
def architectures() -> dict[str, Architecture]:
    return {item.name: item for found in lookup.declarations(__package__, "ARCHITECTURES") for item in found}


@cache
def groups() -> dict[str, Group]:
    return {item.name: item for found in lookup.declarations(__package__, "GROUPS") for item in found}


def assign(settings: ModelSettings, clients: int) -> Assignment:
    """Check the names. The result's `settings` have the feature width and absolute paths filled in."""
    for key in ("clients", "weights"):
        for client in getattr(settings, key):
            if not 0 <= client < clients:
                raise InputError(f"model.{key}.{client} names no client: they count from 0 to {clients - 1}.")
    names = [settings.name] if isinstance(settings.name, str) else settings.name
    if not names:
        raise InputError("model.name is an empty list. Name at least one architecture.")
    entries = [_entry("model.name", name) for name in names]
    names = [entry.name if isinstance(entry, Group) else entry for entry in entries]
    members = [name for entry in entries for name in (entry.members if isinstance(entry, Group) else [entry])]
    single = {client: _single(f"model.clients.{client}", name) for client, name in settings.clients.items()}
    group = entries[0] if isinstance(entries[0], Group) else None
    width = settings.feature_dim
    if width is None and (group or len({*members, *single.values()}) > 1):
        width = group.feature_dim if group else 512
    auxiliary = _single("model.auxiliary", settings.auxiliary) if settings.auxiliary else None
    filled = {
        "name": names[0] if isinstance(settings.name, str) else names,
        "clients": single,
        "weights": {client: str(Path(file).expanduser().absolute()) for client, file in settings.weights.items()},
        "feature_dim": width,
        "auxiliary": auxiliary,
        **_without_effect(settings),
    }
    resolved = settings.model_copy(update=filled)
    shared = ModelSpec(auxiliary or (group and group.auxiliary) or members[0], width, finetuning=resolved.finetuning)
    return Assignment(resolved, members, shared)


def _without_effect(settings: ModelSettings) -> dict[str, Any]:
    """The defaults of LoRA's settings where another `finetune` was chosen, as in a sweep over that.

    Any other setting without effect is refused, since the run would pass for what it is not.
    """
    fields, defaults = ModelSettings.model_fields, {}
    keys = ("finetune", "image_size", "lora_rank", "lora_alpha", "lora_targets")
    for key in (key for key in keys if getattr(settings, key) != fields[key].default):
        if not settings.pretrained:
            raise InputError(
                f"model.{key} is for pretrained models that are named as OWNER/NAME or ./FOLDER, and this run has "
                "none. Set model.name to one, such as timm/resnet18.a1_in1k, or unset it."
            )
        if key.startswith("lora") and settings.finetune != "lora":
            if "finetune" not in settings.model_fields_set:
                raise InputError(f"model.{key} has no effect without model.finetune=lora. Set that, or unset it.")
            defaults[key] = fields[key].default
    return defaults


def _entry(key: str, name: str) -> Group | str:
    if frozen := FrozenViTSpec.read(name):
        return frozen.name
    if pretrained := PretrainedName.read(name):
        return str(pretrained)
    if lookup.is_reference(name):
        return lookup.anchored(name)
    known: dict[str, Architecture | Group] = {**architectures(), **groups()}
    try:
        found = lookup.find(key, name, known)
    except InputError as error:
        if name.endswith(".py"):
            raise
        folder = f"./{name}" if Path(name).is_dir() else "./FOLDER"
        raise InputError(
            f"{error} A pretrained model is OWNER/NAME, as in timm/resnet18.a1_in1k, or {folder}."
        ) from None
    return found if isinstance(found, Group) else found.name


def _single(key: str, name: str) -> str:
    entry = _entry(key, name)
    if isinstance(entry, Group):
        raise InputError(f"{key}={name} is a group. Name one architecture, such as {entry.members[0]}.")
    return entry
