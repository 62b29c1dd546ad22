"""The `model` section."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import SerializerFunctionWrapHandler, field_validator, model_serializer

from hero_flwr.config.base import Settings, added_setting, setting
from hero_flwr.config.pretrained_names import PretrainedName


@dataclass(frozen=True)
class Finetuning:
    """The settings of pretrained models."""

    mode: str = "frozen"
    image_size: int | None = None
    rank: int = 8
    alpha: float | None = None
    targets: tuple[str, ...] = ()


class ModelSettings(Settings):
    name: str | list[str] = setting(
        "mlp",
        "An architecture, a group, a [pretrained model](pretrained.md) as `OWNER/NAME` or `./FOLDER`, "
        "`file.py:factory`, or a list that is dealt to the clients in turn.",
    )
    clients: dict[int, str] = setting({}, "Architectures of single clients, as in `model.clients.3=cnn`.")
    weights: dict[int, str] = setting({}, "Files of initial weights for single clients.")
    feature_dim: int | None = setting(
        None, "The width that features are pooled to. Default: native, or 512 among mixed models.", ge=1, le=65_536
    )
    head: Literal["incremental", "full"] = setting(
        "incremental", "Whether the loss covers only the classes that a client has seen, or all."
    )
    auxiliary: str | None = setting(None, "The shared small model of FML and its kin. Default: the first.")
    send_frozen: bool = setting(False, "Also send, average and save the parameters that a model is built with frozen.")
    finetune: Literal["frozen", "lora", "full"] = added_setting(
        "frozen", "What trains in a pretrained model beside its new head: nothing, LoRA adapters, or all of it."
    )
    image_size: int | None = added_setting(
        None, "The side that images are scaled to for a pretrained model. Default: the checkpoint's.", ge=8, le=1024
    )
    lora_rank: int = added_setting(8, "The rank of each LoRA adapter.", ge=1, le=1024)
    lora_alpha: float | None = added_setting(
        None, "An adapter's output is scaled by this, divided by the rank. Default: the rank.", gt=0, le=1_000_000
    )
    lora_targets: list[str] = added_setting(
        [], "The endings of the names of the layers that get adapters. Default: attention's query and value, else all."
    )

    @field_validator("lora_targets", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @property
    def finetuning(self) -> Finetuning:
        return Finetuning(self.finetune, self.image_size, self.lora_rank, self.lora_alpha, tuple(self.lora_targets))

    @property
    def pretrained(self) -> list[PretrainedName]:
        """The checkpoints among all models that are named."""
        names = [*([self.name] if isinstance(self.name, str) else self.name), *self.clients.values(), self.auxiliary]
        return [found for name in names if name and (found := PretrainedName.read(name))]

    @model_serializer(mode="wrap")
    def _without_unused_options(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """So that files, and the folder names hashed from settings, are those of releases that lack the setting."""
        return {key: value for key, value in dump(self).items() if key != "send_frozen" or value}
