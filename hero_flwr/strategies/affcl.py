"""The server of AF-FCL (Wuerkaixi et al., 2024) averages the normalizing flow as well as the classifier.

Both means are weighted by the clients' numbers of samples. When a stage ends, copies of both are frozen, and they are
the teacher in the next stage.

The client's half is in `clients/affcl.py`. The mathematics is in `methods/affcl/flow.py`.
"""

from collections.abc import Mapping, Sequence

from hero_flwr.carriers import Arrays, Carrier, Carriers, Reply, Weights
from hero_flwr.errors import InputError
from hero_flwr.methods.affcl import MAX_WIDTH, AFFCLSettings
from hero_flwr.methods.affcl.flow import ConditionalFlow
from hero_flwr.strategies.families.distillation import DistillationFedAvg


class AFFCL(DistillationFedAvg[AFFCLSettings]):
    def setup(self) -> None:
        if not 2 <= self.width <= MAX_WIDTH:
            raise InputError(
                f"affcl's flow takes from 2 to {MAX_WIDTH} features, and the model has {self.width}. "
                "Set model.feature_dim within that range."
            )
        super().setup()
        s = self.settings
        flow = ConditionalFlow(self.width, self.inputs.classes, s.couplings, s.hidden, s.blocks, self.config.seed)
        self.flow = Weights.of(flow)

    def state_growth(self, model: int) -> tuple[int, int]:
        server, client = super().state_growth(model)
        return server + self.flow.nbytes, client + self.flow.nbytes

    def configure(self, client: int) -> Carriers:
        return {**super().configure(client), "flow": self.flow, "classes": Arrays.of(mask=self.trained)}

    def expected(self, exchange: str) -> Carriers:
        return {**super().expected(exchange), "flow": self.flow}

    def summed(self, exchange: str) -> Mapping[str, str]:
        return {**super().summed(exchange), "flow": self._weighting}

    def aggregate(self, replies: Sequence[Reply]) -> None:
        super().aggregate(replies)
        self.flow = self._weighted_mean(replies, "flow")

    def prepare_teacher(self) -> dict[str, Carrier]:
        return {**super().prepare_teacher(), "teacher_flow": self.flow}
