"""The client of FedCIL (Qi et al., 2023) trains an auxiliary-classifier GAN whose discriminator D is the model.

    L_D = r·L(real) + (1 − r)·L(replayed) + L(fake) + c1 + c2 + c3

L is the GAN's loss on one batch, and r is `method.new_weight`. Replayed images come from the client's own generator of
the last task. From a stage's second round on, three consistency terms tie D's class probabilities p to the global
generator G_g. With G the client's generator, (x, y) a real sample and a a random label, they are:

    c1 = KL(p(G_g(a)) ‖ p(G(a)))    c2 = KL(p(G_g(y)) ‖ p(x))    c3 = CE(p(G_g(a)), a)

The server's half is in `strategies/fedcil.py`. The mathematics is in `methods/fedcil/acgan.py`.
"""

import numpy as np
import torch
from torch import Tensor, nn

from hero_flwr.carriers import Arrays, Carriers, Parcel, Weights
from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.methods.families.image_pool import PixelsToInputs, input_limits
from hero_flwr.methods.families.synthesis import BETAS
from hero_flwr.methods.fedcil import FedCILSettings
from hero_flwr.methods.fedcil.acgan import ACGAN, LabelledGenerator, consistency, uniform_labels
from hero_flwr.training.data import Batch
from hero_flwr.training.optimizers import make_optimizer
from hero_flwr.training.vectors import trainable_parameters


class FedCILClient(FedAvgClient[FedCILSettings]):
    """Trains the global GAN on its shard, and on what its own generator of the last task draws.

    `state["latest"]` is its last trained generator with the mask of all labels that it has trained on, and
    `state["old"]` is what that was when the task began.
    """

    def begin_task(self) -> None:
        if "latest" in self.state:
            self.state["old"] = self.state["latest"]

    def receive(self, carriers: Parcel) -> None:
        super().receive(carriers)
        self.realness = nn.Linear(self.model.width, 1).to(self.device)
        carriers["realness"].load_into(self.realness)
        self.generator, self.global_generator = (self.generator_of(carriers["generator"]) for _ in range(2))
        self.old_generator = self.generator_of(self.state["old"][0]) if "old" in self.state else None
        self.limits = input_limits(self.shard)
        if "limits" in carriers:
            ends = torch.cat([self.limits, self.tensor(carriers["limits"]["limits"])])
            self.limits = torch.stack(ends.aminmax(dim=0))

        self.current = self.inputs.mask(self.training_data().y.cpu().numpy())
        past = self.state["old"][1] if "old" in self.state else np.zeros_like(self.current)
        self.past, self.held = (self.tensor(np.flatnonzero(mask)) for mask in (past, past | self.current))
        self.shared = self.tensor(carriers["known"]["mask"]) & self.columns.mask
        """The labels that the global generator has been trained on, and that the loss covers."""

    def generator_of(self, weights: Weights) -> LabelledGenerator:
        settings, inputs = self.settings, self.inputs
        generator = LabelledGenerator(settings.noise_dim, inputs.classes, inputs.shape, settings.generator_width)
        weights.load_into(generator)
        return generator.to(self.device)

    def trainable(self) -> list[nn.Module]:
        return [self.model, self.realness, self.generator]

    def optimizer(self) -> ACGAN:
        parameters = trainable_parameters(self.model) + trainable_parameters(self.realness)
        critic = make_optimizer(parameters, self.config.train, self.lr, BETAS)
        adam = torch.optim.Adam(self.generator.parameters(), self.settings.generator_lr, BETAS)
        networks = self.model, self.realness, self.generator
        self.gan = ACGAN(*networks, PixelsToInputs(self.limits), self.columns, critic, adam, self.settings.new_weight)
        return self.gan

    def loss(self, batch: Batch) -> Tensor:
        size, replay = self.settings.synthetic_batch, None
        if self.old_generator is not None:
            labels = uniform_labels(self.past, size)
            replay = self.old_generator.sample(labels), labels
        common = batch.x, batch.y, replay, uniform_labels(self.held, size)
        first_round = (self.round_number - 1) % self.config.stream.rounds == 0
        if first_round or not self.settings.consistency or not self.shared.any():
            return self.gan.loss(*common)[0]

        drawn, matched = uniform_labels(self.shared.nonzero()[:, 0], size), self.shared[batch.y]
        images = self.global_generator.sample(torch.cat([drawn, batch.y[matched]]))
        loss, logits = self.gan.loss(*common, [images[size:], images[:size], self.generator.sample(drawn)])
        real, twins, shared, own = logits
        terms = consistency(real[matched], twins, shared, own, self.columns.positions(drawn))
        return loss + self.settings.consistency * terms.sum()

    def send(self) -> Carriers:
        generator = Weights.of(self.generator)
        if self.examples:
            self.state["latest"] = generator, self.inputs.mask(self.held.cpu().numpy())
        return {
            **super().send(),
            "realness": Weights.of(self.realness),
            "generator": generator,
            "classes": Arrays.of(mask=self.current),
            "limits": Arrays.of(limits=self.limits),
        }
