"""The server of LGA (Dong et al., 2023) picks the teacher among the aggregates of a stage's late rounds.

It takes the one whose head is most accurate on noisy copies f + r·v_c ⊙ n of the features f of the rebuilt images. Here
n is standard normal, v_c is the square of class c's variance in each feature, and the radius r is measured on the
clients after the first stage. The proxy server that rebuilds the images is in `strategies/families/proxy.py`.

The client's half is in `clients/lga.py`. The mathematics is in `methods/lga/feature_noise.py`.
"""

import math

import numpy as np
import torch
from torch import nn

from hero_flwr.carriers import Arrays, CarrierError, Carriers, Reply
from hero_flwr.methods.lga import LGASettings
from hero_flwr.methods.lga.feature_noise import bounded_noise
from hero_flwr.models import Model
from hero_flwr.strategies.families.proxy import ProxyServer
from hero_flwr.training.data import Shard
from hero_flwr.training.evaluation import count_correct
from hero_flwr.training.features import all_features
from hero_flwr.training.losses import Columns


class LGA(ProxyServer[LGASettings]):
    def setup(self) -> None:
        super().setup()
        self.radius = self.settings.radius

    def expected(self, exchange: str) -> Carriers:
        if exchange == "spread":
            return {"spread": Arrays.of(total=np.float32(0), classes=np.int32(0))}
        return super().expected(exchange)

    def check_reply(self, exchange: str, reply: Reply) -> None:
        super().check_reply(exchange, reply)
        if exchange == "spread":
            spread, most = reply["spread"], len(self.plan.seen_classes(reply.client, 0))
            if spread["total"] < 0 or not 0 <= spread["classes"] <= most:
                raise CarrierError("it has a negative spread, or an impossible number of classes")

    def end_stage(self) -> None:
        super().end_stage()
        if self.stage == 0 and self.plan.stages > 1:
            self._measure_radius()

    def is_candidate(self) -> bool:
        rounds = self.plan.rounds
        return (self.round_number - 1) % rounds >= math.floor(self.settings.unscored * rounds + 1e-9)

    def score(self, model: Model, monitor: Shard, columns: Columns) -> float:
        copies = self.noisy_copies(Shard(all_features(model, monitor), monitor.y, nn.Identity()))
        return 100 * count_correct(model.head, copies, columns) / len(copies)

    def noisy_copies(self, features: Shard) -> Shard:
        """f + r·v_c ⊙ n, where v_c is the square of the class's variance in each feature."""
        parts, rng = [], self.rng("noise")
        for label in features.y.unique():
            members = features[features.y == label]
            v = members.x.double().var(0, correction=int(len(members) > 1)).square().cpu().numpy()
            x, y = (part.repeat_interleave(self.settings.copies, 0) for part in (members.x, members.y))
            noise = bounded_noise(self.radius * v, len(y), self.settings.noise_bound * v.sum(), rng)
            parts.append((x + torch.from_numpy(noise).to(x), y))
        return Shard(torch.cat([x for x, _ in parts]), torch.cat([y for _, y in parts]), features.normalize)

    def _measure_radius(self) -> None:
        """r² is the mean of trace(Cov_c) / d over every client's classes in its first task."""
        total, classes = 0.0, 0
        for reply in self.exchange(
            "spread", {client: {"weights": self.weights} for client in range(self.plan.clients)}
        ):
            spread, count = float(reply["spread"]["total"]), int(reply["spread"]["classes"])
            total, classes = total + spread, classes + count
        if classes:
            self.radius = math.sqrt(total / classes)
        self.record("radius", self.radius)
