"""The client of AF-FCL (Wuerkaixi et al., 2024) makes three updates for each batch, each with its own optimizer.

1. The flow minimises        −mean log p(f | y) − k_last·mean log p(f′ | y′).
2. The head minimises        k_flow·[((1 − e)·p̄ + e)·mean(w·CE) + k_out·KD] on generated features.
3. The classifier minimises  CE + k_feat·mean((f − f_teacher)²) + k_out·KD on the real batch.

Here p is the flow's density, f is a real feature with the label y, and (f′, y′) is drawn from the last stage's flow.
The weight w says how well a generated feature fits the batch, and p̄ is the batch's mean density per dimension. CE is
the cross-entropy, and KD is the cross-entropy to the teacher's softened outputs. The k's and e are settings.

The server's half is in `strategies/affcl.py`. The mathematics is in `methods/affcl/flow.py`.
"""

import copy
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hero_flwr.carriers import Carriers, Parcel, Weights
from hero_flwr.clients.families.distillation import DistillationClient
from hero_flwr.errors import RunError
from hero_flwr.methods.affcl import AFFCLSettings
from hero_flwr.methods.affcl.flow import ConditionalFlow, plausibility
from hero_flwr.training.data import Batch
from hero_flwr.training.divergence import GROWTH
from hero_flwr.training.losses import soft_cross_entropy
from hero_flwr.training.optimizers import Optimizer, make_optimizer
from hero_flwr.training.vectors import parameter_vector


class AFFCLClient(DistillationClient[AFFCLSettings]):
    teacher_flow: ConditionalFlow | None = None

    def receive(self, carriers: Parcel) -> None:
        super().receive(carriers)
        s, classes = self.settings, self.inputs.classes
        self.flow = ConditionalFlow(self.model.width, classes, s.couplings, s.hidden, s.blocks, self.config.seed)
        carriers["flow"].load_into(self.flow.to(self.device))
        if "teacher_flow" in carriers:
            self.teacher_flow = copy.deepcopy(self.flow)
            carriers["teacher_flow"].load_into(self.teacher_flow)
        covered = set(self.columns.index.tolist())
        modelled = {*np.flatnonzero(carriers["classes"]["mask"]).tolist(), *self.task_classes}
        self.replayed, self.distilled = self.columns_of(modelled & covered), self.columns_of(self.known & covered)
        self.teacher_columns = self.columns_of(self.known)

    def send(self) -> Carriers:
        return {**super().send(), "flow": Weights.of(self.flow)}

    def loss(self, batch: Batch) -> Tensor:
        """The classifier's loss. The two other updates are made first, by optimizers of their own."""
        if self.settings.replay_weight:
            fixed = self._fixed_features(batch.x)
            self.flow_step(fixed, batch.y)
            self.replay_step(fixed, batch.y)
        features = self.model.features(batch.x)
        logits = self.model.head(features)
        value = self.columns.cross_entropy(logits, batch.y)
        if self.teacher is None:
            return value
        teacher_features = self.teacher.features(batch.x)
        value = value + self.settings.feature_kd * functional.mse_loss(features, teacher_features)
        return value + self._output_distillation(logits, teacher_features)

    def flow_step(self, features: Tensor, labels: Tensor) -> None:
        """−mean log p(f | y) − k_last·mean log p(f′ | y′), with f′ from the last stage's flow."""
        count = len(labels)
        if self.teacher_flow is not None and self.settings.old_flow_weight:
            old, old_labels, _ = self.teacher_flow.sample(self.teacher_columns.index, count)
            features, labels = torch.cat([features, old]), torch.cat([labels, old_labels])
        surprise = -self.flow.log_density(features, labels)[0]
        value = (surprise[:count].sum() + self.settings.old_flow_weight * surprise[count:].sum()) / count
        self._require_finite(value, features)
        value.backward()
        self._flow_optimizer.step()
        self.flow.zero_grad()
        self.metrics["last_flow_loss"] = float(surprise[:count].detach().mean()) / self.flow.width

    def replay_step(self, features: Tensor, labels: Tensor) -> None:
        """k_flow·[((1 − e)·p̄ + e)·mean(w·CE) + KD] on generated features, weighted against the real ones."""
        with torch.no_grad():
            log_density, real = self.flow.log_density(features, labels)
            typical = (log_density / self.flow.width).exp().mean()
            generated, targets, latents = self.flow.sample(self.replayed.index, max(2, len(labels)))
            weights = plausibility(latents, targets, real, labels, typical)
        self._require_finite(generated, features)
        logits, floor = self.model.head(generated), self.settings.explore
        errors = functional.cross_entropy(self.columns.of(logits), self.columns.positions(targets), reduction="none")
        value = ((1 - floor) * typical + floor) * (weights * errors).mean()
        value = self.settings.replay_weight * (value + self._output_distillation(logits, generated))
        if value.requires_grad:  # a user's head may be frozen
            value.backward()
            self._step_head()
        self.metrics["last_replay_weight"] = float(weights.mean())

    def _step_head(self) -> None:
        """The flow now and then draws a huge feature. Under SGD, that can leave the model finite and at chance."""
        head = self.model.head
        if self.settings.replay_clip:
            nn.utils.clip_grad_norm_(head.parameters(), self.settings.replay_clip)
        before = parameter_vector(head).float().norm().clamp(min=1)
        self._head_optimizer.step()
        head.zero_grad()
        if (growth := float(parameter_vector(head).float().norm() / before)) > GROWTH:
            raise RunError(
                f"training diverged: one replay step made the head {growth:.0f} times as large. "
                "Set method.replay_clip=10, or train.optimizer=adam and train.lr=0.001, in a new run folder"
            )

    def _output_distillation(self, logits: Tensor, features: Tensor) -> Tensor | float:
        """Toward what the teacher's head makes of `features`, over the classes that both cover."""
        if self.teacher is None or not len(self.distilled.index):
            return 0.0
        student, teacher = self.distilled.of(logits), self.distilled.of(self.teacher.head(features))
        return self.settings.output_kd * soft_cross_entropy(student, teacher, self.settings.temperature)

    @torch.no_grad()
    def _fixed_features(self, x: Tensor) -> Tensor:
        """In evaluation mode. Each layer then gets its own mode back, since the loop may have frozen BatchNorm."""
        modes = [(layer, layer.training) for layer in self.model.modules()]
        features = self.model.eval().features(x)
        for layer, mode in modes:
            layer.training = mode
        return features

    def _require_finite(self, result: Tensor, features: Tensor) -> None:
        if not result.isfinite().all():
            rate = "method.flow_lr or method.replay_weight" if features.isfinite().all() else "train.lr"
            remedy = f"Lower {rate}"
            if self.config.train.optimizer == "sgd":
                remedy = (
                    "AF-FCL is unstable under SGD. Set train.optimizer=adam and train.lr=0.001, "
                    f"or set method.replay_clip=10, or lower {rate}"
                )
            raise RunError(f"training diverged: the flow's output is not finite. {remedy}, in a new run folder")

    @cached_property
    def _flow_optimizer(self) -> Optimizer:
        return torch.optim.Adam(self.flow.parameters(), self.settings.flow_lr, fused=True)

    @cached_property
    def _head_optimizer(self) -> Optimizer:
        return make_optimizer(self.model.head.parameters(), self.config.train, self.lr)
