"""TagFed's division of one network into a sub-model for each task, by pruning (Wang et al., 2024).

The task at position s of T takes all free weights, trains them, and then frees the smallest until it holds the share
1/(T − s + 1) of them. It may read the frozen weights of earlier tasks, wherever its learned mask m exceeds a threshold
θ.
"""

import copy
from collections.abc import Iterable, MutableMapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from hero_flwr.methods.families.task_networks import Ensemble, weight_matrices
from hero_flwr.models import Model
from hero_flwr.models.outputs import at_least_float32
from hero_flwr.models.state import copied_state
from hero_flwr.training.optimizers import Optimizer

FREE = 0
PRUNE_EVERY = 2
"""Steps between two prunings of a ramp."""


class SubModels:
    """Each entry of the extractor's weight matrices is free, or tagged with the position of the task that owns it.

    `model` is the newest sub-model as a plain network: its own weights, the earlier ones that its mask selects,
    and zeros. The weights of finished tasks are kept in `state`, where no optimizer can reach them. Every other
    tensor (head, biases, BatchNorm) exists once for each task.
    """

    def __init__(self, model: Model, state: MutableMapping[str, Any], threshold: float) -> None:
        self.model, self.state, self.threshold = model, state, threshold
        self.weights = {f"extractor.{name}": weight for name, weight in weight_matrices(model.extractor).items()}
        self.tags = self._per_weight("tags", torch.uint8)
        self.frozen = self._per_weight("frozen", torch.float32)
        self.masks = self._per_weight("masks", torch.float32) if self.is_open else {}

    def _per_weight(self, key: str, dtype: torch.dtype) -> dict[str, Tensor]:
        saved = self.state.get(key) or {name: torch.zeros(w.shape, dtype=dtype) for name, w in self.weights.items()}
        self.state[key] = {name: saved[name].to(weight.device) for name, weight in self.weights.items()}
        return self.state[key]

    @property
    def is_open(self) -> bool:
        """Whether `model` is a sub-model that still learns."""
        return "open" in self.state

    @property
    def finished(self) -> list[dict[str, Any]]:
        return self.state.get("finished", [])

    @property
    def gives_back(self) -> bool:
        """Whether later tasks need a share of the open sub-model's weights."""
        return self.state["open"]["position"] < self.state["open"]["tasks"]

    @torch.no_grad()
    def open(
        self, position: int, tasks: int, classes: Sequence[int], initial: Model, mask: float, rng: np.random.Generator
    ) -> None:
        """Give every free weight to the task at `position`, which counts from 1 to `tasks`.

        After the first sub-model, the head is that of `initial`, and the free weights are drawn from its weights of
        the same layer. That is a fresh start at the architecture's own scale, whatever the architecture is.
        """
        if self.finished:
            self.model.head.load_state_dict(initial.head.state_dict())
            for name, weight in self.weights.items():
                values = initial.get_parameter(name).flatten()
                weight.copy_(values[torch.from_numpy(rng.permutation(len(values)))].view(weight.shape))
        for tags in self.tags.values():
            tags.masked_fill_(tags == FREE, position)
        self.state["open"] = {"position": position, "tasks": tasks, "classes": list(classes)}
        self.state["masks"] = self.masks = {
            name: torch.full_like(at_least_float32(w), mask) for name, w in self.weights.items()
        }
        self.compose()

    def _own(self, name: str) -> Tensor:
        return self.tags[name] == self.state["open"]["position"]

    def _selected(self, name: str) -> Tensor:
        return (self.masks[name] > self.threshold) & (self.frozen[name] != 0)

    @torch.no_grad()
    def compose(self) -> None:
        """Overwrite whatever the open sub-model does not own with the selected earlier weights, or with zero."""
        for name, weight in self.weights.items():
            borrowed = self.frozen[name] * (self.masks[name] > self.threshold)
            weight.copy_(torch.where(self._own(name), weight, borrowed))

    @torch.no_grad()
    def prune(self, progress: float) -> int:
        """Free each layer's smallest own weights until progress·(1 − 1/(T − s + 1)) of those available are free.

        Returns how many this call has freed.
        """
        later, freed = self.state["open"]["tasks"] - self.state["open"]["position"], 0
        for name, weight in self.weights.items():
            own, free = self._own(name), int((self.tags[name] == FREE).sum())
            spare = (int(own.sum()) + free) * later // (later + 1)
            if (count := round(progress * spare) - free) > 0:
                sizes = weight.abs().masked_fill(~own, torch.inf).flatten()
                self.tags[name].view(-1)[sizes.topk(count, largest=False, sorted=False).indices] = FREE
                freed += count
        self.compose()
        return freed

    def selected_share(self) -> float:
        """The share of the earlier tasks' weights that the open sub-model reads."""
        earlier = sum(int(frozen.count_nonzero()) for frozen in self.frozen.values())
        return sum(int(self._selected(name).sum()) for name in self.weights) / max(1, earlier)

    @torch.no_grad()
    def freeze(self) -> None:
        """Finish the open sub-model, with whatever pruning it still owes."""
        self.prune(1)
        used = {}
        for name, weight in self.weights.items():
            used[name] = np.packbits((self._own(name) | self._selected(name)).cpu().numpy())
            self.frozen[name] = torch.where(self._own(name), weight, self.frozen[name])
        rest = {name: value for name, value in copied_state(self.model).items() if name not in self.weights}
        self.state["finished"] = [*self.finished, {**self.state.pop("open"), "used": used, "rest": rest}]
        del self.state["masks"]

    def _restored(self, record: dict[str, Any]) -> Model:
        model, tensors = copy.deepcopy(self.model), dict(record["rest"])
        for name, frozen in self.frozen.items():
            used = torch.from_numpy(np.unpackbits(record["used"][name], count=frozen.numel()))
            tensors[name] = frozen * used.to(frozen.device).view(frozen.shape)
        model.load_state_dict(tensors)
        return model

    def ensemble(self, classes: int, position: int | None = None) -> "Ensemble":
        """Every sub-model, the open one included, or only that of the task at `position`."""
        chosen = [record for record in self.finished if position in (None, record["position"])]
        members = [(self._restored(record), record["classes"]) for record in chosen]
        if self.is_open and position in (None, self.state["open"]["position"]):
            members.append((self.model, self.state["open"]["classes"]))
        return Ensemble(members, classes)


