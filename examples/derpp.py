"""DER++ (Buzzega et al., 2020) on the clients of FedAvg."""

from torch.nn.functional import mse_loss

from hero_flwr import Method, setting
from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.methods.base import Assumptions
from hero_flwr.methods.fedavg import FedAvgSettings
from hero_flwr.strategies.fedavg import FedAvg


class DerSettings(FedAvgSettings):
    alpha: float = setting(0.1, "The weight of matching the stored logits.", ge=0)
    beta: float = setting(0.5, "The weight of the stored labels. At 0, this is plain DER.", ge=0)
    replay_batch: int = setting(32, "Samples that are drawn from the memory for each term.", ge=1)


class DerClient(FedAvgClient):
    online_memory = True

    def loss(self, batch):
        settings = self.settings
        logits = self.model(batch.x)
        loss = self.columns.cross_entropy(logits, batch.y)
        if len(self.memory):
            old = self.memory.sample(settings.replay_batch)
            loss = loss + settings.alpha * mse_loss(self.model(old.x), old["logits"])
            old = self.memory.sample(settings.replay_batch)
            loss = loss + settings.beta * self.columns.cross_entropy(self.model(old.x), old.y)
        self.memory.observe(batch, logits=logits)
        return loss


METHOD = Method(
    name="derpp",
    strategy=FedAvg,
    client=DerClient,
    settings=DerSettings,
    defaults={"train.replay": 200, "train.replay_policy": "reservoir"},
    scored="global",
    needs=["same_model"],
    assumptions=Assumptions(replay=True),
)
