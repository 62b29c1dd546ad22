"""What a step between a method and the wire is told about the message."""

from collections.abc import MutableMapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from hero_flwr import seeds
from hero_flwr.carriers import Parcel
from hero_flwr.config import Config
from hero_flwr.engine.common.protocol import Request

if TYPE_CHECKING:
    from hero_flwr.engine.client.site import Site
    from hero_flwr.training.private_draws import Draws
    from hero_flwr.training.record_privacy import RecordPrivacy

STEPS = "steps/"
"""What the names of the steps' entries in a client's state start with."""


@dataclass
class Passage:
    site: "Site"
    request: Request
    state: MutableMapping[str, Any]
    """It is saved after the last step."""
    received: Parcel
    examples: int = 0
    metrics: dict[str, float] = field(default_factory=dict)
    """For diagnostics.csv."""
    costs: dict[str, float] = field(default_factory=dict)
    """For costs.csv."""
    draws: "Draws | None" = None
    record_privacy: "RecordPrivacy | None" = None
    """`privacy.begin` sets these two."""

    @property
    def config(self) -> Config:
        return self.site.job.config

    def rng(self, *purpose: str) -> np.random.Generator:
        """It follows from the run's seed, and so is no secret."""
        request = self.request
        return seeds.generator(
            self.config.seed, "step", self.site.client, request.round, request.exchange, request.repeat, *purpose
        )
