"""The `codec` and `network` sections."""

from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from hero_flwr import lookup
from hero_flwr.config.base import Settings, added_setting

CONDITIONS = ("codec", "privacy", "network", "attack", "aggregation")
"""The sections that put any method under a condition. Each is written only when it is on."""
CODECS = ("none", "fp16", "int8", "topk")
PerClient = float | list[float] | None
_EACH = " One number, or a list that is dealt to the clients in turn."


class CodecSettings(Settings):
    up: str = added_setting("none", "The replies' [codec](compression.md): `fp16`, `int8`, `topk`, `file.py:CODEC`.")
    down: str = added_setting("none", "The codec of what the server sends, likewise.")
    topk: float = added_setting(0.1, "The share of each array's values that `topk` keeps.", gt=0, le=1)

    @property
    def is_on(self) -> bool:
        return (self.up, self.down) != ("none", "none")

    @field_validator("up", "down", mode="before")
    @classmethod
    def _is_known(cls, name: Any) -> str:
        name = "none" if name is None else str(name)
        if name not in CODECS and not lookup.is_reference(name):
            raise ValueError(f"choose from {', '.join(CODECS)}, or name your own as file.py:CODEC")
        return lookup.anchored(name)


class NetworkSettings(Settings):
    profile: Literal["mobile", "broadband", "institutions"] | None = added_setting(
        None, "Draw each client's [link and speed](networks.md#profiles). The keys below beat what it draws."
    )
    up_mbps: PerClient = added_setting(None, "A client's uplink, in Mbit/s." + _EACH)
    down_mbps: PerClient = added_setting(None, "Its downlink, likewise.")
    latency_ms: PerClient = added_setting(None, "The delay of a message in one direction, likewise.")
    gflops: PerClient = added_setting(None, "Its speed in GFLOP/s, likewise. It turns on the counting of FLOPs.")
    deadline: float | None = added_setting(
        None, "Simulated seconds after which the server goes on without a client's training reply.", gt=0
    )

    @property
    def is_on(self) -> bool:
        return bool(self.model_dump().keys() - {"deadline"})

    @property
    def needs_flops(self) -> bool:
        return self.gflops is not None or self.profile is not None

    @field_validator("up_mbps", "down_mbps", "latency_ms", "gflops", mode="before")
    @classmethod
    def _are_numbers(cls, value: Any, info: Any) -> Any:
        least = 0 if info.field_name == "latency_ms" else 1e-6
        for number in [] if value is None else value if isinstance(value, list) and value else [value]:
            try:
                is_valid = not isinstance(number, bool) and least <= float(number) <= 1e12
            except (TypeError, ValueError):
                is_valid = False
            if not is_valid:
                raise ValueError(f"it must be a number from {least:g} to 1e12, or a list of them, as in [1,10]")
        return value

    @model_validator(mode="after")
    def _deadline_has_a_clock(self) -> Self:
        if self.deadline and not self.is_on:
            raise ValueError("network.deadline needs durations. Set network.profile or a speed, as in network.up_mbps")
        return self
