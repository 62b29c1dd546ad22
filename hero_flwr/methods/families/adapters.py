"""The parts that PILoRA and pFedMxF share, as methods that adapt a frozen vision transformer (ViT).

An adapter gives changes to the query and value weights of the ViT's first blocks. A table with a row for each class
takes the place of the model's head, and each method has its own way to score features against those rows.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from hero_flwr.errors import InputError
from hero_flwr.models import Model
from hero_flwr.models.frozen import vit_of

Scoring = Callable[[Tensor, Tensor], Tensor]
"""From features [samples, d] and a row for each class [classes, d] to scores [samples, classes]."""


def adapted_width(model: Model, blocks: int) -> int:
    """The side of the ViT's query and value weights, once its first `blocks` are known to exist."""
    vit = vit_of(model)
    if blocks > vit.blocks:
        raise InputError(f"method.blocks={blocks}, but the ViT has {vit.blocks} blocks. Lower it.")
    if len(vit.backbone.on(torch.device("cpu")).projections) != vit.blocks:
        raise InputError("This version of transformers hides the ViT's query and value layers. Install an older one.")
    return vit.width


class TaskRows(nn.Module):
    """A row for every class, of which only those of `classes` train."""

    table: Tensor
    classes: Tensor

    def __init__(self, table: np.ndarray, classes: Sequence[int]) -> None:
        super().__init__()
        self.register_buffer("table", torch.tensor(table))
        self.register_buffer("classes", torch.tensor(classes, dtype=torch.long))
        self.own = nn.Parameter(self.table[self.classes])

    def forward(self) -> Tensor:
        return self.table.index_put((self.classes,), self.own)


class AdapterClassifier(nn.Module):
    """The ViT with fixed `changes` to its query and value weights, under fixed class rows."""

    changes: Tensor
    rows: Tensor

    def __init__(self, model: Model, changes: Tensor, rows: Tensor, scoring: Scoring) -> None:
        super().__init__()
        self.vit, self.pool, self.scoring = vit_of(model), model.pool, scoring
        self.register_buffer("changes", changes.detach().contiguous())
        self.register_buffer("rows", rows.detach())

    def forward(self, x: Tensor) -> Tensor:
        return self.scoring(self.pool(self.vit(x, changes=self.changes)), self.rows)
