"""Typed settings, and the files and overrides that they are read from."""

from hero_flwr.config.base import Settings, setting, validate
from hero_flwr.config.sections import (
    Config,
    DatasetSettings,
    EngineSettings,
    ModelSettings,
    StreamSettings,
    TrainSettings,
)

__all__ = [
    "Config",
    "DatasetSettings",
    "EngineSettings",
    "ModelSettings",
    "Settings",
    "StreamSettings",
    "TrainSettings",
    "setting",
    "validate",
]
