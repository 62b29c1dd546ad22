"""A method in one file: hero run method.name=examples/own_method.py:METHOD method.strength=0.5

Clients share the mean feature of each class that they hold, so each sends its own number of rows.
Their features are turned toward the shared means by a cosine loss.
"""

from torch.nn.functional import cosine_similarity

from hero_flwr import Client, Method, Settings, Strategy, setting
from hero_flwr.carriers import Prototypes
from hero_flwr.training.prototypes import ClassMeans


class CosineSettings(Settings):
    strength: float = setting(1.0, "The weight of the cosine loss.", source="our choice", ge=0)


class CosineStrategy(Strategy):
    def setup(self):
        self.table = Prototypes.empty(self.width)  # attributes are checkpointed

    def configure(self, client):
        return {"directions": self.table}

    def aggregate(self, replies):
        self.table = self.table.updated(Prototypes.mean([reply["directions"] for reply in replies]))


class CosineClient(Client):
    def receive(self, carriers):
        self.targets, self.known = map(self.tensor, carriers["directions"].dense(self.inputs.classes))
        self.means = ClassMeans(self.inputs.classes, self.model.width, self.device)

    def loss(self, batch):
        features = self.model.features(batch.x)
        self.means.add(features, batch.y)
        turn = (1 - cosine_similarity(features, self.targets[batch.y])) * self.known[batch.y, 0]
        return self.columns.cross_entropy(self.model.head(features), batch.y) + self.settings.strength * turn.mean()

    def send(self):
        return {"directions": Prototypes.of(*self.means.result())}


METHOD = Method(
    name="cosine", strategy=CosineStrategy, client=CosineClient, settings=CosineSettings, needs=["same_features"]
)
