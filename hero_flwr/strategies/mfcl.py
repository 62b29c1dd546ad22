"""The server of MFCL (Babakniya et al., 2023) averages as in FedAvg, and trains a generator after each stage.

The one generator goes on learning from stage to stage, by inverting the frozen global model. It is sent to the clients
together with that model, which is their teacher.

The client's half is in `clients/mfcl.py`. The mathematics is in `methods/mfcl/model_inversion.py`.
"""

import torch

from hero_flwr.carriers import Carrier, Weights
from hero_flwr.methods.mfcl import MFCLSettings
from hero_flwr.methods.mfcl.model_inversion import ModelInversion, input_generator
from hero_flwr.strategies.families.data_free import DataFreeFedAvg


class MFCL(DataFreeFedAvg[MFCLSettings]):
    def state_growth(self, model: int) -> tuple[int, int]:
        s, (server, client) = self.settings, super().state_growth(model)
        with torch.device("meta"):
            generator = input_generator(s.noise_dim, self.inputs.shape, s.generator_width)
        size = sum(tensor.nbytes for tensor in generator.parameters()) * (self.plan.stages > 1)
        return server + size, client + size

    def prepare_teacher(self) -> dict[str, Carrier]:
        s = self.settings
        generator = input_generator(s.noise_dim, self.inputs.shape, s.generator_width).to(self.device)
        if isinstance(earlier := self.teacher_carriers.get("generator"), Weights):
            earlier.load_into(generator)
        inversion = ModelInversion(
            self.frozen_teacher(), self.known_columns(), s.temperature, s.w_div, s.w_bn, s.w_prior
        )
        self.record("generator_loss", inversion.train(generator, s.synthesis_steps, s.synthesis_batch, s.generator_lr))
        return {**super().prepare_teacher(), "generator": Weights.of(generator)}
