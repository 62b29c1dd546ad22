"""The server of PILoRA (Guo et al., 2024) averages the stage's low-rank factors, and re-weights the prototypes.

The factors are weighted by samples, and each stage opens a new pair. A class's global prototype is a weighted mean of
the clients' prototypes, in which those nearest to the clients' mean features of that class count most.

The client's half is in `clients/pilora.py`. The mathematics is in `methods/pilora/incremental_lora.py`.
"""

from collections.abc import Sequence

import numpy as np

from hero_flwr.carriers import Arrays, Carriers, Prototypes, Reply, Weights
from hero_flwr.methods.families.adapters import adapted_width
from hero_flwr.methods.pilora import PILoRASettings
from hero_flwr.methods.pilora.incremental_lora import first_factors, prototype_weights
from hero_flwr.strategies.families.averaging import Averaging


class PILoRA(Averaging[PILoRASettings]):
    def setup(self) -> None:
        self._side = adapted_width(self.new_model(), self.settings.blocks)
        self.factors = self._new_factors()
        self.earlier = Arrays({name: array[None][:0] for name, array in self.factors.arrays.items()})
        rows = 0.1 * self.rng("prototypes").standard_normal((self.inputs.classes, self.width), np.float32)
        self.prototypes = Prototypes.of(np.arange(len(rows)), rows)

    def state_growth(self, model: int) -> tuple[int, int]:
        earlier = (self.plan.stages - 1) * self.factors.nbytes
        return earlier, earlier

    def _new_factors(self) -> Weights:
        return Weights(first_factors(self.settings.blocks, self.settings.rank, self._side, self.rng("factors")))

    def begin_stage(self) -> None:
        if self.stage:
            self.earlier = Arrays({x: np.concatenate([self.earlier[x], self.factors[x][None]]) for x in "ab"})
            self.factors = self._new_factors()

    def configure(self, client: int) -> Carriers:
        return {"factors": self.factors, "earlier": self.earlier.cached(self.stage), "classifier": self.prototypes}

    def expected(self, exchange: str) -> Carriers:
        return {"factors": self.factors, "prototypes": self.prototypes, "means": self.prototypes}

    def needs_each_reply(self) -> str:
        return "it weights each client's prototypes by their distances from the others' mean features"

    def aggregate(self, replies: Sequence[Reply]) -> None:
        self.factors = Weights.mean([reply["factors"] for reply in replies], self._shares(replies))
        classes, rows = _stacked(replies, "prototypes")
        held, means = _stacked(replies, "means")
        table = self.prototypes.rows.copy()
        for label in np.intersect1d(classes, held):
            candidates = rows[classes == label]
            weights = prototype_weights(candidates, means[held == label], self.settings.temperature)
            table[label] = (weights[:, None] * candidates).sum(0)
        self.prototypes = Prototypes.of(self.prototypes.classes, table)

    def evaluation_carriers(self, client: int) -> Carriers:
        return self.configure(client)


def _stacked(replies: Sequence[Reply], name: str) -> tuple[np.ndarray, np.ndarray]:
    uploads = [reply[name] for reply in replies]
    return np.concatenate([upload.classes for upload in uploads]), np.concatenate([upload.rows for upload in uploads])
