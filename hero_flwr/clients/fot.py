"""The client of Federated Orthogonal Training (Bakman et al., 2024) trains as in FedAvg, without any projection.

At a stage's end, it takes the part R = X − O·Oᵀ·X of each layer's inputs X that lies outside the server's basis O. It
uploads the sketch R·Z, where Z is standard normal, and the ratio ‖R‖/‖X‖.

The server's half is in `strategies/fot.py`. The mathematics is in `methods/fot/subspaces.py`.
"""

import numpy as np
from torch import Tensor, nn

from hero_flwr.carriers import Arrays, Carriers, Parcel
from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.methods.fot import FOTSettings
from hero_flwr.methods.fot.subspaces import matrix_layers, sketch_inputs
from hero_flwr.training.data import Batch
from hero_flwr.training.loop import batch_norms


class FOTClient(FedAvgClient[FOTSettings]):
    def receive(self, carriers: Parcel) -> None:
        super().receive(carriers)
        self.fixed_norms: list[nn.Module] = []
        if self.stage and self.settings.freeze_others:  # the server would drop their changes
            layers = matrix_layers(self.model)
            for name, parameter in self.model.named_parameters():
                if name.rpartition(".")[0] not in layers:
                    parameter.requires_grad_(False)
            self.fixed_norms = batch_norms(self.model)

    def loss(self, batch: Batch) -> Tensor:
        for layer in self.fixed_norms:  # the loop has put them in training mode
            layer.eval()
        return super().loss(batch)

    def on_sketch(self, carriers: Parcel) -> Carriers:
        self.receive(carriers)
        self.examples = len(self.shard)
        bases = {name: self.tensor(basis) for name, basis in carriers["bases"].arrays.items()}
        sketches = sketch_inputs(self.model, self.shard, bases, self.settings.sketch_width)
        return {
            "sketches": Arrays({name: sketch.matrix.cpu().numpy() for name, sketch in sketches.items()}),
            "ratios": Arrays({name: np.array(sketch.ratio, np.float32) for name, sketch in sketches.items()}),
        }
