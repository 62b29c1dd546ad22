"""The server of FedL2G (Zhang et al., 2024) takes a gradient step on the guiding vectors V, one for each class.

    V ← V − η_s·clip(G)

Each row of G is the mean gradient over the clients that sent that row. The clip limits the norm of the whole matrix,
and η_s is `method.server_lr`.

The client's half is in `clients/fedl2g.py`.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from hero_flwr.carriers import Arrays, Carriers, ClassRows, Reply
from hero_flwr.errors import InputError, listing
from hero_flwr.methods.fedl2g import FedL2GSettings
from hero_flwr.strategies.families.averaging import PlainMean


class FedL2G(PlainMean[FedL2GSettings]):
    def setup(self) -> None:
        widths = sorted(set(self._context.widths))
        if self.settings.guide == "features" and len(widths) > 1:
            raise InputError(
                f"method.guide=features needs one feature width, but the clients have {listing(widths)}. "
                "Give them one width (model.feature_dim), or set method.guide=logits."
            )
        classes = self.inputs.classes
        width = self.width if self.settings.guide == "features" else classes
        self.guides = self.rng("guides").standard_normal((classes, width), np.float32)
        self.updated = np.zeros(classes, bool)

    def configure(self, client: int) -> Carriers:
        warming_up = self.round_number <= self.settings.warmup_rounds
        status = Arrays.of(warming_up=warming_up, updated=self.updated)
        return {"guides": Arrays.of(guides=self.guides), "status": status}

    def expected(self, exchange: str) -> Carriers:
        return {"gradients": ClassRows.empty(self.guides.shape[1])}

    def summed(self, exchange: str) -> Mapping[str, str]:
        return {"gradients": self._weighting}

    def aggregate(self, replies: Sequence[Reply]) -> None:
        mean = ClassRows.mean([reply["gradients"] for reply in replies], self._row_shares(replies, "gradients"))
        gradient, known = mean.dense(self.inputs.classes)
        norm = float(np.sqrt(np.square(gradient, dtype=np.float64).sum()))
        self.record("guide_gradient_norm", norm)
        rate = self.settings.server_lr * self.settings.clip / max(norm, self.settings.clip)
        self.guides = (self.guides - rate * gradient.astype(np.float64)).astype(np.float32)
        self.updated = self.updated | known.any(axis=1)
