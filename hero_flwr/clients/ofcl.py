"""The client of O-FCL (Serra and Buettner, 2025) learns from each batch of its stream once, as the batch arrives.

It first replaces its model by the mean of that model and the global one. It then takes a few steps on each batch that
has arrived since its last message, each beside a draw from its memory of earlier tasks, and offers the batch to the
memory. When a current class is over its share of the memory, the samples of least Bregman information stay.

The server's half is in `strategies/ofcl.py`. The mathematics is in `methods/ofcl/augmentations.py` and
`methods/ofcl/uncertainty.py`.
"""

import copy
import itertools
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
import torch
from torch import nn

from hero_flwr import seeds
from hero_flwr.carriers import Arrays, Carriers, Parcel, Weights
from hero_flwr.clients.base import Client
from hero_flwr.methods.ofcl import OFCLSettings
from hero_flwr.methods.ofcl.augmentations import flip_and_rotate
from hero_flwr.methods.ofcl.uncertainty import balanced_choice, bregman_information, perturbed_logits
from hero_flwr.training import loop
from hero_flwr.training.data import Batch, Shard, batch_sizes
from hero_flwr.training.fast_layers import fast_layers


class OFCLClient(Client[OFCLSettings]):
    """`state["consumed"]` counts the task's batches so far, and exists once the client has trained at all.

    `state["origins"]` has the task position of each sample in the memory.
    """

    own_memory_policy = True
    crops_kernels = False

    def begin_task(self) -> None:
        if self._has_trained:
            self.state["consumed"] = 0

    def receive(self, carriers: Parcel) -> None:
        self._blend(carriers["weights"])
        self.arrived = len(self._sizes) * int(carriers["clock"]["round"]) // int(carriers["clock"]["rounds"])

    def train(self) -> None:
        done = self.state.get("consumed", 0)
        if self.arrived > done:
            order = seeds.generator(self.config.seed, "arrival", self.id, self.task)  # the same in every message
            backlog = itertools.islice(self.shard.epoch(self.config.train, order), done, self.arrived)
            with fast_layers([self.model, self.scorer], crop=False):
                self.metrics["loss"] = loop.descend([self.model], self._steps(backlog), self.loss, self.optimizer())
            self.state["consumed"] = self.arrived
        self.examples = sum(self._sizes[: self.arrived])

    def send(self) -> Carriers:
        mask = self.inputs.mask(self.task_classes)
        return {"weights": Weights.of(self.model), "classes": Arrays.of(mask=mask)}

    def end_task(self, carriers: Parcel) -> None:
        """The rest of the stream is learned without an upload. The memory has been filled on the way."""
        self._blend(carriers["weights"])
        self.arrived = len(self._sizes)
        self.train()

    def predictor(self, carriers: Parcel) -> nn.Module:
        if not self._has_trained:
            carriers["weights"].load_into(self.model)
        return self.model

    @property
    def _has_trained(self) -> bool:
        return "consumed" in self.state

    @cached_property
    def _sizes(self) -> list[int]:
        return batch_sizes(len(self.shard), self.config.train.batch_size, self.config.train.drop_last)

    @cached_property
    def _draws(self) -> np.random.Generator:
        return self.rng("steps")

    def _blend(self, shared: Weights) -> None:
        """w ← (w + w_g)/2. The model from before scores this message's candidates for the memory."""
        if not self._has_trained:
            shared.load_into(self.model)
        self.scorer = copy.deepcopy(self.model).eval()
        Weights.mean([Weights.of(self.model), shared]).load_into(self.model)

    def _steps(self, backlog: Iterable[Batch]) -> Iterator[Batch]:
        """Each new batch several times, beside a fresh draw from earlier tasks. Then it is offered to the memory."""
        rng = self._draws
        for new in backlog:
            held, origins = self.memory.samples(self.shard), self.state.get("origins", np.zeros(0, np.int64))
            earlier = np.flatnonzero(origins != self.position)
            for step in range(self.settings.steps):
                x = flip_and_rotate(new.x, rng) if step and self.inputs.modality == "image" else new.x
                old = held.batch(self.tensor(rng.permutation(earlier)[: self.config.train.batch_size]))
                yield Batch(torch.cat([x, old.x]), torch.cat([new.y, old.y]), torch.cat([new.index, old.index]))
            if self.memory.budget:
                self._remember(held + self.shard[new.index], np.append(origins, [self.position] * len(new.y)))

    def _remember(self, candidates: Shard, origins: np.ndarray) -> None:
        def score(positions: np.ndarray) -> np.ndarray:
            if self.settings.selection == "random":
                return self._draws.random(len(positions))
            return self._uncertainty(candidates[self.tensor(positions)])

        keep = balanced_choice(candidates.y.cpu().numpy(), self.memory.budget, self.task_classes, score)
        self.memory.replace(candidates, keep)
        self.state["origins"] = origins[keep]

    def _uncertainty(self, samples: Shard) -> np.ndarray:
        seed, settings, scores = int(self._draws.integers(2**63)), self.settings, []
        for batch in samples.in_order():
            rng = np.random.default_rng(seed)  # samples that compete get the same views
            logits = perturbed_logits(self.scorer, batch.x, self.inputs.modality, settings.views, settings.noise, rng)
            scores.append(bregman_information(logits.index_select(2, self.columns.index)))
        return torch.cat(scores).cpu().numpy()
