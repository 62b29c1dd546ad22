"""The server of Federated Orthogonal Training (Bakman et al., 2024) projects each layer's mean update U.

    U ← U − U·O·Oᵀ

The orthonormal columns of O span the layer's inputs in earlier stages. At a stage's end, the server sums the clients'
sketches of the inputs that O does not yet cover, and adds the leading singular vectors of that sum to O.

The client's half is in `clients/fot.py`. The mathematics is in `methods/fot/subspaces.py`.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from hero_flwr.carriers import Arrays, Carriers, Reply, Weights
from hero_flwr.errors import InputError
from hero_flwr.methods.fot import FOTSettings
from hero_flwr.methods.fot.subspaces import grown_basis, matrix_layers, projected_layer, sketch_shape
from hero_flwr.strategies.fedavg import FedAvg

MAX_SKETCH_MIB = 512
"""Of one client's upload. The server holds those of all participants at once."""


class FOT(FedAvg[FOTSettings]):
    def setup(self) -> None:
        super().setup()
        layers = matrix_layers(self.new_model())
        self._shapes = {
            name: sketch_shape(layer, self.settings.sketch_width)
            for name, layer in layers.items()
            if self.settings.project_head or name.partition(".")[0] != "head"
        }
        self._others = [key for key in self.weights.arrays if key.rpartition(".")[0] not in layers]
        self._require_feasible()
        self.bases = Arrays({name: np.empty((width, 0), np.float32) for name, (width, _) in self._shapes.items()})

    def state_growth(self, model: int) -> tuple[int, int]:
        """A basis is taken to span half of the inputs of its layer."""
        return 4 * sum(width**2 for width, _ in self._shapes.values()) * (self.plan.stages > 1) // 2, 0

    def expected(self, exchange: str) -> Carriers:
        if exchange != "sketch":
            return super().expected(exchange)
        return {
            "sketches": Arrays({name: np.empty(shape, np.float32) for name, shape in self._shapes.items()}),
            "ratios": Arrays({name: np.empty((), np.float32) for name in self._shapes}),
        }

    def summed(self, exchange: str) -> Mapping[str, str]:
        return {"sketches": "total", "ratios": "examples"} if exchange == "sketch" else super().summed(exchange)

    def aggregate(self, replies: Sequence[Reply]) -> None:
        old, new = self.weights.arrays, dict(self._weighted_mean(replies, "weights").arrays)
        for name, basis in self.bases.arrays.items():
            if basis.size:
                new |= projected_layer(name, old, new, basis)
        if self.stage and self.settings.freeze_others:
            new |= {key: old[key] for key in self._others}
        self.weights = Weights(new)

    def end_stage(self) -> None:
        if self.stage + 1 < self.plan.stages:
            request = {"weights": self.weights, "bases": self.bases}
            everyone = self.settings.sketchers == "all"
            clients = range(self.plan.clients) if everyone else self.plan.participation[self.stage][-1]
            replies = self.exchange("sketch", dict.fromkeys(clients, request))
            if replies := [reply for reply in replies if reply.examples]:
                self.grow(replies)

    def grow(self, replies: Sequence[Reply]) -> None:
        bases, counts = {}, [reply.examples for reply in replies]
        for name, basis in self.bases.arrays.items():
            sketch = sum((reply["sketches"][name] for reply in replies), np.zeros(self._shapes[name]))
            ratio = np.average([reply["ratios"][name].clip(0, 1) for reply in replies], weights=counts)
            bases[name] = grown_basis(basis, sketch, float(ratio), self._threshold(self.stage))
            self.record(f"locked_share/{name}", bases[name].shape[1] / len(basis))
        self.bases = Arrays(bases)

    def _threshold(self, stage: int) -> float:
        return self.settings.threshold + stage * self.settings.threshold_step

    def _require_feasible(self) -> None:
        if not self._shapes:
            raise InputError(
                "fot finds no Linear or Conv2d layer to project. Set method.project_head=true, or another model.name."
            )
        if self.plan.stages < 2:
            return
        if (last := self._threshold(self.plan.stages - 2)) >= 1:
            raise InputError(
                f"method.threshold would reach {last:.4g} within {self.plan.stages} stages, and must stay under 1. "
                "Lower it, or method.threshold_step."
            )
        if (size := 4 * sum(map(math.prod, self._shapes.values())) / 2**20) > MAX_SKETCH_MIB:
            raise InputError(
                f"A client's sketches would take {size:.0f} MiB, over the limit of {MAX_SKETCH_MIB} MiB. "
                "Lower method.sketch_width, or set a model.name with narrower layers."
            )
