"""`method.weighting`, which every method has whose server takes a mean of what the clients send."""

from typing import Literal

from hero_flwr.config import Settings
from hero_flwr.config.base import added_setting

WEIGHTING = "Whether a client's weight in the mean is its number of samples, or 1."


class AveragingSettings(Settings):
    """Of a method that weights its clients by samples."""

    weighting: Literal["counts", "equal"] = added_setting("counts", WEIGHTING, source="FedAvg's paper")


class PlainMeanSettings(AveragingSettings):
    """Of a method that weights its clients equally."""

    weighting: Literal["counts", "equal"] = added_setting("equal", WEIGHTING, source="the method's formula")
