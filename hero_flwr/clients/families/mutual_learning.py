"""The client half that FML and FedKD share, which trains a private and a shared auxiliary model side by side.

Each model imitates the other through the Kullback–Leibler divergence (KL) of their predictions, and each has its
gradient clipped by itself. Only the auxiliary model is uploaded.
"""

from functools import cached_property
from typing import TypeVar

from torch import Tensor, nn

from hero_flwr.carriers import AuxiliaryModel, Carriers, Parcel
from hero_flwr.clients.base import Client
from hero_flwr.methods.families.mutual_settings import MutualSettings
from hero_flwr.models import Model
from hero_flwr.training.loop import clip_each
from hero_flwr.training.losses import kl_divergence

S = TypeVar("S", bound=MutualSettings)


class MutualClient(Client[S]):
    @cached_property
    def auxiliary(self) -> Model:
        return self.new_auxiliary_model()

    def receive(self, carriers: Parcel) -> None:
        carriers["auxiliary"].load_into(self.auxiliary)

    def trainable(self) -> list[nn.Module]:
        return [self.model, self.auxiliary]

    def imitation(self, student: Tensor, teacher: Tensor) -> Tensor:
        """KL(teacher ‖ student) over the loss's columns."""
        student, teacher = self.columns.of(student), self.columns.of(teacher)
        divergence = kl_divergence(student, teacher, detach=self.settings.detach)
        return divergence / student.shape[1] if self.settings.kl_per_class else divergence

    def before_step(self) -> None:
        clip_each(self.trainable(), self.settings.clip)

    def send(self) -> Carriers:
        return {"auxiliary": AuxiliaryModel.of(self.auxiliary)}
