"""What a client takes over from the run that its new one starts from."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from hero_flwr.carriers import ClassRows
from hero_flwr.engine.client.state import ClientState, state_folder
from hero_flwr.engine.common.job import Job
from hero_flwr.engine.common.new_classes import class_positions, renumbered, with_wider_head
from hero_flwr.engine.common.task_hooks import follows_tasks
from hero_flwr.errors import RunError
from hero_flwr.streams import ClientStream


def earlier_state(job: Job, stream: ClientStream, state_root: Path, whole: bool) -> dict[str, Any]:
    """It is beside the site's new state or, where the sites share a dataset, perhaps in the earlier run's folder."""
    assert job.origin
    origin, classes = job.origin, len(stream.plan.class_names)
    client, version = origin.clients[stream.client]
    roots = [state_root] if job.own_data else [state_root, Path(origin.folder) / "state"]
    folders = (state_folder(root, origin.id, client) for root in roots)
    folder = next((folder for folder in folders if (folder / f"{version}.json").is_file()), None)
    if folder is None:
        raise RunError(f"it has no saved state of the earlier run, {origin.id}. Restore its state folder").shareable()
    saved, positions = ClientState(folder, version), class_positions(origin.classes, stream.plan.class_names)
    state: dict[str, Any] = {}
    names = [name for name in saved if not name.startswith("cached/")]
    for name in names:
        if name == "memory":
            state[name] = _memory(saved[name], positions, None if job.method.upper_bound else job.config.train.replay)
        elif whole:
            state[name] = saved[name]
        elif name == "model":
            state[name] = with_wider_head(saved[name], positions, classes)
        elif isinstance(saved[name], ClassRows):
            state[name] = renumbered(saved[name], positions, classes)
    if len(state) < len(names) and follows_tasks(job.method):
        state.pop("memory", None)  # what is left behind may describe its rows, as OFCL's `origins` does
    return state


def _memory(memory: dict[str, Any], positions: np.ndarray, budget: int | None) -> dict[str, Any]:
    keep = np.sort(np.argsort(memory["ranks"], kind="stable")[:budget])
    x, y = (memory[name][torch.from_numpy(keep)] for name in "xy")
    return {"x": x, "y": torch.from_numpy(positions)[y.cpu()] if y.ndim == 1 else y, "ranks": memory["ranks"][keep]}
