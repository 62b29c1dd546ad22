"""The client of PILoRA (Guo et al., 2024) trains this stage's low-rank factors A and B, and its task's prototypes.

    L = CE(−D, y) + λ·D_y + γ·Σ_i |A_i·Aᵀ|₁ + β·|A|₁

Here D holds the distances from a sample's features to each class's prototype, y is its label, and CE is the
cross-entropy. The A_i are the frozen factors of earlier stages. The client uploads the factors, the prototypes and its
mean features of each class. The nearest prototype predicts.

The server's half is in `strategies/pilora.py`. The mathematics is in `methods/pilora/incremental_lora.py`.
"""

from torch import Tensor

from hero_flwr.carriers import Carriers, Parcel, Prototypes, Weights
from hero_flwr.clients.families.adapters import AdapterClient
from hero_flwr.methods.families.adapters import Scoring
from hero_flwr.methods.pilora import PILoRASettings
from hero_flwr.methods.pilora.incremental_lora import IncrementalLoRA, distances
from hero_flwr.training.data import Batch
from hero_flwr.training.prototypes import ClassMeans


class PILoRAClient(AdapterClient[PILoRASettings]):
    adapter: IncrementalLoRA

    def read_adapter(self, carriers: Parcel) -> IncrementalLoRA:
        a, b, earlier_a, earlier_b = (self.tensor(carriers[name][x]) for name in ("factors", "earlier") for x in "ab")
        return IncrementalLoRA(a, b, earlier_a, earlier_b, self.settings.merge == "factors")

    def scoring(self) -> Scoring:
        return lambda features, prototypes: -distances(features, prototypes)

    def receive(self, carriers: Parcel) -> None:
        super().receive(carriers)
        self.means = ClassMeans(self.inputs.classes, self.model.width, self.device)

    def loss(self, batch: Batch) -> Tensor:
        settings, features = self.settings, self.features(batch.x)
        self.means.add(features, batch.y)
        far = distances(features, self.rows())
        fit = self.columns.cross_entropy(-far, batch.y) + settings.pull * far.gather(1, batch.y[:, None]).mean()
        return fit + settings.orthogonality * self.adapter.overlap() + settings.sparsity * self.adapter.a.abs().sum()

    def send(self) -> Carriers:
        return {
            "factors": Weights.of(self.adapter),
            "prototypes": Prototypes.of(self.rows.classes, self.rows.own),
            "means": Prototypes.of(*self.means.result()),
        }
