"""The server of FedCBDR (Qi et al., 2025) averages as in FedAvg, and chooses the samples to replay at a stage's end.

1. In the exchange `features`, each client uploads its masked features.
2. The server stacks them and takes the singular value decomposition U·Σ·Vᵀ.
3. In `leverage`, each client gets its rows of U and returns a leverage score for each sample.
4. The server draws B samples in proportion to the scores, and names them in `keep`.

B is the budget of the whole federation for one stage.

The client's half is in `clients/fedcbdr.py`. The mathematics is in `methods/fedcbdr/leverage.py`.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from hero_flwr.carriers import Arrays, CarrierError, Carriers, Reply, Samples
from hero_flwr.errors import RunError, listing
from hero_flwr.methods.fedcbdr import SECRET, FedCBDRSettings
from hero_flwr.methods.fedcbdr.leverage import draw, left_singular_blocks
from hero_flwr.strategies.fedavg import FedAvg


class FedCBDR(FedAvg[FedCBDRSettings]):
    def expected(self, exchange: str) -> Carriers:
        if exchange == "features":
            masked = np.empty((0, self.width), np.float32)
            return {"features": Samples.of(masked=masked), "mask_mark": Arrays.of(mark=np.int64(0))}
        if exchange == "leverage":
            return {"leverage": Samples.of(scores=np.empty(0, np.float32))}
        return super().expected(exchange)

    def check_reply(self, exchange: str, reply: Reply) -> None:
        if exchange == "leverage":
            scores = reply["leverage"]["scores"]
            if len(scores) != self._rows[reply.client] or not ((scores >= 0) & (scores <= 1.001)).all():
                raise CarrierError("it does not have one leverage score from 0 to 1 for each sample")

    def needs_each_reply(self) -> str:
        return "it chooses samples to replay from each client's own features"

    def end_stage(self) -> None:
        budget = self.settings.per_stage
        if budget is None:
            budget = self.config.train.replay * self.plan.clients // len(self.plan.tasks)
        ending = [client for client in range(self.plan.clients) if self.plan.ends_task(client, self.stage)]
        budget = -(-budget * len(ending) // self.plan.clients)  # their share, rounded up
        if budget and self.stage + 1 < self.plan.stages and (features := self._masked_features(ending)):
            scores = self._scores(left_singular_blocks(features))
            chosen = draw(scores, budget, self.rng("replay")) if scores else {}
            self.exchange("keep", {client: {"chosen": Arrays.of(rows=rows)} for client, rows in chosen.items()})
            self.record("samples_kept", sum(map(len, chosen.values())))

    def _masked_features(self, clients: Sequence[int]) -> dict[int, np.ndarray]:
        replies = self.exchange("features", {client: self.configure(client) for client in clients})
        marks = {reply.client: int(reply["mask_mark"]["mark"]) for reply in replies}
        if odd := [client for client, mark in marks.items() if mark != marks[replies[0].client]]:
            raise RunError(
                f"client {listing(odd)} masks features with another {SECRET} than client {replies[0].client}. "
                "Give all sites the same value, or none"
            )
        return {reply.client: reply["features"]["masked"] for reply in replies if reply["features"].count}

    def _scores(self, blocks: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]:
        self._rows = {client: len(u) for client, u in blocks.items()}
        replies = self.exchange("leverage", {client: {"basis": Samples.of(rows=u)} for client, u in blocks.items()})
        return {reply.client: reply["leverage"]["scores"] for reply in replies}
