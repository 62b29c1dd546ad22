"""The server of TagFed (Wang et al., 2024) trains a model for each task on the features of the clients that are on it.

    L = a_s·BCE + (1 − a_s)·D(z_client, z)

Here BCE is the binary cross-entropy of the server's logits z with the labels, and D distils the uploaded logits
z_client into them. In a second exchange of the round, `distil`, each client gets the server's logits for its samples.

The client's half is in `clients/tagfed.py`. The mathematics is in `methods/tagfed/group_model.py` and
`methods/tagfed/layer_outputs.py`.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from hero_flwr import seeds
from hero_flwr.carriers import Arrays, Carrier, CarrierError, Carriers, Reply, Samples, Weights
from hero_flwr.config import TrainSettings
from hero_flwr.methods.tagfed import TagFedSettings
from hero_flwr.methods.tagfed.group_model import GroupModel, group_loss
from hero_flwr.methods.tagfed.layer_outputs import LayerOutput
from hero_flwr.strategies.families.server_training import ServerTraining
from hero_flwr.training.data import Batch, Shard
from hero_flwr.training.losses import Columns
from hero_flwr.training.optimizers import SGD

MAX_VALUE = 1e8
"""Of an uploaded feature or logit. A finite number can still overflow the server's variances."""


class TagFed(ServerTraining[TagFedSettings]):
    def setup(self) -> None:
        self._shape = LayerOutput(self.new_model(), self.settings.layer).shape(self.inputs)
        self.models: dict[int, Weights] = {}

    def state_growth(self, model: int) -> tuple[int, int]:
        """For each weight a client keeps its frozen value, its mask, a byte for its tag and one for each task."""
        tasks = len(self.plan.tasks)
        return tasks * Weights.of(self._model(0)).nbytes, 2 * model + (1 + tasks) * model // 4

    def configure(self, client: int) -> Carriers:
        return {"schedule": Arrays.of(tasks=np.int64(len(self.plan.met(client))))}

    def needs_each_reply(self) -> str:
        return "it trains on each client's own features and labels"

    def round(self, clients: Sequence[int]) -> None:
        replies = self.exchange("train", {client: self.configure(client) for client in clients})
        groups: dict[int, dict[int, Carrier]] = defaultdict(dict)
        for reply in (reply for reply in replies if reply.examples):
            groups[int(reply["task"]["id"])][reply.client] = reply["samples"]
        requests: dict[int, Carriers] = {}
        for task, uploads in sorted(groups.items()):
            for client, logits in zip(uploads, self.train_group_model(task, list(uploads.values())), strict=True):
                requests[client] = {"logits": Arrays.of(rows=logits)}
        if requests:
            self.exchange("distil", requests)

    def train_group_model(self, task: int, uploads: Sequence[Carrier]) -> Sequence[Tensor]:
        """Train the task's model on a group's uploads, and give its logits for the rows of each."""
        features, teacher, labels = (
            torch.from_numpy(np.concatenate([upload[name] for upload in uploads])).to(self.device)
            for name in ("features", "logits", "labels")
        )
        settings, model, pool = self.settings, self._model(task), Shard(features, labels, nn.Identity())
        columns = Columns(list(self.plan.tasks[task].classes), self.inputs.classes, self.device)

        def loss(batch: Batch) -> Tensor:
            targets = columns.one_hot(batch.y)
            return group_loss(
                model(batch.x), targets, teacher[batch.index], settings.server_share, settings.temperature
            )

        order, rng = TrainSettings(batch_size=self.config.train.batch_size), self.rng(f"task {task}")
        batches = (batch for _ in range(settings.server_epochs) for batch in pool.epoch(order, rng))
        self.descend(model, batches, loss, SGD(model.parameters(), settings.server_lr, 0, settings.server_weight_decay))
        self.models[task] = Weights.of(model.eval())
        with torch.no_grad():
            logits = torch.cat([model(batch.x) for batch in pool.in_order()])
        self.record("server_train_accuracy", 100 * float((columns.index[logits.argmax(1)] == labels).float().mean()))
        return logits.split([len(upload["labels"]) for upload in uploads])

    def _model(self, task: int) -> GroupModel:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seeds.derive(self.config.seed, "init", "group model", task))
            model = GroupModel(self._shape, self.settings.server_width, len(self.plan.tasks[task].classes))
        if task in self.models:
            self.models[task].load_into(model)
        return model.to(self.device)

    def end_stage(self) -> None:
        """A model that every client has passed is never read again, and would only enlarge each checkpoint."""
        ahead = {task for order in self.plan.orders for task in order[self.stage + 1 :]}
        self.models = {task: weights for task, weights in self.models.items() if task in ahead}

    def check_reply(self, exchange: str, reply: Reply) -> None:
        """`expected` cannot express this, since the columns and the labels depend on the client's task."""
        if exchange != "train" or not reply.examples:
            return
        task, upload = self.plan.orders[reply.client][self.stage], reply["samples"]
        classes = self.plan.tasks[task].classes
        reply["task"].check_like(Arrays.of(id=np.int64(task)))
        if reply["task"]["id"] != task:
            raise CarrierError(f"it names task {reply['task']['id']}, but the client is on task {task}")
        if not isinstance(upload, Samples) or not upload.count:
            raise CarrierError("it does not hold at least one sample")
        features, logits = np.empty((0, *self._shape), np.float32), np.empty((0, len(classes)), np.float32)
        upload.check_like(Samples.of(features=features, logits=logits, labels=np.empty(0, np.int64)))
        if not np.isin(upload["labels"], classes).all():
            raise CarrierError(f"it has a label that is not a class of task {task}")
        for name in ("logits", "features"):
            if max(upload[name].max(), -upload[name].min()) > MAX_VALUE:
                raise CarrierError(f"{name} has values beyond ±{MAX_VALUE:.0e}; a lower train.lr may help")
