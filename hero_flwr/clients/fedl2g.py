"""The client of FedL2G (Zhang et al., 2024) follows the guiding vectors V, and reports how they should change.

    L = CE + λ·MSE(g(x), V_y)

Here CE is the cross-entropy, and g(x) is the features or the logits of a sample x with the label y. The client holds
out one batch, the quiz set, and trains on the rest, the study set. It then tries one SGD step on L without keeping it,
and uploads the gradient, with respect to V, of the quiz set's cross-entropy after that step.

The server's half is in `strategies/fedl2g.py`. The mathematics is in `methods/fedl2g/lookahead.py`.
"""

from functools import cached_property

import torch
from torch import Tensor

from hero_flwr import seeds
from hero_flwr.carriers import Carriers, ClassRows, Parcel
from hero_flwr.clients.base import Client
from hero_flwr.methods.fedl2g import FedL2GSettings
from hero_flwr.methods.fedl2g.lookahead import lookahead_gradient
from hero_flwr.training.data import Batch, Shard
from hero_flwr.training.loop import clip_each
from hero_flwr.training.losses import masked_squared_error


class FedL2GClient(Client[FedL2GSettings]):
    def receive(self, carriers: Parcel) -> None:
        self.warming_up = bool(carriers["status"]["warming_up"])
        self.guides = self.tensor(carriers["guides"]["guides"])
        self.guided = torch.ones_like(self.guides, dtype=torch.bool)
        if self.settings.guide == "logits":
            self.guided &= self.columns.mask
        self.trusted = self.guided & self.tensor(carriers["status"]["updated"])[:, None]

    @cached_property
    def split(self) -> tuple[Shard, Shard]:
        """The quiz, one batch that is fixed for a task, and the rest. A shard under two batches has no quiz."""
        data, size = self.training_data(), max(2, self.config.train.batch_size)
        in_quiz = torch.zeros(len(data), dtype=torch.bool, device=self.device)
        if len(self.shard) >= 2 * size:
            rng = seeds.generator(self.config.seed, "quiz", self.id, self.task)
            in_quiz[self.tensor(rng.choice(len(self.shard), size, replace=False))] = True
        return data[in_quiz], data[~in_quiz]

    def train(self) -> None:
        _, study = self.split
        if self.warming_up:
            self.examples = len(study)
        else:
            self.descend(study, self.config.train.epochs)

    def loss(self, batch: Batch) -> Tensor:
        return self.guided_loss(batch, self.guides, self.trusted)

    def guided_loss(self, batch: Batch, guides: Tensor, known: Tensor) -> Tensor:
        features = self.model.features(batch.x)
        logits = self.model.head(features)
        output = features if self.settings.guide == "features" else logits
        pull = masked_squared_error(output, guides.index_select(0, batch.y), known[batch.y])
        return self.columns.cross_entropy(logits, batch.y) + self.settings.lam * pull

    def before_step(self) -> None:
        clip_each(self.trainable(), self.settings.clip)

    def send(self) -> Carriers:
        held_out, study = self.split
        if not len(held_out):
            return {"gradients": ClassRows.empty(self.guides.shape[1])}
        quiz = held_out.batch(torch.arange(len(held_out), device=self.device))
        batch = study.batch(self.tensor(self.rng("study").choice(len(study), len(held_out), replace=False)))
        gradient = lookahead_gradient(
            self.model,
            self.guides,
            lambda guides: self.guided_loss(batch, guides, self.guided),
            self.lr,
            quiz.x,
            lambda logits: self.columns.cross_entropy(logits, quiz.y),
        )
        classes = gradient.any(dim=1).nonzero().flatten()
        return {"gradients": ClassRows.of(classes, gradient[classes], self.guided[classes])}
