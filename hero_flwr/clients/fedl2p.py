"""The client of FedL2P (Lee et al., 2023) is a FedAvg client until a message brings the meta-nets.

The meta-nets turn the client's statistics into a mixture β for each BatchNorm layer and a rate η for each tensor. In a
meta round, the client holds back some samples. For each batch of them, it fine-tunes the global model on the rest with
β and η, and updates the meta-nets by the gradient of the loss on that batch. To predict, it fine-tunes a copy of the
global model on all its current samples.

The server's half is in `strategies/fedl2p.py`. The mathematics is in `methods/fedl2p/`.
"""

import torch
from torch import Tensor, nn

from hero_flwr import seeds
from hero_flwr.carriers import Carriers, Parcel, Weights
from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.errors import RunError
from hero_flwr.methods.fedl2p import FedL2PSettings
from hero_flwr.methods.fedl2p.hypergradients import TensorRates, direct_gradients, implicit_gradients
from hero_flwr.methods.fedl2p.input_statistics import InputStatistics, input_statistics
from hero_flwr.methods.fedl2p.meta_nets import MetaNets
from hero_flwr.methods.fedl2p.mixed_norms import mixed_norms
from hero_flwr.training import loop
from hero_flwr.training.data import Batch, Shard
from hero_flwr.training.differentiation import twice_differentiable
from hero_flwr.training.fast_layers import fast_layers
from hero_flwr.training.vectors import trainable_parameters

STEEP_LOSS, STEEP_CLIP = 100.0, 0.5
"""A step of fine-tuning whose loss is above the first has its gradient's entries clipped to the second."""


class FedL2PClient(FedAvgClient[FedL2PSettings]):
    meta: MetaNets | None = None

    def receive(self, carriers: Parcel) -> None:
        super().receive(carriers)
        self.base: Weights = carriers["weights"]
        if "meta" in carriers:
            self.meta = self.meta_nets(carriers)

    def train(self) -> None:
        if self.meta is None:
            super().train()
        elif len(self.training_data()) > 1:
            self.meta_train(self.meta, *self.split())

    def send(self) -> Carriers:
        return super().send() if self.meta is None else {"meta": Weights.of(self.meta)}

    def predictor(self, carriers: Parcel) -> nn.Module:
        model, data = super().predictor(carriers), self.training_data()
        if len(data):
            statistics = input_statistics(model, data)
            betas, rates = self.meta_nets(carriers).requires_grad_(False)(statistics)
            with mixed_norms(model, statistics.norms, betas):
                self.fine_tune(data, rates)
        return model

    def meta_nets(self, carriers: Parcel) -> MetaNets:
        meta = MetaNets(self.model, self.settings.base_lr).to(self.device)
        carriers["meta"].load_into(meta)
        return meta

    def split(self) -> tuple[Shard, Shard]:
        """The samples to fine-tune on and those to validate on. They are the same in every round of a task."""
        data = self.training_data()
        order = self.tensor(seeds.generator(self.config.seed, "meta split", self.id, self.task).permutation(len(data)))
        held = max(1, int(self.settings.validation_share * len(data)))
        return data[order[held:]], data[order[:held]]

    def meta_train(self, meta: MetaNets, study: Shard, validation: Shard) -> None:
        statistics, rng = input_statistics(self.model, study), self.rng("validation")
        plain = self.config.train.model_copy(update={"augment": False})
        figures = [
            self.meta_step(meta, statistics, study, batch)
            for _ in range(self.settings.outer_epochs)
            for batch in validation.epoch(plain, rng)
        ]
        self.metrics |= {name: sum(step[name] for step in figures) / len(figures) for name in figures[0]}
        self.examples = len(validation)

    def meta_step(self, meta: MetaNets, statistics: InputStatistics, study: Shard, held: Batch) -> dict[str, float]:
        """Fine-tune the base model on `study`, and update the meta-nets by the loss on `held`. Returns figures."""
        self.base.load_into(self.model)
        predicted, rates = meta(statistics)
        betas, parameters = predicted.detach().requires_grad_(), trainable_parameters(self.model)
        with mixed_norms(self.model, statistics.norms, betas):
            figures = {"loss": self.fine_tune(study, rates)}
            self.model.eval()
            with twice_differentiable():
                validation = self.loss(held)
                if self.settings.hypergradient == "direct":
                    by_beta, by_rate = direct_gradients(validation, parameters, betas)
                else:
                    training = self.loss(next(self.batches(study, 1)))
                    by_beta, by_rate = implicit_gradients(validation, training, parameters, betas)
        if torch.cat([by_beta, by_rate]).isfinite().all():
            torch.cat([predicted, rates]).backward(torch.cat([by_beta, by_rate]))
            meta.step(self.settings.meta_lr, self.settings.base_meta_lr)
        means = {"validation_loss": validation, "rate": rates, "beta": predicted}
        return figures | {name: float(value.detach().mean()) for name, value in means.items() if value.numel()}

    def fine_tune(self, data: Shard, rates: Tensor) -> float:
        """Returns the mean loss. The parameters keep the last step's gradients."""
        parameters, steep = trainable_parameters(self.model), False

        def loss(batch: Batch) -> Tensor:
            nonlocal steep
            value = self.loss(batch)
            steep = bool(value > STEEP_LOSS)
            return value

        def clip() -> None:
            if steep:
                nn.utils.clip_grad_value_(parameters, STEEP_CLIP)

        batches = self.batches(data, self.settings.inner_epochs)
        try:
            with fast_layers([self.model], crop=False):
                return loop.descend([self.model], batches, loss, TensorRates(parameters, rates), clip)
        except RunError:
            raise RunError(
                "fine-tuning diverged. Lower method.base_lr or method.base_meta_lr, in a new run folder"
            ) from None
