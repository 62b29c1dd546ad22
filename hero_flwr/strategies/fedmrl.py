"""The server of FedMRL (Yi et al., 2024) averages the small shared model, which is called the auxiliary model here.

Clients need that model in order to predict, so it is also sent for evaluation.

The client's half is in `clients/fedmrl.py`. The mathematics is in `methods/fedmrl/fusion.py`.
"""

from collections.abc import Mapping, Sequence

from hero_flwr.carriers import AuxiliaryModel, Carriers, Reply
from hero_flwr.errors import InputError
from hero_flwr.methods.fedmrl import FedMRLSettings
from hero_flwr.methods.fedmrl.fusion import narrowed
from hero_flwr.models import Model
from hero_flwr.strategies.fml import FML


class FedMRL(FML[FedMRLSettings]):
    def setup(self) -> None:
        narrowest = min(self._context.widths)
        if self.settings.auxiliary_dim > narrowest:
            raise InputError(
                f"method.auxiliary_dim={self.settings.auxiliary_dim} exceeds the {narrowest} features of a client's "
                "model. Lower it, or raise model.feature_dim."
            )
        super().setup()

    def state_growth(self, model: int) -> tuple[int, int]:
        """A client keeps its projector."""
        return 0, 4 * self.width * (self.width + self.settings.auxiliary_dim)

    def new_auxiliary_model(self) -> Model:
        model = super().new_auxiliary_model()
        return narrowed(model, self.settings.auxiliary_dim, self.inputs.classes, self.config.seed)

    def summed(self, exchange: str) -> Mapping[str, str]:
        return {"auxiliary": "examples" if self.settings.weighting == "counts" else "equal"}

    def aggregate(self, replies: Sequence[Reply]) -> None:
        counts = [reply.examples for reply in replies] if self.settings.weighting == "counts" else None
        self.auxiliary = AuxiliaryModel.mean([reply["auxiliary"] for reply in replies], counts)

    def evaluation_carriers(self, client: int) -> Carriers:
        return self.configure(client)
