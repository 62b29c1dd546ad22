"""The server of POWER (Zhu, Hu and Wu, 2025) averages as in FedAvg, and then distils the participants into the mean.

    L_T = Σ_k Σ_c w_kc · mean over x in P_c of d(f(x), f_k(x))

Here f is the global model and f_k is that of client k. The weight w_kc is client k's share of the samples of class c,
in which older tasks count less. On nodes, P_c holds every mean of class c that was ever sent, and d is the L1 distance
of the logits. On molecules, P_c holds this round's prototypes of assay c, f is the head, and d is that assay's KL
divergence.

The client's half is in `clients/power.py`. The mathematics is in `methods/power/class_gradients.py`.
"""

from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from hero_flwr.carriers import CarrierError, Carriers, ClassRows, Prototypes, Reply, Weights
from hero_flwr.methods.power import PowerSettings
from hero_flwr.methods.power.class_gradients import GradientEncoder
from hero_flwr.models.graph_inputs import Nodes
from hero_flwr.strategies.families.server_training import ServerTraining
from hero_flwr.strategies.fedavg import FedAvg
from hero_flwr.training.data import Batch
from hero_flwr.training.optimizers import adam


class Power(FedAvg[PowerSettings], ServerTraining[PowerSettings]):
    def setup(self) -> None:
        super().setup()
        self._model = self.new_model().to(self.device)
        self._code = GradientEncoder(self.inputs.shape[0], self.inputs.classes, self.config.seed)
        self.counts: dict[int, dict[int, ClassRows]] = {}  # by client, then by its tasks' positions
        self.means = np.zeros((0, self.inputs.shape[0]), np.float32)
        self.labels = np.zeros(0, np.int64)

    def state_growth(self, model: int) -> tuple[int, int]:
        """A client keeps its own model of the last round."""
        return 0, model

    def expected(self, exchange: str) -> Carriers:
        forms = {**super().expected(exchange), "counts": ClassRows.of([], np.zeros((0, 1), np.int64))}
        if self.inputs.multilabel:
            return forms | {"prototypes": Prototypes.empty(self.width)}
        return forms | {"gradients": ClassRows.empty(self._code.length)}

    def check_reply(self, exchange: str, reply: Reply) -> None:
        if exchange == "train" and (reply["counts"].rows < 0).any():
            raise CarrierError("it has a negative count")

    def needs_each_reply(self) -> str:
        return "it distils each client's own model into the mean"

    def aggregate(self, replies: Sequence[Reply]) -> None:
        super().aggregate(replies)
        for reply in replies:
            self._take_in(reply)
        if len(replies) > 1 and self.settings.server_steps:
            self._transfer(replies)

    def _take_in(self, reply: Reply) -> None:
        if len(reply["counts"].classes):
            self.counts.setdefault(reply.client, {})[self.plan.position(reply.client, self.stage)] = reply["counts"]
        for gradient in () if self.inputs.multilabel else reply["gradients"].rows:
            if decoded := self._code.decode(torch.tensor(gradient)):
                self.labels, self.means = (
                    np.append(self.labels, decoded[0]),
                    np.vstack([self.means, decoded[1].numpy()]),
                )

    def teacher_weights(self, clients: Sequence[int]) -> np.ndarray:
        """w[k, c] = q_kc / Σ_k q_kc, where q_kc = Σ_i φ^(s − i) · n_kc of task i. 0 for a class that none has."""
        trajectory = np.zeros((len(clients), self.inputs.classes))
        for row, client in zip(trajectory, clients, strict=True):
            for position, counts in self.counts.get(client, {}).items():
                age = self.plan.position(client, self.stage) - position
                row[counts.classes] += self.settings.decay**age * counts.rows[:, 0]
        total = trajectory.sum(0)
        return trajectory / np.where(total > 0, total, 1)

    def _transfer(self, replies: Sequence[Reply]) -> None:
        student, batch, loss = self.objective(replies)
        if len(batch.y):
            rate = self.settings.molecule_server_lr if self.inputs.multilabel else self.settings.server_lr
            optimizer = adam(student.parameters(), rate)
            decay = self.settings.server_weight_decay

            def decayed(batch: Batch) -> Tensor:
                """The gradient of this penalty is what Adam's weight decay adds."""
                return loss(batch) + decay / 2 * sum(part.square().sum() for part in student.parameters())

            self.descend(student, repeat(batch, self.settings.server_steps), decayed if decay else loss, optimizer)
            self.weights = Weights.of(self._model)

    def objective(self, replies: Sequence[Reply]) -> tuple[nn.Module, Batch, Callable[[Batch], Tensor]]:
        """The part of the global model that the transfer trains, all of P as one batch, and L_T."""
        points, labels = self.means, self.labels
        if self.inputs.multilabel:
            points = np.concatenate([reply["prototypes"].rows for reply in replies])
            labels = np.concatenate([reply["prototypes"].classes for reply in replies])
        shares = self.teacher_weights([reply.client for reply in replies])[:, labels] / np.bincount(labels)[labels]
        x, y, weights = (torch.tensor(array, device=self.device) for array in (points, labels, shares.astype("f4")))
        student = self._model.head if self.inputs.multilabel else self._model
        inputs: Any = x if self.inputs.multilabel else Nodes.of(x)
        answers = []
        for reply in replies:
            reply["weights"].load_into(self._model)
            with torch.no_grad():
                answers.append(student.eval()(inputs))
        self.weights.load_into(self._model)
        teachers, seen = torch.stack(answers), self._seen_shares(replies)

        def loss(batch: Batch) -> Tensor:
            logits = student.eval()(batch.x)  # without dropout, and class means must not move BatchNorm's statistics
            if self.inputs.multilabel:
                return (weights * _bernoulli_kl(teachers[:, batch.index, y], logits[batch.index, y])).sum()
            return (weights * ((logits - teachers).abs() * seen[:, None]).sum(2)).sum()

        return student, Batch(inputs, y, torch.arange(len(y), device=self.device)), loss

    def _seen_shares(self, replies: Sequence[Reply]) -> Tensor:
        """For each teacher, the weights of a mean over the classes that it has been exposed to."""
        shares = torch.zeros(len(replies), self.inputs.classes, device=self.device)
        for row, reply in zip(shares, replies, strict=True):
            seen = self.plan.seen_classes(reply.client, self.stage)
            row[seen] = 1 / len(seen)
        return shares


def _bernoulli_kl(teacher: Tensor, student: Tensor) -> Tensor:
    """KL(Bern(σ(teacher)) ‖ Bern(σ(student)))."""
    positive, negative = (logsigmoid(sign * teacher) - logsigmoid(sign * student) for sign in (1, -1))
    return teacher.sigmoid() * positive + (-teacher).sigmoid() * negative
