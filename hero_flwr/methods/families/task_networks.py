"""The parts that TagFed and FedWeIT share, as methods that give each task a network of its own.

Both divide up the extractor's weight matrices. Neither is told a test sample's task, so both predict with an ensemble
of all their tasks' networks.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn


def weight_matrices(module: nn.Module) -> dict[str, nn.Parameter]:
    """The trainable parameters of two or more axes, except a normalisation's scale and shift."""
    norms = [layer for layer in module.modules() if isinstance(layer, nn.LayerNorm | nn.RMSNorm)]
    scales = {id(parameter) for layer in norms for parameter in layer.parameters()}
    return {name: p for name, p in module.named_parameters() if p.ndim > 1 and p.requires_grad and id(p) not in scales}


class Ensemble(nn.Module):
    """A class's score is the highest logit of the sub-models that cover it, or the lowest number if none does."""

    covered: Tensor

    def __init__(self, members: Iterable[tuple[nn.Module, Sequence[int]]], classes: int) -> None:
        super().__init__()
        self.members = nn.ModuleList()
        self.register_buffer("covered", torch.zeros(0, classes, dtype=torch.bool))
        for model, own in members:
            self.members.append(model)
            self.covered = torch.cat([self.covered, torch.isin(torch.arange(classes), torch.tensor(own))[None]])

    def forward(self, x: Tensor) -> Tensor:
        scores = torch.full((x.shape[0], self.covered.shape[1]), torch.finfo(torch.float32).min, device=x.device)
        for number, member in enumerate(self.members):
            scores = torch.where(self.covered[number], torch.maximum(scores, member(x)), scores)
        return scores
