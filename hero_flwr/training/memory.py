"""The replay memory: the only way for a client to reach samples of a finished task."""

from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hero_flwr import seeds
from hero_flwr.config import TrainSettings
from hero_flwr.errors import RunError
from hero_flwr.training import memory_rows
from hero_flwr.training.data import Batch, Shard, crop_and_flip, upload


@dataclass(frozen=True)
class Replayed(Batch):
    """A batch from the memory. `index` has its rows there, and `replayed["logits"]` is a stored field."""

    fields: Mapping[str, Tensor] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Tensor:
        if name not in self.fields:
            raise RunError(f"the replay memory has no field {name!r}. Its samples came with {sorted(self.fields)}")
        return self.fields[name]


@dataclass(frozen=True)
class MemoryContext:
    """What a client tells its memory."""

    train: TrainSettings
    shard: Callable[[], Shard]
    """Returns the current task's samples, as the same object every time."""
    seed: int
    """Differs for every message."""
    task_seed: int
    """Is the same whenever this client works on this task."""
    online: bool = False


class ReplayMemory:
    """At most `budget` samples with their fields, chosen by `train.replay_policy` (docs/replay.md).

    It lives in the client's saved state. Each sample has a rank, and the highest ranks give way. By default the rank
    is its place within its (task, class) pair, so a pair that is short of samples leaves its room to the others. In
    a reservoir the rank is a random key, so the lowest ranks are a uniform sample of all that were offered.
    """

    def __init__(self, state: MutableMapping[str, Any], budget: int, context: MemoryContext | None = None) -> None:
        self._state, self._samples, self._given = state, budget, context
        self._bytes = context.train.replay_bytes if context else 0
        self._policy = context.train.replay_policy if context else "per_class"
        self._keyed = bool(context and memory_rows.is_keyed(context.train, context.online))

    def __len__(self) -> int:
        return len(self._state["memory"]["y"]) if "memory" in self._state else 0

    @property
    def budget(self) -> int:
        """In samples. Under `train.replay_bytes` it is as many as fit, with the fields that are stored so far."""
        return self._capacity(self._context.shard(), self.fields) if self._bytes else self._samples

    @budget.setter
    def budget(self, samples: int) -> None:
        self._samples, self._bytes = samples, 0

    @property
    def fields(self) -> Mapping[str, Tensor]:
        """Each field's rows, in the order of `samples`. Writing into one changes the memory."""
        if not len(self):
            return {}
        stored = self._on(self._given.shard().y.device) if self._given else self._state["memory"]
        return dict(stored.get("fields", {}))

    @property
    def seen(self) -> int:
        """How many samples a reservoir or an online memory has been offered in all, counting every repeat."""
        return int(self._state.get("memory", {}).get("seen", 0))

    def samples(self, like: Shard) -> Shard:
        """The stored samples, on the device of `like`."""
        if not len(self):
            return like[:0]
        x, y = (self._state["memory"][name].to(like.y.device) for name in "xy")
        if self._given and self._given.online:  # `observe` writes in place
            x, y = x.clone(), y.clone()
        return type(like)(x, y, like.normalize)

    def sample(self, n: int, augment: bool | None = None) -> Replayed:
        """`n` distinct rows, or all if there are fewer. Each call draws anew, and augments under `train.augment`."""
        if not len(self):
            raise RunError("the replay memory is empty. Call `sample` only `if len(self.memory)`")
        if n < 1:
            raise RunError(f"`memory.sample` needs a size of at least 1, not {n}")
        shard = self._context.shard()
        stored = self._on(shard.y.device)
        index = upload(self._draws.choice(len(self), min(n, len(self)), replace=False), shard.y.device)
        x = stored["x"][index]
        if self._context.train.augment if augment is None else augment:
            x = crop_and_flip(x, self._draws)
        fields = {name: rows[index] for name, rows in stored.get("fields", {}).items()}
        return Replayed(shard.normalize(x), stored["y"][index], index, fields=fields)

    def observe(self, batch: Batch, *, repeats: bool = False, **fields: Tensor) -> None:
        """Offer a training batch's samples as they are stored, not augmented, each with its row of every field.

        A sample is held at most once, with the fields of one of its visits, chosen uniformly. With `repeats`, every
        visit counts as a new sample.
        """
        shard = self._context.shard()
        if not self._context.online:
            raise RunError("`memory.observe` needs `online_memory = True` in the client's class")
        if batch.source is not shard:
            raise RunError("`memory.observe` takes only batches of `self.shard`, such as the one that `loss` is given")
        if not self._samples and not self._bytes:
            return
        fields = self._checked(fields, len(batch.y))
        if not len(self):
            self._keep(shard[:0], np.empty(0, np.int64), {name: rows[:0] for name, rows in fields.items()})
        stored = self._on(shard.y.device)
        stored["seen"] += len(batch.y)
        stored["repeats"] |= repeats
        keys = memory_rows.keys(self._offers, len(batch.y)) if repeats else self._task_keys[batch.index.cpu().numpy()]
        new = memory_rows.revisit(stored, keys, fields, self._offers)
        if len(new):
            memory_rows.admit(stored, batch, new, keys, fields, self._capacity(shard, fields), self._policy)

    def add(self, shard: Shard, preference: np.ndarray, **fields: Tensor) -> None:
        """Offer the samples at the distinct positions `preference`, best first. Fields cover all of `shard`."""
        index = torch.from_numpy(preference).to(shard.y.device)
        offered, seen = shard[index], self.seen + len(preference)
        fields = {name: rows[index] for name, rows in self._checked(fields, len(shard), shard.y.device).items()}
        if self._keyed:
            ranks = memory_rows.keys(self._offers, len(offered))
        else:
            ranks = memory_rows.places(memory_rows.labels(offered.y), np.arange(len(offered)))
        visits = np.ones(len(offered), np.int64)
        if len(self):
            stored = self._on(shard.y.device)
            offered, ranks = self.samples(shard) + offered, np.concatenate([stored["ranks"], ranks])
            fields = {name: torch.cat([stored["fields"][name], rows]) for name, rows in fields.items()}
            visits = np.concatenate([stored["visits"], visits]) if self._keyed else visits
        self._keep(offered, ranks, fields, visits, seen)

    def replace(self, candidates: Shard, preference: np.ndarray, **fields: Tensor) -> None:
        """Hold only the first `budget` of the distinct positions `preference`, whatever their classes."""
        self._require_own_choice("replace")
        index = torch.from_numpy(preference).to(candidates.y.device)
        fields = {name: rows[index] for name, rows in _rows(fields, len(candidates), index.device).items()}
        self._keep(candidates[index], np.arange(len(preference)), fields)

    def extend(self, shard: Shard) -> None:
        """Add every sample, past the budget: for an upper bound, or where the server holds the budget."""
        self._require_own_choice("extend")
        if self._bytes:
            raise RunError("`memory.extend` keeps to no budget, so train.replay_bytes cannot hold. Set it to 0")
        self._checked({}, len(shard))
        held = self.samples(shard) + shard
        self._state["memory"] = {"x": held.x, "y": held.y, "ranks": np.arange(len(held))}

    @property
    def _context(self) -> MemoryContext:
        if self._given is None:
            raise RunError("this replay memory has no `MemoryContext`. Use the client's own, `self.memory`")
        return self._given

    @cached_property
    def _draws(self) -> np.random.Generator:
        return seeds.generator(self._context.seed, "memory-draws")

    @cached_property
    def _offers(self) -> np.random.Generator:
        return seeds.generator(self._context.seed, "memory-offers")

    @cached_property
    def _task_keys(self) -> np.ndarray:
        """A sample keeps its key through all epochs and rounds, so that it gets one chance and is known again."""
        rng = seeds.generator(self._context.task_seed, self._state["memory"]["earlier_runs"])
        return memory_rows.keys(rng, len(self._context.shard()))

    def _on(self, device: torch.device) -> dict[str, Any]:
        stored: dict[str, Any] = self._state["memory"]
        if stored["y"].device != device:
            stored["x"], stored["y"] = stored["x"].to(device), stored["y"].to(device)
            for name, rows in stored.get("fields", {}).items():
                stored["fields"][name] = rows.to(device)
        return stored

    def _capacity(self, like: Shard, fields: Mapping[str, Tensor]) -> int:
        if not self._bytes:
            return self._samples
        each = memory_rows.row_bytes([like.x, like.y, *fields.values()], self._keyed)
        if each > self._bytes:
            raise RunError(f"train.replay_bytes={self._bytes} holds no sample, since each takes {each} bytes. Raise it")
        return self._bytes // each

    def _checked(
        self, given: Mapping[str, Tensor], count: int, device: torch.device | None = None
    ) -> dict[str, Tensor]:
        fields = _rows(given, count, device or (self._context.shard().y.device if given else None))
        if len(self) and (now := _forms(fields)) != (held := _forms(self._state["memory"].get("fields", {}))):
            raise RunError(f"the replay memory holds the fields {held}, but is offered {now}. Give the same every time")
        return fields

    def _require_own_choice(self, name: str) -> None:
        if self._keyed or self._policy != "per_class":
            raise RunError(f"`memory.{name}` follows no policy. Use it without train.replay_policy and `online_memory`")

    def _keep(
        self,
        offered: Shard,
        ranks: np.ndarray,
        fields: Mapping[str, Tensor],
        visits: np.ndarray | None = None,
        seen: int = 0,
    ) -> None:
        order = memory_rows.best_first(ranks, offered.y, balance=self._keyed and self._policy != "reservoir")
        keep = order[: self._capacity(offered, fields)]
        index = torch.from_numpy(keep).to(offered.y.device)
        kept = offered[index]
        stored: dict[str, Any] = {"x": kept.x, "y": kept.y, "ranks": ranks[keep]}
        if fields:
            stored["fields"] = {name: rows[index] for name, rows in fields.items()}
        if self._keyed:
            before = self._state.get("memory", {})
            stored |= {"visits": np.ones(len(keep), np.int64) if visits is None else visits[keep], "seen": seen}
            stored |= {"repeats": before.get("repeats", False), "earlier_runs": before.get("earlier_runs", 0)}
        self._state["memory"] = stored


def _rows(fields: Mapping[str, Tensor], count: int, device: torch.device | None) -> dict[str, Tensor]:
    for name, rows in fields.items():
        if not isinstance(rows, Tensor) or rows.shape[:1] != (count,):
            found = f"has the shape {tuple(rows.shape)}" if isinstance(rows, Tensor) else f"is a {type(rows).__name__}"
            raise RunError(f"the field {name!r} must be a tensor with a row for each of {count} samples, but {found}")
    return {name: rows.detach().to(device) for name, rows in fields.items()}


def _forms(fields: Mapping[str, Tensor]) -> dict[str, tuple[tuple[int, ...], torch.dtype]]:
    return {name: (tuple(rows.shape[1:]), rows.dtype) for name, rows in fields.items()}
