"""The client of our approximation of pFedMxF (Zhang et al., 2025) adapts a frozen transformer at its own frequencies.

    W = W₀ + d·Re(IDFT2(S))

W₀ is a frozen d × d query or value weight, and IDFT2 is the inverse two-dimensional Fourier transform. The sparse
spectrum S holds the coefficients of all clients and stages. The client trains only its own of this stage, and the
head's rows of its task, by the cross-entropy of scaled cosines between features and rows.

The server's half is in `strategies/pfedmxf.py`. The mathematics is in `methods/pfedmxf/frequencies.py`.
"""

import numpy as np
import torch
from torch import Tensor

from hero_flwr.carriers import Arrays, Carriers, Parcel, Prototypes, Weights
from hero_flwr.clients.families.adapters import AdapterClient
from hero_flwr.methods.families.adapters import Scoring
from hero_flwr.methods.pfedmxf import PFedMxFSettings
from hero_flwr.methods.pfedmxf.frequencies import FrequencyAdapter, slot_positions, weight_change
from hero_flwr.models.frozen import vit_of
from hero_flwr.training.data import Batch
from hero_flwr.training.vectors import cosines


class PFedMxFClient(AdapterClient[PFedMxFSettings]):
    def read_adapter(self, carriers: Parcel) -> FrequencyAdapter:
        settings, width = self.settings, vit_of(self.model).width
        slots, values = (
            np.concatenate([carriers["earlier"][name], carriers["current"][name]]) for name in ("slots", "coefficients")
        )
        slot = self.stage * (self.config.stream.clients or 1) + self.id
        own = slots == slot

        def positions(chosen: np.ndarray) -> Tensor:
            return self.tensor(slot_positions(chosen, settings.frequencies, width, self.config.seed))

        others = weight_change(self.tensor(values[~own]).permute(1, 2, 0, 3).flatten(2), positions(slots[~own]), width)
        return FrequencyAdapter(self.tensor(values[own].sum(0)), positions(np.array([slot])), others)

    def scoring(self) -> Scoring:
        scale = self.settings.scale
        return lambda features, rows: scale * cosines(features, rows)

    def loss(self, batch: Batch) -> Tensor:
        return self.columns.cross_entropy(self.scoring()(self.features(batch.x), self.rows()), batch.y)

    def send(self) -> Carriers:
        counts = torch.bincount(self.shard.y, minlength=self.inputs.classes)
        held = counts.nonzero().flatten()
        return {
            "coefficients": Weights.of(self.adapter),
            "rows": Prototypes.of(held, self.rows()[held]),
            "counts": Arrays.of(counts=counts),
        }
