"""The server of our approximation of pFedMxF (Zhang et al., 2025) collects coefficients without averaging them.

Each pair of a client and a stage has a slot of its own, into which its upload is written. Each row of the head is
averaged over the participants that hold its class, weighted by their samples of that class.

The client's half is in `clients/pfedmxf.py`. The mathematics is in `methods/pfedmxf/frequencies.py`.
"""

from collections.abc import Sequence

import numpy as np

from hero_flwr.carriers import Arrays, Carriers, Prototypes, Reply, Samples, Weights
from hero_flwr.errors import InputError
from hero_flwr.methods.families.adapters import adapted_width
from hero_flwr.methods.pfedmxf import PFedMxFSettings
from hero_flwr.methods.pfedmxf.frequencies import shuffled_frequencies
from hero_flwr.strategies.families.averaging import Averaging


class PFedMxF(Averaging[PFedMxFSettings]):
    def setup(self) -> None:
        settings, slots = self.settings, self.plan.clients * self.plan.stages
        room = len(shuffled_frequencies(adapted_width(self.new_model(), settings.blocks), self.config.seed))
        if settings.frequencies * slots > room:
            fix = f"Set it to at most {room // slots}" if room >= slots else "Use fewer clients or tasks"
            raise InputError(
                f"method.frequencies={settings.frequencies} does not fit: this ViT's weights have {room:,} "
                f"frequencies for {self.plan.clients} clients in {self.plan.stages} stages. {fix}, or use a wider ViT."
            )
        self._template = np.zeros((settings.blocks, 2, settings.frequencies), np.float32)
        self.earlier = self.current = Samples.of(slots=np.zeros(0, np.int64), coefficients=self._template[None][:0])
        rows = self.rng("head").uniform(-1, 1, (self.inputs.classes, self.width)) / np.sqrt(self.width)
        self.head = Prototypes.of(np.arange(len(rows)), rows.astype(np.float32))

    def state_growth(self, model: int) -> tuple[int, int]:
        slots = self.plan.clients * self.plan.stages * self._template.nbytes
        return slots, slots

    def begin_stage(self) -> None:
        self.earlier = Samples({k: np.concatenate([v, self.current[k]]) for k, v in self.earlier.arrays.items()})
        self.current = Samples({name: array[:0] for name, array in self.current.arrays.items()})

    def configure(self, client: int) -> Carriers:
        return {"earlier": self.earlier.cached(self.stage), "current": self.current, "classifier": self.head}

    def expected(self, exchange: str) -> Carriers:
        counts = Arrays.of(counts=np.zeros(self.inputs.classes, np.int64))
        return {"coefficients": Weights({"coefficients": self._template}), "rows": self.head, "counts": counts}

    def needs_each_reply(self) -> str:
        return "it keeps each client's coefficients in a slot of their own"

    def aggregate(self, replies: Sequence[Reply]) -> None:
        written = dict(zip(self.current["slots"].tolist(), self.current["coefficients"], strict=True))
        for reply in replies:
            written[self.stage * self.plan.clients + reply.client] = reply["coefficients"]["coefficients"]
        slots = sorted(written)
        self.current = Samples.of(slots=np.array(slots, np.int64), coefficients=np.stack([written[s] for s in slots]))
        counts = [np.maximum(reply["counts"]["counts"][reply["rows"].classes], 1) for reply in replies]
        shares = None if self._weighting == "equal" else counts
        self.head = self.head.updated(Prototypes.mean([reply["rows"] for reply in replies], shares))

    def evaluation_carriers(self, client: int) -> Carriers:
        return self.configure(client)
