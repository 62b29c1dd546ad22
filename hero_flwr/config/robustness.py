"""The `attack` and `aggregation` sections. Keys that have no effect are dropped, so that equal runs have one name."""

from typing import Any, Literal, Self

from pydantic import ModelWrapValidatorHandler, model_validator

from hero_flwr.config.base import Settings, added_setting


class AttackSettings(Settings):
    share: float = added_setting(0.0, "The share of the simulated clients that [attack](robustness.md).", ge=0, le=1)
    kind: Literal["flip_labels", "scale_update"] | None = added_setting(None, "What the attackers do.")
    scale: float = added_setting(10.0, "The factor of `scale_update`. A negative one reverses it.", ge=-1e6, le=1e6)

    @model_validator(mode="wrap")
    @classmethod
    def _without_idle_keys(cls, values: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        given = validate(values)
        if given.share and not given.kind:
            raise ValueError("attack.share needs attack.kind. Set it to flip_labels or scale_update")
        if given.model_dump() and "share" not in given.model_fields_set:
            raise ValueError("attack.kind and attack.scale need attackers. Set attack.share, as in attack.share=0.2")
        if not given.share:
            return validate({})
        return given if given.kind == "scale_update" else validate(given.model_dump(exclude={"scale"}))


class AggregationSettings(Settings):
    rule: Literal["mean", "median", "trimmed_mean"] = added_setting(
        "mean", "How the server [combines](robustness.md#robust-aggregation) what the method averages."
    )
    trim: float = added_setting(0.2, "The share of the clients that `trimmed_mean` cuts at each end.", gt=0, lt=0.5)

    @property
    def is_on(self) -> bool:
        return self.rule != "mean"

    def cut(self, count: int) -> int:
        """How many of `count` sorted values are left out at each end. The median leaves one or two."""
        return (count - 1) // 2 if self.rule == "median" else int(self.trim * count)

    @model_validator(mode="wrap")
    @classmethod
    def _without_idle_keys(cls, values: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        given = validate(values)
        if given.model_dump() and "rule" not in given.model_fields_set:
            raise ValueError("aggregation.trim needs aggregation.rule=trimmed_mean. Set that, or unset the trim")
        return given if given.rule == "trimmed_mean" else validate(given.model_dump(exclude={"trim"}))
