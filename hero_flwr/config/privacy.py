"""The `privacy` section."""

from typing import Literal, Self

from pydantic import model_validator

from hero_flwr.config.base import Settings, added_setting

Unit = Literal["record", "client"]
CLIP, MEAN_CLIP, DELTA = 1.0, 10.0, 1e-5


class PrivacySettings(Settings):
    epsilon: float | None = added_setting(
        None, "The ε of [differential privacy](privacy.md) that each client spends over the run.", gt=0, le=1e6
    )
    noise: float | None = added_setting(
        None, "In place of `epsilon`: the noise's standard deviation, as a multiple of `clip`.", ge=1e-3, le=1e4
    )
    clip: float | None = added_setting(
        None, f"The largest norm of a record's gradient, or of a client's update. Default: {CLIP:g}.", ge=1e-9, le=1e9
    )
    mean_clip: float | None = added_setting(
        None,
        f"The largest norm of a record's features or logits in a class mean. Default: {MEAN_CLIP:g}.",
        ge=1e-9,
        le=1e9,
    )
    delta: float = added_setting(DELTA, "The δ that goes with ε.", ge=1e-12, le=0.1)
    unit: Unit = added_setting("record", "What ε protects: one training sample, or all of a client's.")
    secure_sum: bool = added_setting(False, "Let the server see only the [sum](secure-sum.md) of the clients' replies.")
    sum_range: float = added_setting(
        1024.0, "In a secure sum, values and changes of weights are clipped to plus or minus this.", gt=0, le=1e9
    )

    @property
    def is_differential(self) -> bool:
        return self.epsilon is not None or self.noise is not None

    @model_validator(mode="after")
    def _has_one_source_of_noise(self) -> Self:
        if self.epsilon is not None and self.noise is not None:
            raise ValueError("privacy.epsilon and privacy.noise each decide the other. Set only one")
        given = [key for key in ("clip", "mean_clip", "delta", "unit") if key in self.model_dump()]
        if given and not self.is_differential:
            raise ValueError(f"privacy.{given[0]} alone protects nothing. Add privacy.epsilon or privacy.noise")
        if self.mean_clip is not None and self.unit == "client":
            raise ValueError("privacy.mean_clip is for privacy.unit=record. A client's update has only privacy.clip")
        return self
