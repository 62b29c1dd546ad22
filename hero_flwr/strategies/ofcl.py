"""The server of O-FCL (Serra and Buettner, 2025) averages the models class by class, and smooths the result.

    w ← (w + mean_c m_c) / 2

Here w is the global model, and m_c is the mean, weighted by samples, of the models whose clients report the class c.
The first aggregation takes mean_c m_c alone.

The client's half is in `clients/ofcl.py`.
"""

from collections.abc import Sequence

import numpy as np

from hero_flwr.carriers import Arrays, Carriers, Reply, Weights
from hero_flwr.methods.ofcl import OFCLSettings
from hero_flwr.strategies.fedavg import FedAvg


class OFCL(FedAvg[OFCLSettings]):
    def setup(self) -> None:
        super().setup()
        self.aggregated = False

    def configure(self, client: int) -> Carriers:
        """The clock says how many of the rounds that the client spends on its task have begun."""
        order, rounds = list(self.plan.orders[client]), self.config.stream.rounds
        task = order[self.stage]
        clock = Arrays.of(round=self.round_number - order.index(task) * rounds, rounds=order.count(task) * rounds)
        return {**super().configure(client), "clock": clock}

    def expected(self, exchange: str) -> Carriers:
        return {**super().expected(exchange), "classes": Arrays.of(mask=np.zeros(self.inputs.classes, bool))}

    def needs_each_reply(self) -> str:
        return "it weights each model by which classes its client has, compared with the others"

    def aggregate(self, replies: Sequence[Reply]) -> None:
        mass = np.array([reply["classes"]["mask"] * float(self._share(reply)) for reply in replies])
        mass = mass[:, mass.any(0)]
        if mass.size:
            mean = Weights.mean([reply["weights"] for reply in replies], (mass / mass.sum(0)).sum(1))
            self.weights = Weights.mean([self.weights, mean]) if self.aggregated else mean
            self.aggregated = True
