"""The client of FedALA (Zhang et al., 2023) starts each round from a learned blend of its own and the global model.

    t = u + (g − u)·W
    W ← clip(W − η·∂CE/∂t·(g − u), 0, 1)

Here u holds the client's top layers as it last trained them, g the global ones, and W a share for each entry. CE is the
cross-entropy on a random part of the client's samples, and η is `method.eta`. The first blend repeats its pass until
the loss settles, and later ones make one pass. The lower layers are the global model's.

The server's half is in `strategies/fedala.py`. The mathematics is in `methods/fedala/local_aggregation.py`.
"""

import torch
from torch import Tensor, nn

from hero_flwr.carriers import Carriers, Parcel
from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.methods.fedala import FedALASettings
from hero_flwr.methods.fedala.local_aggregation import Blend, has_settled, top_parameters
from hero_flwr.training.data import Batch, Shard
from hero_flwr.training.differentiation import differentiable_in_evaluation
from hero_flwr.training.features import all_features


class FedALAClient(FedAvgClient[FedALASettings]):
    """Starts from the global model, with its top layers blended with the client's own.

    The state holds `own`, those layers as last trained, and from the first blend on its `shares`.
    """

    def receive(self, carriers: Parcel) -> None:
        super().receive(carriers)
        if shares := self.blend():
            self.state["shares"] = shares

    def send(self) -> Carriers:
        if self.examples:
            self.state["own"] = [p.detach().clone() for p in top_parameters(self.model, self.settings.depth)]
        return super().send()

    def predictor(self, carriers: Parcel) -> nn.Module:
        model = super().predictor(carriers)
        self.blend()
        return model

    def blend(self) -> list[Tensor]:
        """Turn the global model into the blend, and return the new shares. A client that never trained has none."""
        if not self.state.get("own"):
            return []
        settings, first = self.settings, "shares" not in self.state
        own = [tensor.to(self.device) for tensor in self.state["own"]]
        shares = [torch.ones_like(t) for t in own] if first else [t.to(self.device) for t in self.state["shares"]]
        blend = Blend(top_parameters(self.model, settings.depth), own, shares)
        module, data = self._blended_part(self.subset())
        if not len(data):
            return [] if first else blend.shares

        def loss(batch: Batch) -> Tensor:
            return self.columns.cross_entropy(module(batch.x), batch.y)

        indices = torch.arange(len(data), device=self.device).split(self.config.train.batch_size)
        losses: list[float] = []
        with differentiable_in_evaluation(module.eval()):
            for _ in range(settings.max_passes if first else 1):
                losses.append(blend.learn(map(data.batch, indices), loss, settings.eta))
                if has_settled(losses, settings.window, settings.threshold):
                    break
        self.metrics["blend_passes"] = len(losses)
        self.metrics["global_share"] = float(torch.cat([share.flatten() for share in blend.shares]).mean())
        return blend.shares

    def subset(self) -> Shard:
        """The samples that the shares are learned on."""
        data = self.training_data()
        size = max(2, int(self.settings.sample_share * len(data)))
        return data[self.tensor(self.rng("blend").permutation(len(data))[:size])]

    def _blended_part(self, data: Shard) -> tuple[nn.Module, Shard]:
        """A module and its inputs. If only the head is blended, the features are computed once for all passes."""
        if self.settings.depth:
            return self.model, data
        return self.model.head, Shard(all_features(self.model, data), data.y, nn.Identity())
