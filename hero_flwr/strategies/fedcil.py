"""The server of FedCIL (Qi et al., 2023) averages the clients' GANs and then consolidates the mean.

To consolidate, it takes `method.server_steps` of a client's training steps, without the consistency terms.
Class-balanced batches from the participants' generators stand in for real data, and batches from their generators of
the last task stand in for replay.

The client's half is in `clients/fedcil.py`. The mathematics is in `methods/fedcil/acgan.py`.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from hero_flwr.carriers import Arrays, Carriers, Reply, Weights
from hero_flwr.methods.families.image_pool import PixelsToInputs
from hero_flwr.methods.families.synthesis import BETAS
from hero_flwr.methods.fedcil import FedCILSettings
from hero_flwr.methods.fedcil.acgan import (
    ACGAN,
    LabelledGenerator,
    balanced_sample,
    frozen_running_statistics,
    uniform_labels,
)
from hero_flwr.strategies.families.data_free import InputRangeFedAvg
from hero_flwr.strategies.families.memory_limit import require_room
from hero_flwr.strategies.families.server_training import ServerTraining
from hero_flwr.training.data import Batch
from hero_flwr.training.optimizers import adam

Source = tuple[Weights, np.ndarray]
"""A generator, and the mask of the labels that it may be asked for."""


class FedCIL(InputRangeFedAvg[FedCILSettings], ServerTraining[FedCILSettings]):
    def setup(self) -> None:
        super().setup()
        self.realness = Weights.of(nn.Linear(self.width, 1))
        self.generator = Weights.of(self.new_generator())
        require_room(self.generator, 2 * self.plan.clients, "two generators", "method.generator_width")
        self.latest: dict[int, Source] = {}
        self.old: dict[int, Source] = {}
        """The same as each client's own `latest` and `old`, which therefore never travels."""

    def state_growth(self, model: int) -> tuple[int, int]:
        return 2 * self.plan.clients * self.generator.nbytes, 2 * self.generator.nbytes

    def new_generator(self) -> LabelledGenerator:
        settings, inputs = self.settings, self.inputs
        return LabelledGenerator(settings.noise_dim, inputs.classes, inputs.shape, settings.generator_width)

    def configure(self, client: int) -> Carriers:
        limits = {} if self.limits is None else {"limits": Arrays.of(limits=self.limits)}
        return {**super().configure(client), **self._beside_model(), "known": Arrays.of(mask=self.trained), **limits}

    def expected(self, exchange: str) -> Carriers:
        return {**super().expected(exchange), **(self._beside_model() if exchange == "train" else {})}

    def _beside_model(self) -> Carriers:
        return {"realness": self.realness, "generator": self.generator}

    def needs_each_reply(self) -> str:
        return "it draws images from each client's own generator"

    def aggregate(self, replies: Sequence[Reply]) -> None:
        super().aggregate(replies)
        self.realness = self._weighted_mean(replies, "realness")
        self.generator = self._weighted_mean(replies, "generator")
        current = {r.client: (r["generator"], r["classes"]["mask"]) for r in replies if r["classes"]["mask"].any()}
        for client, (generator, mask) in current.items():
            self.latest[client] = generator, (mask | self.old[client][1] if client in self.old else mask)
        if self.settings.server_steps and current:
            self.consolidate(list(current.values()), [self.old[client] for client in current if client in self.old])

    def consolidate(self, current: Sequence[Source], past: Sequence[Source]) -> None:
        """A client's steps without the consistency terms, with `current` in place of the real data."""
        settings, size = self.settings, self.settings.synthetic_batch
        model, realness = self.new_model().to(self.device), nn.Linear(self.width, 1).to(self.device)
        self.weights.load_into(model)
        self.realness.load_into(realness)
        generator, critic, known = self._loaded(self.generator), nn.ModuleList([model, realness]), self.known_columns()
        for_critic = adam(critic.parameters(), settings.server_lr, BETAS)
        for_generator = torch.optim.Adam(generator.parameters(), settings.server_lr, BETAS)
        stretch = PixelsToInputs(torch.tensor(self.limits, device=self.device))
        gan = ACGAN(model, realness, generator, stretch, known, for_critic, for_generator, settings.new_weight)
        new, old = (
            [(self._loaded(weights), torch.tensor(mask, device=self.device)) for weights, mask in sources]
            for sources in (current, past)
        )

        def batches() -> Iterator[Batch]:
            for _ in range(settings.server_steps):
                images, labels = balanced_sample(new, size)
                yield Batch(stretch(images), labels, torch.arange(size))

        def loss(batch: Batch) -> Tensor:
            replay = balanced_sample(old, size) if old else None
            return gan.loss(batch.x, batch.y, replay, uniform_labels(known.index, size))[0]

        with frozen_running_statistics(model):  # the clients' statistics have seen real images
            self.descend(nn.ModuleList([critic, generator]), batches(), loss, gan)
        self.weights, self.realness, self.generator = map(Weights.of, (model, realness, generator))

    def _loaded(self, weights: Weights) -> LabelledGenerator:
        generator = self.new_generator()
        weights.load_into(generator)
        return generator.to(self.device)

    def end_stage(self) -> None:
        self.old |= {k: source for k, source in self.latest.items() if self.plan.ends_task(k, self.stage)}
