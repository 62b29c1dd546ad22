"""The server half of `method.weighting`: each client's weight in a mean, in the open and in a secure sum."""

from collections.abc import Sequence

import numpy as np

from hero_flwr.carriers import Reply
from hero_flwr.methods.families.averaging_settings import AveragingSettings
from hero_flwr.strategies.base import S, Strategy


class Averaging(Strategy[S]):
    _usual_weighting = "counts"
    """For a subclass whose settings are no `AveragingSettings`."""

    @property
    def _weighting(self) -> str:
        """As a rule of `summed`."""
        chosen = self.settings.weighting if isinstance(self.settings, AveragingSettings) else self._usual_weighting
        return "equal" if chosen == "equal" else "examples"

    def _share(self, reply: Reply) -> int:
        return 1 if self._weighting == "equal" else reply.examples

    def _shares(self, replies: Sequence[Reply]) -> list[int]:
        return [self._share(reply) for reply in replies]

    def _row_shares(self, replies: Sequence[Reply], name: str) -> list[np.ndarray]:
        """For `ClassRows.mean`, in which all rows of a client have its weight."""
        return [np.full(len(reply[name].classes), self._share(reply)) for reply in replies]


class PlainMean(Averaging[S]):
    _usual_weighting = "equal"
