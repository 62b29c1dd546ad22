"""What a client takes over from the run that its new one starts from."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from hero_flwr import seeds
from hero_flwr.carriers import ClassRows
from hero_flwr.engine.client.state import ClientState, state_folder
from hero_flwr.engine.common.job import Job
from hero_flwr.engine.common.new_classes import class_positions, renumbered, with_wider_head
from hero_flwr.engine.common.task_hooks import follows_tasks
from hero_flwr.errors import RunError
from hero_flwr.streams import ClientStream
from hero_flwr.training import memory_rows


def earlier_version(job: Job, client: int, state_root: Path) -> tuple[Path, int]:
    """It is beside the site's new state or, where the sites share a dataset, perhaps in the earlier run's folder."""
    assert job.origin
    origin = job.origin
    client, version = origin.clients[client]
    roots = [state_root] if job.own_data else [state_root, Path(origin.folder) / "state"]
    folders = (state_folder(root, origin.id, client) for root in roots)
    folder = next((folder for folder in folders if (folder / f"{version}.json").is_file()), None)
    if folder is None:
        raise RunError(f"it has no saved state of the earlier run, {origin.id}. Restore its state folder").shareable()
    return folder, version


def earlier_state(job: Job, stream: ClientStream, state_root: Path, whole: bool) -> dict[str, Any]:
    assert job.origin
    saved, classes = ClientState(*earlier_version(job, stream.client, state_root)), len(stream.plan.class_names)
    positions = class_positions(job.origin.classes, stream.plan.class_names)
    state: dict[str, Any] = {}
    names = [name for name in saved if not name.startswith("cached/")]
    for name in names:
        if name == "memory":
            state[name] = _memory(saved[name], job, stream.client, positions, classes)
        elif whole:
            state[name] = saved[name]
        elif name == "model":
            state[name] = with_wider_head(saved[name], positions, classes)
        elif isinstance(saved[name], ClassRows):
            state[name] = renumbered(saved[name], positions, classes)
    if len(state) < len(names) and follows_tasks(job.method):
        state.pop("memory", None)  # what is left behind may describe its rows, as OFCL's `origins` does
    return state


def _memory(memory: dict[str, Any], job: Job, client: int, positions: np.ndarray, classes: int) -> dict[str, Any]:
    """It follows the new run's policy, budget and class numbers."""
    train, y = job.config.train, memory["y"].cpu()
    keyed = memory_rows.is_keyed(train, job.method.client_class().online_memory)
    fields = {name: _field(name, rows.cpu(), positions, classes) for name, rows in memory.get("fields", {}).items()}
    ranks, runs = memory["ranks"], memory.get("earlier_runs", 0) + 1
    if keyed and "visits" not in memory:
        ranks = memory_rows.keys(seeds.generator(job.config.seed, "earlier-memory", client), len(y))
    elif not keyed and "visits" in memory:
        ranks = memory_rows.places(memory_rows.labels(y), ranks)
    budget = None if job.method.upper_bound else train.replay
    if train.replay_bytes:
        budget = train.replay_bytes // memory_rows.row_bytes([memory["x"], y, *fields.values()], keyed)
    keep = np.sort(memory_rows.best_first(ranks, y, balance=keyed and train.replay_policy != "reservoir")[:budget])
    index = torch.from_numpy(keep)
    y = torch.from_numpy(positions)[y[index]] if y.ndim == 1 else y[index]
    kept: dict[str, Any] = {"x": memory["x"][index], "y": y, "ranks": ranks[keep]}
    if fields:
        kept["fields"] = {name: rows[index] for name, rows in fields.items()}
    if keyed:
        kept |= {"visits": np.ones(len(keep), np.int64), "seen": memory.get("seen", len(ranks))}
        kept |= {"repeats": memory.get("repeats", False), "earlier_runs": runs}
    return kept


def _field(name: str, rows: torch.Tensor, positions: np.ndarray, classes: int) -> torch.Tensor:
    """Logits have a column for each class. A new class gets 0, which is what its new row of the head would give."""
    if not name.endswith("logits") or rows.shape[1:] != (len(positions),):
        return rows
    return rows.new_zeros(len(rows), classes).index_copy_(1, torch.from_numpy(positions), rows)