def cubic_ramp(start: float, end: float, steps: int) -> dict[int, float]:
    """The progress of pruning after step t, counted from 1: end + (start − end)·(1 − t/steps)³."""
    marks = [*range(PRUNE_EVERY, steps, PRUNE_EVERY), steps]
    return {step: end + (start - end) * (1 - step / steps) ** 3 for step in marks}


class _Adam:
    """torch's own Adam step. As with `SGD`, constructing torch's class would import the compiler."""

    def __init__(self, tensors: Iterable[Tensor], lr: float) -> None:
        self.tensors = list(tensors)
        self.means, self.squares = ([torch.zeros_like(tensor) for tensor in self.tensors] for _ in range(2))
        self.steps = [torch.zeros(()) for _ in self.tensors]
        self.options: dict[str, Any] = {
            "foreach": True,
            "lr": lr,
            "beta1": 0.9,
            "beta2": 0.999,
            "eps": 1e-8,
            "weight_decay": 0,
        }

    def step(self, gradients: list[Tensor]) -> None:
        moments = (self.means, self.squares)
        adam(self.tensors, gradients, *moments, [], self.steps, amsgrad=False, maximize=False, **self.options)


class SubModelOptimizer:
    """Steps the open sub-model. It prunes along `ramp`, or learns the selection mask if there is none."""

    def __init__(self, parts: SubModels, optimizer: Optimizer, ramp: dict[int, float], mask_lr: float) -> None:
        self.parts, self.optimizer, self.ramp, self.steps = parts, optimizer, ramp, 0
        selects = parts.finished and parts.masks and not ramp
        self.mask_optimizer = _Adam(parts.masks.values(), mask_lr) if selects else None

    def step(self) -> None:
        parts = self.parts
        if self.mask_optimizer:  # straight through the threshold: ∂L/∂m = w·∂L/∂(w·[m > θ])
            self.mask_optimizer.step(
                [parts.frozen[name] * (0 if w.grad is None else w.grad) for name, w in parts.weights.items()]
            )
        self.optimizer.step()
        self.steps += 1
        if self.steps in self.ramp:
            parts.prune(self.ramp[self.steps])
        else:
            parts.compose()
