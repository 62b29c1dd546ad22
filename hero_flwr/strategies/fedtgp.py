"""The server of FedTGP (Zhang et al., 2024) trains the global prototypes to lie a margin apart.

The prototype of class c is P_c = φ(e_c), with an embedding e and a two-layer network φ that only the server holds. Both
are trained to classify the uploaded class means by their distance from the prototypes, with a margin δ added to the
distance from the right one. δ is the largest distance from a class's mean upload to its nearest neighbour, and at most
`method.margin_cap`.

The client's half is in `clients/fedtgp.py`. The mathematics is in `methods/fedtgp/margin.py`.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hero_flwr.carriers import Carriers, Prototypes, Reply
from hero_flwr.methods.fedtgp import FedTGPSettings
from hero_flwr.methods.fedtgp.margin import margin_loss, widest_gap
from hero_flwr.strategies.families.server_training import PrototypeTraining
from hero_flwr.training.data import Batch
from hero_flwr.training.losses import Columns


class FedTGP(PrototypeTraining[FedTGPSettings]):
    def setup(self) -> None:
        super().setup()
        width = self.width
        layers = [nn.Embedding(self.inputs.classes, width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)]
        self.network = nn.Sequential(*layers).to(self.device)
        self.table = Prototypes.empty(width)
        self.margin = 0.0

    def configure(self, client: int) -> Carriers:
        return {"prototypes": self.table}

    def needs_each_reply(self) -> str:
        return "it trains the global prototypes on each client's own"

    def aggregate(self, replies: Sequence[Reply]) -> None:
        uploads = self.collect(replies)
        means = Prototypes.mean(uploads)
        if len(means.classes) > 1:
            self.margin = min(widest_gap(torch.tensor(means.rows)), self.settings.margin_cap)
        self.record("margin", self.margin)
        held = sorted({*self.table.classes.tolist(), *means.classes.tolist()})
        columns = Columns(held, self.inputs.classes, self.device)

        def loss(batch: Batch) -> Tensor:
            return margin_loss(batch.x, self.network(columns.index), columns.positions(batch.y), self.margin)

        self.fit(self.network, uploads, loss)
        self.table = Prototypes.of(held, self.network(columns.index))

    def evaluation_carriers(self, client: int) -> Carriers:
        return self.configure(client)
