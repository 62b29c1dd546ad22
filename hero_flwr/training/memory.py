"""The replay memory: the only way for a client to reach samples of a finished task."""

from collections.abc import MutableMapping
from typing import Any

import numpy as np
import torch

from hero_flwr.training.data import Shard


class ReplayMemory:
    """At most `budget` samples, shared evenly among the (task, class) pairs that the client has held.

    It lives in the client's saved state. Each sample has a rank within its pair, and the highest ranks
    give way when a task is added, so a pair that is short of samples leaves its room to the others.
    """

    def __init__(self, state: MutableMapping[str, Any], budget: int) -> None:
        self._state = state
        self.budget = budget

    def __len__(self) -> int:
        return len(self._state["memory"]["y"]) if "memory" in self._state else 0

    def samples(self, like: Shard) -> Shard:
        """The stored samples, on the device of `like`."""
        if not len(self):
            return like[:0]
        stored = self._state["memory"]
        return type(like)(stored["x"].to(like.y.device), stored["y"].to(like.y.device), like.normalize)

    def add(self, shard: Shard, preference: np.ndarray) -> None:
        """Offer the samples at the distinct positions `preference`, best first."""
        offered = shard[torch.from_numpy(preference).to(shard.y.device)]
        labels = offered.y.cpu().numpy() if offered.y.ndim == 1 else np.zeros(len(offered))  # molecules have no class
        ranks = np.empty(len(labels), np.int64)
        for label in np.unique(labels):
            ranks[labels == label] = np.arange((labels == label).sum())
        if len(self):
            offered, ranks = (self.samples(shard) + offered, np.concatenate([self._state["memory"]["ranks"], ranks]))
        self._store(offered, ranks)

    def replace(self, candidates: Shard, preference: np.ndarray) -> None:
        """Hold only the first `budget` of the distinct positions `preference`, whatever their classes."""
        self._store(candidates[torch.from_numpy(preference).to(candidates.y.device)], np.arange(len(preference)))

    def extend(self, shard: Shard) -> None:
        """Add every sample, past the budget: for an upper bound, or where the server holds the budget."""
        held = self.samples(shard) + shard
        self._state["memory"] = {"x": held.x, "y": held.y, "ranks": np.arange(len(held))}

    def _store(self, offered: Shard, ranks: np.ndarray) -> None:
        keep = np.argsort(ranks, kind="stable")[: self.budget]
        kept = offered[torch.from_numpy(keep).to(offered.y.device)]
        self._state["memory"] = {"x": kept.x, "y": kept.y, "ranks": ranks[keep]}
