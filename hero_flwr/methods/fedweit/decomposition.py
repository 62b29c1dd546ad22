"""FedWeIT's decomposed weights, and the penalties on their parts.

A weight W is made of the shared base B, which a task gates with the sigmoid σ of its mask m, the task's sparse addition
A, and other clients' additions A_j under the attention α. W*_i is what an earlier task i had as its own weight when the
current task began.
"""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from hero_flwr.methods.families.task_networks import weight_matrices
from hero_flwr.models import Model
from hero_flwr.models.state import copied_state
from hero_flwr.trees import storable

START_SHARE = 1 / 3
"""A new addition is this share of the initial weights."""
Tensors = dict[str, Tensor]


def decomposed_weights(model: Model) -> dict[str, nn.Parameter]:
    """The extractor's weight matrices, by their names in the model. A unit is a row along the first axis."""
    return {f"extractor.{name}": weight for name, weight in weight_matrices(model.extractor).items()}


def gated(base: Tensor, mask: Tensor) -> Tensor:
    """B·σ(m), with one m for each unit."""
    return base * mask.sigmoid().view(-1, *[1] * (base.ndim - 1))


def strongest_units(mask: Tensor, withheld: float) -> Tensor:
    """True except for the share `withheld` of the units, rounded down, with the smallest |m|."""
    return mask.abs().argsort(stable=True).argsort() >= math.floor(withheld * len(mask))


@storable
@dataclass
class TaskParts:
    """What a client holds for one task. The first four have a tensor for each decomposed weight."""

    masks: Tensors
    additions: Tensors
    attention: Tensors
    transfers: Tensors
    """Σ α_j·A_j as of the last step, so that the foreign additions need not outlast the task."""
    rest: Tensors
    """The head, the biases and the normalisation layers."""
    classes: list[int]
    position: int

    @classmethod
    def start(cls, initial: Model, foreign: int, classes: Sequence[int], position: int) -> "TaskParts":
        """m and α are normal, with a variance of one over their length."""
        weights = decomposed_weights(initial)
        return cls(
            masks={name: torch.randn(len(w)) / math.sqrt(len(w)) for name, w in weights.items()},
            additions={name: START_SHARE * w.detach() for name, w in weights.items()},
            attention={name: torch.randn(foreign) / math.sqrt(max(1, foreign)) for name in weights},
            transfers={name: torch.zeros(()) for name in weights},
            rest={name: value for name, value in copied_state(initial).items() if name not in weights},
            classes=list(classes),
            position=position,
        )

    def own(self, name: str, base: Tensor) -> Tensor:
        """B·σ(m) + A, on the device of `base`."""
        return gated(base, self.masks[name].to(base)) + self.additions[name].to(base)

    @torch.no_grad()
    def network(self, template: Model, base: Mapping[str, Tensor], threshold: float) -> Model:
        """The task's plain network for prediction, without the entries of A within ±`threshold`."""
        model = copy.deepcopy(template)
        model.load_state_dict(self.rest, strict=False)
        for name, weight in decomposed_weights(model).items():
            addition = nn.functional.hardshrink(self.additions[name].to(weight), threshold)
            shared = gated(base[name].to(weight), self.masks[name].to(weight))
            weight.copy_(shared + addition + self.transfers[name].to(weight))
        return model


class DecomposedWeight(nn.Module):
    """One weight while a task trains: W = B·σ(m) + A + Σ α_j·A_j. Earlier tasks' additions learn if `retroactive`."""

    def __init__(
        self,
        name: str,
        base: Tensor,
        tasks: Sequence[TaskParts],
        anchors: Sequence[Tensor],
        foreign: Tensor,
        retroactive: bool,
        constant_gate: bool = False,
    ) -> None:
        """The last of `tasks` is the current one, and the others have `anchors`. `foreign` is [J, entries]."""
        super().__init__()
        self.name, self.tasks, self.foreign = name, tasks, foreign.to(base)
        self.base = nn.Parameter(base)
        self.mask, self.addition, self.attention = (
            nn.Parameter(part[name].to(base)) for part in (tasks[-1].masks, tasks[-1].additions, tasks[-1].attention)
        )
        self.first_mask = self.mask.detach().clone() if constant_gate else None
        """Under a constant gate, m moves only by its penalties, and the gate follows in the next round."""
        self.earlier = nn.ParameterList(nn.Parameter(task.additions[name].to(base), retroactive) for task in tasks[:-1])
        self.earlier_masks = [task.masks[name].to(base) for task in tasks[:-1]]
        self.anchors = [anchor.to(base) for anchor in anchors]

    def transfer(self) -> Tensor:
        return (self.attention @ self.foreign).view_as(self.base) if len(self.foreign) else self.base.new_zeros(())

    def forward(self) -> Tensor:
        mask = self.mask if self.first_mask is None else self.first_mask
        return gated(self.base, mask) + self.addition + self.transfer()

    def drift(self) -> Tensor:
        """½ Σ_i ‖B·σ(m_i) + A_i − W*_i‖² over the earlier tasks."""
        total = self.base.new_zeros(())
        for mask, addition, anchor in zip(self.earlier_masks, self.earlier, self.anchors, strict=True):
            total = total + nn.functional.mse_loss(gated(self.base, mask) + addition, anchor, reduction="sum")
        return total / 2

    def penalty(self, l1: float, drift: float, mask_l1: float, decay: float) -> Tensor:
        """All of the loss but the cross-entropy. The base decays only in the first task."""
        decayed = [self.addition, self.mask, *([] if self.anchors else [self.base])]
        return (
            l1 * sum(addition.abs().sum() for addition in (self.addition, *self.earlier))
            + drift * self.drift()
            + mask_l1 * self.mask.abs().sum()
            + decay / 2 * sum(tensor.square().sum() for tensor in decayed)
        )

    def write_back(self) -> None:
        """Put what has been learned into the tasks' parts."""
        name, current = self.name, self.tasks[-1]
        current.masks[name], current.attention[name] = self.mask.detach(), self.attention.detach()
        current.transfers[name] = self.transfer().detach()
        for task, addition in zip(self.tasks, (*self.earlier, self.addition), strict=True):
            task.additions[name] = addition.detach()
