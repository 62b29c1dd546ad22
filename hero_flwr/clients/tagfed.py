"""The client of TagFed (Wang et al., 2024) trains the current task's sub-model in two halves of a round.

1. It minimises the binary cross-entropy BCE, and uploads every sample's features, logits and label.
2. It minimises a_c·BCE + (1 − a_c)·D(z_server, z), where D distils the server's logits into its own.

After its first rounds on a task, it prunes the sub-model to leave weights free for later tasks, and at the task's end
it freezes the rest. It is not told a test sample's task, so the highest logit of all sub-models predicts.

The server's half is in `strategies/tagfed.py`. The mathematics is in `methods/tagfed/`.
"""

import itertools
import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import update_bn

from hero_flwr import seeds
from hero_flwr.carriers import Arrays, Carriers, Parcel, Samples
from hero_flwr.clients.base import Client
from hero_flwr.methods.tagfed import TagFedSettings
from hero_flwr.methods.tagfed.group_model import group_loss
from hero_flwr.methods.tagfed.layer_outputs import LayerOutput
from hero_flwr.methods.tagfed.submodels import SubModelOptimizer, SubModels, cubic_ramp
from hero_flwr.models import build
from hero_flwr.training import loop
from hero_flwr.training.data import Batch, batch_sizes
from hero_flwr.training.evaluation import count_correct
from hero_flwr.training.losses import Columns
from hero_flwr.training.optimizers import SGD, Optimizer


class TagFedClient(Client[TagFedSettings]):
    @cached_property
    def parts(self) -> SubModels:
        return SubModels(self.model, self.state, self.settings.mask_threshold)

    @cached_property
    def columns(self) -> Columns:
        return Columns(self.task_classes, self.inputs.classes, self.device)

    def begin_task(self) -> None:
        if self.parts.is_open:  # the site was left out of the last stage's end
            self.parts.freeze()
        self.state["rounds"] = 0

    def receive(self, carriers: Parcel) -> None:
        """The sub-model opens here, so that a task which the client never trains on takes no weights."""
        if len(self.shard) and not self.parts.is_open:
            initial = build(self._context.model, self.inputs, self.config.seed)
            rng = seeds.generator(self.config.seed, "free weights", self.task)  # a group starts from the same draw
            tasks = int(carriers["schedule"]["tasks"])
            self.parts.open(self.position + 1, tasks, self.task_classes, initial, self.settings.mask_start, rng)

    def train(self) -> None:
        if len(self.shard):
            self.state["rounds"] += 1
            self.metrics["loss"] = self._half_round(self.loss, second=False)

    def loss(self, batch: Batch) -> Tensor:
        logits = self.columns.of(self.model(batch.x))
        return functional.binary_cross_entropy_with_logits(logits, self.columns.one_hot(batch.y))

    def optimizer(self) -> Optimizer:
        train = self.config.train
        if self.settings.nesterov and train.optimizer == "sgd":
            return SGD(self.model.parameters(), self.lr, train.momentum, train.weight_decay, nesterov=True)
        return super().optimizer()

    def send(self) -> Carriers:
        """The shard in its own order and not augmented, so that the server's rows match it in `on_distil`."""
        if not len(self.shard):
            return {}
        run = LayerOutput(self.model, self.settings.layer)
        features, logits = map(torch.cat, zip(*(run(batch.x) for batch in self.shard.in_order()), strict=True))
        rows = {"features": features, "logits": self.columns.of(logits), "labels": self.shard.y.long()}
        return {"task": Arrays.of(id=np.int64(self.task)), "samples": Samples.of(**rows)}

    def on_distil(self, carriers: Parcel) -> None:
        uploaded, settings = len(self.shard), self.settings
        carriers["logits"].check_like(Arrays.of(rows=np.empty((uploaded, len(self.task_classes)), np.float32)))
        server = self.tensor(carriers["logits"]["rows"])

        def loss(batch: Batch) -> Tensor:
            logits = self.columns.of(self.model(batch.x))
            replayed = batch.index[:, None] >= uploaded  # these have no teacher, so their KL is zero
            teacher = torch.where(replayed, logits, server[batch.index.clamp(max=uploaded - 1)])
            targets = self.columns.one_hot(batch.y)
            return group_loss(logits, targets, teacher, settings.client_share, settings.temperature)

        self.metrics["second_half_loss"] = self._half_round(loss, second=True)

    def _half_round(self, loss: Callable[[Batch], Tensor], second: bool) -> float:
        """⌈E/2⌉ epochs and then ⌊E/2⌋. With E = 1, each half takes half of an epoch's batches, rounded up."""
        data, train = self.training_data(), self.config.train
        steps = len(batch_sizes(len(data), train.batch_size, train.drop_last))
        batches = self.batches(data, max(1, (train.epochs + (not second)) // 2))
        if train.epochs == 1:
            skipped, steps = (steps // 2 if second else 0), math.ceil(steps / 2)
            batches = itertools.islice(batches, skipped, skipped + steps)
        self.examples = len(data)
        optimizer = SubModelOptimizer(self.parts, self.optimizer(), self._ramp(second, steps), self.settings.mask_lr)
        return loop.descend([self.model], batches, loss, optimizer)

    def _ramp(self, second: bool, steps: int) -> dict[int, float]:
        """Each half of a pruning round frees an equal share, within its first `steps`."""
        halves = 2 * self.settings.prune_rounds
        done = 2 * (self.state["rounds"] - 1 - self.settings.dense_rounds) + second
        prunes = self.parts.gives_back and 0 <= done < halves
        return cubic_ramp(done / halves, (done + 1) / halves, steps) if prunes else {}

    def end_task(self, carriers: Parcel) -> None:
        self.metrics["missed_task"] = float(not self.parts.is_open)
        if self.parts.is_open:
            if self.parts.prune(1) and self.settings.recalibrate:
                self._recalibrate()
            if self.parts.finished:
                self.metrics["selected_share"] = self.parts.selected_share()
            self.parts.freeze()
            correct = count_correct(self.model, self.shard, self.columns)
            self.metrics["task_given_train_accuracy"] = 100 * correct / len(self.shard)
        super().end_task(carriers)

    def _recalibrate(self) -> None:
        if batches := [batch.x for batch in self.batches(self.training_data(), 1) if len(batch.y) > 1]:
            update_bn(batches, self.model)

    def predictor(self, carriers: Parcel) -> nn.Module:
        return self.parts.ensemble(self.inputs.classes)

    def task_predictor(self, carriers: Parcel, position: int) -> nn.Module:
        return self.parts.ensemble(self.inputs.classes, position + 1)
