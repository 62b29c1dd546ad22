"""The two ways in which a client may read its samples when each record is protected: DP-SGD, and noisy class means.

DP-SGD (Abadi et al., 2016) trains every model that a client has, its private one included. So its whole state is
covered by ε, and features or logits from those models depend on other records only through what is already counted.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hero_flwr import trees
from hero_flwr.config import TrainSettings
from hero_flwr.errors import InputError
from hero_flwr.training.clipped_gradients import ClippedGradients, clipping_factors, runs_alone
from hero_flwr.training.data import Batch, Shard
from hero_flwr.training.divergence import require_sane
from hero_flwr.training.loop import batch_norms
from hero_flwr.training.optimizers import Optimizer
from hero_flwr.training.private_draws import Draws

COUNT_SHARE = 0.1
"""The part of a record's squared norm in a class mean that goes to the class's count."""
PRESENCE = 3
"""A class gets a row if its noisy count is above this many of the noise's deviations."""


class Release(NamedTuple):
    """Uses of the Gaussian mechanism, each on a Poisson sample. `noise` is relative to the sensitivity."""

    sample_rate: float
    noise: float
    steps: int


def sgd_release(samples: int, train: TrainSettings, epochs: int, noise: float) -> Release:
    """As in Opacus, an epoch has the usual number of steps, and sees each record once on average."""
    steps = math.ceil(samples / train.batch_size)
    return Release(1 / steps, noise, epochs * steps)


def means_release(samples: int, train: TrainSettings, noise: float) -> Release:
    """It reads every record, so it takes more noise: as much as makes it cost about what a round's steps cost."""
    rate, _, steps = sgd_release(samples, train, train.epochs, noise)
    return Release(1.0, noise / (rate * math.sqrt(steps)), 1)


def require_no_batch_norm(modules: Sequence[nn.Module]) -> None:
    if any(layer.training for module in modules for layer in batch_norms(module.train())):
        raise InputError(
            "privacy.unit=record cannot bound a model with BatchNorm, whose statistics mix samples and get no noise. "
            "Use a model with GroupNorm, LayerNorm or none, such as cnn or mlp, or a frozen backbone."
        ).shareable()


@dataclass
class RecordPrivacy:
    """Serves one message, and lists what that has spent."""

    train: TrainSettings
    clip: float
    mean_clip: float
    noise: float
    draws: Draws
    releases: list[Release] = field(default_factory=list)
    classes: list[list[int]] = field(default_factory=list)
    """Those of each result of `class_means`."""

    def descend(
        self,
        modules: Sequence[nn.Module],
        data: Shard,
        epochs: int,
        loss: Callable[[Batch], Tensor],
        optimizer: Optimizer,
        before_step: Callable[[], None] = lambda: None,
    ) -> None:
        """`before_step` sees only the noisy gradients. No loss is returned, since that has no noise."""
        if not len(data) or not epochs:
            return
        require_no_batch_norm(modules)
        self.releases.append(release := sgd_release(len(data), self.train, epochs, self.noise))
        gradients, held = ClippedGradients(modules, loss, self.clip), _tensors(modules)
        for tensor in (data.x, data.y, *_tensors([data.normalize]), *(t for t in held if t.requires_grad)):
            self.draws.absorb(tensor)
        with self._own_generators(data.y.device) as rng:
            for _ in range(release.steps):
                index = (self.draws.uniform(len(data)) < release.sample_rate).nonzero().flatten().to(data.y.device)
                with _unchanged(modules):
                    sums = gradients.summed(data, index, rng if self.train.augment else None)
                for name, parameter in gradients.parameters.items():
                    noisy = self.draws.noised(sums[name], self.noise * self.clip)
                    parameter.grad = (noisy / (release.sample_rate * len(data))).to(parameter.dtype)
                before_step()
                optimizer.step()
        require_sane(modules, torch.zeros(()))

    @torch.no_grad()
    def class_means(
        self, model: nn.Module, network: Callable[[Tensor], Tensor], data: Shard, classes: Sequence[int], width: int
    ) -> tuple[Tensor, Tensor]:
        """Those of `classes` that seem to be present, and their means of `network`, which runs `model`.

        A record adds its clipped vector and a 1 to the row of its class, scaled to a joint norm of at most 1. Every
        class gets noise, held or not, and the rest is computed from the noisy table.
        """
        listed = torch.tensor(list(classes), dtype=torch.long, device=data.y.device)
        table = torch.zeros(len(listed), width + 1, dtype=torch.float64, device=data.y.device)
        scale, unit, noise = math.sqrt(1 - COUNT_SHARE) / self.mean_clip, math.sqrt(COUNT_SHARE), 0.0
        if len(data):
            self.releases.append(release := means_release(len(data), self.train, self.noise))
            with _unchanged([model.eval()]), self._own_generators(data.y.device):
                for batch in data.in_order():
                    rows = _each(model, network, data, batch).double()
                    rows = (rows * clipping_factors(rows.norm(dim=1), self.mean_clip)[:, None]).nan_to_num(0)
                    rows = torch.cat([scale * rows, rows.new_full((len(rows), 1), unit)], dim=1)
                    table += (listed[:, None] == batch.y).double() @ rows
            table, noise = self.draws.noised(table, release.noise), release.noise
        present = table[:, -1] > PRESENCE * noise
        means = table[present, :-1] / scale / (table[present, -1:] / unit)
        self.classes.append(listed[present].tolist())
        return listed[present], (means * clipping_factors(means.norm(dim=1), self.mean_clip)[:, None]).float()

    @contextmanager
    def _own_generators(self, device: torch.device) -> Iterator[np.random.Generator]:
        """Dropout and augmentation go by a sample's place in its batch, so they must be as secret as the batch."""
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            torch.default_generator.manual_seed(self.draws.seed())
            if device.type == "cuda":
                torch.cuda.manual_seed(self.draws.seed())
            yield np.random.default_rng(self.draws.seed())


def _each(model: nn.Module, network: Callable[[Tensor], Tensor], data: Shard, batch: Batch) -> Tensor:
    """`network` of each sample by itself."""
    if not runs_alone([model]):
        with suppress(RuntimeError), warnings.catch_warnings(action="ignore"):
            return torch.func.vmap(lambda x: network(x[None])[0], randomness="different")(batch.x)
    return torch.cat([network(data.batch(position).x) for position in batch.index.view(-1, 1)])


def _tensors(modules: Sequence[nn.Module]) -> list[Tensor]:
    return [tensor for module in modules for tensor in (*module.parameters(), *module.buffers())]


@contextmanager
def _unchanged(modules: Sequence[nn.Module]) -> Iterator[None]:
    """A layer that writes to itself, as one with running statistics does, would carry samples past the noise."""

    layers = [layer for module in modules for layer in module.modules()]
    with_extras = [layer for layer in layers if type(layer).get_extra_state is not nn.Module.get_extra_state]

    def stamps() -> list[object]:
        extras = [trees.dumps(layer.get_extra_state(), "a layer's extra state") for layer in with_extras]
        return [*extras, *((id(tensor), tensor._version, tensor.data_ptr()) for tensor in _tensors(modules))]

    held, before = _tensors(modules), stamps()  # holding them keeps their ids their own
    buffers = [(buffer, buffer.clone()) for module in modules for buffer in module.buffers() if not buffer.is_sparse]
    yield
    if held and (stamps() != before or not all(torch.equal(*pair) for pair in buffers)):
        raise InputError(
            "privacy.unit=record cannot bound a model that changes its own state as it reads samples, "
            "as layers with running statistics and embeddings with max_norm do. Use a model without them."
        ).shareable()
