"""The server of FedOMG (Nguyen et al., 2025) tilts the mean update toward the client that it serves worst.

    w ← w + η·(D₀ + κ·‖D₀‖·Dₐ/‖Dₐ‖) / (1 + κ²)

Here w is the global model, D_k = w_k − w is the update of client k, and D₀ is the plain mean of the updates. The shares
a of Dₐ = Σ a_k·D_k minimise Dₐ·D₀ + κ·‖D₀‖·‖Dₐ‖. This covers the trainable parameters, and buffers are averaged by
samples. With `method.weighting=counts`, each D_k is first scaled by its client's samples over their mean number.

The client's half is in `clients/fedomg.py`. The mathematics is in `methods/families/gradient_matching.py`.
"""

from collections.abc import Sequence
from typing import TypeVar

from hero_flwr.carriers import Reply, Weights
from hero_flwr.methods.families.gradient_matching import GradientMatching
from hero_flwr.methods.fedomg import FedOMGSettings
from hero_flwr.strategies.families.updates import UpdateVectorFedAvg
from hero_flwr.training.vectors import load_parameters

G = TypeVar("G", bound=FedOMGSettings)


class FedOMG(UpdateVectorFedAvg[G]):
    _usual_weighting = "equal"

    def needs_each_reply(self) -> str:
        return "it compares the clients' own updates"

    def aggregate(self, replies: Sequence[Reply]) -> None:
        settings, start = self.settings, self._vector(self.weights)
        matching = GradientMatching(settings.kappa, settings.solver_steps, settings.solver_lr, settings.solver_momentum)
        updates, counts = self.updates(replies), [reply.examples for reply in replies]
        if self._weighting != "equal":
            updates *= updates.new_tensor(counts)[:, None] * len(counts) / sum(counts)
        direction, shares = matching.direction(updates)
        Weights.mean([reply["weights"] for reply in replies], counts).load_into(self._model)
        load_parameters(self._model, start + settings.server_lr * direction)
        self.weights = Weights.of(self._model)
        self.record("largest_share", shares.max())
        self.record("favoured_client", replies[int(shares.argmax())].client)
