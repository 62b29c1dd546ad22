"""The `engine` section."""

from typing import Any, Literal, Self

from pydantic import SerializerFunctionWrapHandler, field_validator, model_serializer, model_validator

from hero_flwr import lookup
from hero_flwr.config.base import Settings, added_setting, setting

RELEASED_ENGINE = {"routing": "direct", "device": "auto", "cache_mb": 256}
"""The engine's settings that the first release lacks, at the values that are left unwritten."""


class EngineSettings(Settings):
    name: Literal["ray", "inprocess"] = setting("ray", "What carries the messages in `hero run`.")
    device: Literal["auto", "cpu", "cuda"] = setting("auto", "Where clients train. `auto` takes a GPU if there is one.")
    workers: int | None = setting(None, "Clients that run at once. Default: what fits the machine.", ge=1)
    gpus_per_client: float | None = setting(None, "Each worker's GPU share. Default: an even split.", ge=0)
    address: str | None = setting(None, "An existing Ray cluster, as `host:port`.")
    routing: Literal["direct", "flower"] = setting(
        "direct",
        "On Ray: hand messages straight to the workers, or use Flower's `run_simulation`. The results are equal.",
    )
    cache_mb: int = setting(256, "MiB of clients' state and shards that each worker keeps in memory.", ge=0)
    threads: int = setting(1, "Torch threads of the server and of each client. It changes last bits.", ge=1, le=4096)
    fast: bool = setting(True, "Take the [fast paths](speed.md). They change last bits.")
    precision: Literal["fp32", "tf32", "bf16"] = added_setting(
        "fp32", "The [arithmetic](gpu.md#precision) of training. It changes results."
    )
    gpu_fast: bool = added_setting(False, "Take the [GPU's fast paths](gpu.md#fast-paths). They change last bits.")
    cuda_graphs: bool = added_setting(False, "On a GPU, replay training steps as [CUDA graphs](gpu.md#cuda-graphs).")
    deterministic: bool = setting(False, "Use only deterministic kernels on a GPU.")
    tensorboard: bool = setting(False, "Also log to the run's `tensorboard` folder. Needs the extra of that name.")
    wandb: bool = added_setting(False, "Also log to [Weights & Biases](tracking.md). Needs the extra of that name.")
    trackers: list[str] = added_setting([], "[Trackers of your own](tracking.md#your-own-tracker), as `file.py:Class`.")

    @property
    def allows_gpu(self) -> bool:
        return self.device != "cpu" and self.gpus_per_client != 0

    @field_validator("device", mode="before")
    @classmethod
    def _names_no_single_gpu(cls, value: Any) -> Any:
        kind, _, number = str(value).partition(":")
        if kind == "cuda" and number:
            raise ValueError(f"write cuda, and choose that GPU with the variable CUDA_VISIBLE_DEVICES={number}")
        return value

    @field_validator("trackers")
    @classmethod
    def _name_classes(cls, names: list[str]) -> list[str]:
        if not all(map(lookup.is_reference, names)):
            raise ValueError("name each as file.py:Class. The built-in ones are engine.tensorboard and engine.wandb")
        return list(dict.fromkeys(map(lookup.anchored, names)))

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.device == "cuda" and self.gpus_per_client == 0:
            raise ValueError("engine.device=cuda needs a GPU, and engine.gpus_per_client=0 gives none. Unset one")
        return self

    @model_serializer(mode="wrap")
    def _without_unused_options(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """So that hashes stay, and a site whose release lacks these settings can still read a run's."""
        return {key: value for key, value in dump(self).items() if (key, value) not in RELEASED_ENGINE.items()}
