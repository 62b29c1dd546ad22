"""Losses that several methods share. Teachers are constants unless the caller says otherwise."""

import torch
from torch import Tensor
from torch.nn import functional


class Columns:
    """The classes that a loss or a prediction covers. Selecting by index avoids the NaN of −∞ masks."""

    def __init__(self, chosen: list[int], classes: int, device: torch.device) -> None:
        self.index = torch.tensor(chosen, dtype=torch.long, device=device)
        self.mask = torch.zeros(classes, dtype=torch.bool, device=device).index_fill_(0, self.index, True)
        self._position = torch.full((classes,), -1, device=device)
        self._position[self.index] = torch.arange(len(chosen), device=device)
        self._all = chosen == list(range(classes))

    def of(self, logits: Tensor) -> Tensor:
        return logits if self._all else logits.index_select(1, self.index)

    def positions(self, labels: Tensor) -> Tensor:
        return labels if self._all else self._position[labels]

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(self.of(logits), self.positions(labels))

    def one_hot(self, labels: Tensor) -> Tensor:
        """Targets for a binary cross-entropy over these columns."""
        return (labels[:, None] == self.index).float()


def kl_divergence(student: Tensor, teacher: Tensor, temperature: float = 1.0, detach: bool = True) -> Tensor:
    """KL(softmax(teacher/τ) ‖ softmax(student/τ)) of logits, summed over classes, averaged over the batch."""
    if temperature != 1:
        student, teacher = student / temperature, teacher / temperature
    target = (teacher.detach() if detach else teacher).log_softmax(1)
    return functional.kl_div(student.log_softmax(1), target, reduction="batchmean", log_target=True)


def masked_soft_cross_entropy(student: Tensor, teacher: Tensor, known: Tensor) -> Tensor:
    """Cross-entropy to softmax(teacher) over each row's `known` columns. A row with none counts as 0."""
    unknown, floor = ~known, torch.finfo(student.dtype).min / 4
    target = teacher.masked_fill(unknown, floor).softmax(1) * known
    return -(target * student.masked_fill(unknown, floor).log_softmax(1)).sum() / len(student)


def masked_squared_error(values: Tensor, targets: Tensor, known: Tensor) -> Tensor:
    """The squared error of the `known` entries, divided by the number of all entries."""
    return ((values - targets) * known).square().mean()


def soft_cross_entropy(student: Tensor, teacher: Tensor, temperature: float = 1.0) -> Tensor:
    """−mean Σ softmax(teacher/τ)·log softmax(student/τ), with no factor τ² (Li and Hoiem, 2016)."""
    return functional.cross_entropy(student / temperature, (teacher.detach() / temperature).softmax(1))
