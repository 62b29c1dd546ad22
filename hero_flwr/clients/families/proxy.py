"""The client half that GLFC and LGA share, which works with the proxy server in `strategies/families/proxy.py`.

The loss is made of binary cross-entropies (BCE) on the sigmoid σ of the logits z, where z_y is the logit of the label.
Once in a stage, the client picks a prototype image of each class, and uploads the gradient that it causes in a fixed
network. At a task's end, herding chooses the exemplars for the replay memory.
"""

from functools import cached_property
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from hero_flwr.carriers import Carriers, ClassRows, Parcel
from hero_flwr.clients.families.distillation import DistillationClient
from hero_flwr.methods.families.gradient_inversion import Encoder
from hero_flwr.methods.families.proxy_settings import ProxySettings
from hero_flwr.methods.families.weighted_losses import binary_cross_entropy
from hero_flwr.training.data import Batch
from hero_flwr.training.herding import herding_order

P = TypeVar("P", bound=ProxySettings)


class ProxyClient(DistillationClient[P]):
    """A subclass gives the samples' `weights` and the `loss_with_teacher`."""

    captures_steps = True

    def receive(self, carriers: Parcel) -> None:
        super().receive(carriers)
        self.encoder = Encoder(self.inputs.shape, self.inputs.classes, int(carriers["encoder"]["seed"])).to(self.device)
        if len(self.shard):
            self._test_entropy()

    def loss(self, batch: Batch) -> Tensor:
        logits, hard = self.columns.of(self.model(batch.x)), self.columns.one_hot(batch.y)
        gaps = (-(logits.detach() * hard).sum(1)).sigmoid()
        weights = self.weights(gaps, batch) if len(self.memory) else None
        own = binary_cross_entropy(logits, hard, weights)
        return own if self.teacher is None else self.loss_with_teacher(own, logits, self.soft_targets(batch), weights)

    def weights(self, gaps: Tensor, batch: Batch) -> Tensor:
        """The weight of each sample, from its 1 − σ(z_y)."""
        raise NotImplementedError

    def loss_with_teacher(self, own: Tensor, logits: Tensor, targets: Tensor, weights: Tensor | None) -> Tensor:
        """The whole loss, from the weighted BCE with the labels and the teacher's targets."""
        raise NotImplementedError

    def is_exemplar(self, batch: Batch) -> Tensor:
        """Told by position and not by label, because a Domain-IL task has the old tasks' classes."""
        return batch.index >= len(self.shard)

    def soft_targets(self, batch: Batch) -> Tensor:
        """σ(teacher) on the old classes that the teacher knows, and the label on the other columns."""
        assert self.teacher is not None
        return torch.where(
            self._distilled, self.columns.of(self.teacher(batch.x)).sigmoid(), self.columns.one_hot(batch.y)
        )

    def send(self) -> Carriers:
        """Rows are numbered from 0, not by class. There are none after the client's first round in a stage."""
        rows = torch.zeros(0, self.encoder.size)
        if self.state.get("uploaded") != self.stage and len(self.shard):
            images, labels = self.prototypes()
            rows = torch.stack(list(map(self.encoder.gradient, images, labels.tolist())))
            self.state["uploaded"] = self.stage
        return {**super().send(), "gradients": ClassRows.of(np.arange(len(rows)), rows)}

    def prototypes(self) -> tuple[Tensor, Tensor]:
        """For each class, the image nearest to its mean feature, moved to where the local model is surer of it."""
        chosen = self.shard.batch(self.tensor(herding_order(self.model, self.shard, 1)))
        images, hard = chosen.x, self.columns.one_hot(chosen.y)
        self.model.eval()
        for _ in range(self.settings.prototype_steps):
            total = len(hard) * binary_cross_entropy(self.columns.of(self.model(images.requires_grad_())), hard)
            images = images.detach() - self.settings.prototype_lr * torch.autograd.grad(total, images)[0]
        return images, chosen.y

    def exemplars(self, carriers: Parcel) -> np.ndarray:
        carriers["weights"].load_into(self.model)
        return herding_order(self.model, self.shard, self.memory.budget)

    @cached_property
    def _distilled(self) -> Tensor:
        old = self.known.intersection(self.seen_classes).difference(self.task_classes)
        return self.columns.of(self.columns_of(old).mask[None])

    @torch.no_grad()
    def _test_entropy(self) -> None:
        """The original's sign of a new task: the global model has become less sure of the shard."""
        self.model.eval()
        logits = torch.cat([self.columns.of(self.model(batch.x)) for batch in self.shard.in_order()])
        entropy = float(torch.special.entr(logits.softmax(1)).sum(1).mean())
        fired = entropy - self.state.get("entropy", 0.0) > self.settings.entropy_rise
        self.metrics |= {"entropy": entropy, "entropy_signal": float(fired)}
        self.state["entropy"] = entropy
