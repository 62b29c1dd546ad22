"""What the strategy takes over from the run that a new one starts from.

All state carries over if it still means the same: the classes, the clients and the method's settings are the same, and
the method keeps nothing for particular tasks. Otherwise only models, class rows and replay memories do.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import nn

from hero_flwr import aliases, files, trees
from hero_flwr.carriers import CarrierError, ClassRows, Factored, Weights
from hero_flwr.engine.common.job import Job
from hero_flwr.engine.common.new_classes import class_positions, renumbered, with_wider_head
from hero_flwr.engine.common.protocol import Description, label
from hero_flwr.engine.common.task_hooks import follows_tasks
from hero_flwr.engine.server.journal import read_checkpoint, read_sites
from hero_flwr.errors import InputError, listing
from hero_flwr.strategies.base import Strategy


def inherited(
    job: Job, strategy: Strategy[Any], sites: Sequence[Description]
) -> tuple[dict[str, Any], bool, list[str]]:
    """The state for `strategy`, which is fresh from `setup`; whether that is all of the earlier one; and warnings."""
    assert job.origin
    origin, folder, names = job.origin, Path(job.origin.folder), list(strategy.plan.class_names)
    checkpoint = read_checkpoint(folder)
    if checkpoint is None or (files.read(folder / "run.json")["id"], checkpoint["round"]) != (origin.id, origin.round):
        raise InputError(f"{folder} no longer holds the run that this one starts from. Restore it, or add --fresh.")
    before = [Description.model_validate(site) for site in read_sites(folder, checkpoint)]
    positions, same_classes = class_positions(origin.classes, names), origin.classes == names
    if not same_classes and strategy.inputs.multilabel:
        raise InputError("A run on multi-label data can start only from one with the same labels.")
    _require_same_models(job, sites, before, same_classes)
    saved, fresh = dict(aliases.migrated(strategy, checkpoint["strategy"])), strategy.state_dict()
    same_clients = [earlier for earlier, _ in origin.clients.values()] == list(range(len(sites)))
    same_method = _options(folder) == job.config.method.options and not follows_tasks(job.method)
    if same_classes and same_clients and len(before) == len(sites) and same_method:
        return saved, True, []
    state: dict[str, Any] = {}
    for name, old in saved.items():
        if isinstance(old, ClassRows):
            state[name] = renumbered(old, positions, len(names))
        elif isinstance(old, Weights | Factored) and isinstance(fresh.get(name), type(old)):
            state[name] = type(old)(with_wider_head(old.arrays, positions, len(names)))
            _require_fit(name, state[name], fresh[name])
        elif isinstance(getattr(strategy, name, None), nn.Module) and isinstance(old, Mapping):
            widened = with_wider_head(old, positions, len(names))
            state |= {name: widened} if _shapes(widened) == _shapes(fresh[name]) else {}
    if not job.method.client_class().keeps_model and all(isinstance(value, ClassRows) for value in state.values()):
        raise InputError(
            f"{job.method.name} keeps its weights in a form that belongs to the earlier run's tasks, classes and "
            "clients, so its model cannot carry over. Drop --from, or choose another method."
        )
    left = [
        name
        for name in saved.keys() - state.keys()
        if not name.startswith("_")
        and trees.dumps(saved[name], shared=True) != trees.dumps(fresh.get(name), shared=True)
    ]
    warning = (
        f"Of the earlier run, {job.method.name} takes over the models, class rows and replay memories. Whatever else "
        "its clients kept starts afresh."
    )
    if left:
        warning += f" So does this part of the server's state: {listing(sorted(left))}."
    if job.config.train.has_replay and follows_tasks(job.method):
        warning += " A client that kept anything else also empties its replay memory, which may depend on it."
    return state, False, [warning] if left or any(version for _, version in origin.clients.values()) else []


def _options(folder: Path) -> dict[str, Any]:
    return {key: value for key, value in files.read(folder / "config.yaml")["method"].items() if key != "name"}


def _shapes(tensors: Mapping[str, Any]) -> dict[str, Any]:
    return {name: getattr(tensor, "shape", None) for name, tensor in tensors.items()}


def _require_fit(name: str, carried: Weights | Factored, fresh: Weights | Factored) -> None:
    try:
        carried.check_like(fresh)
    except CarrierError as error:
        raise InputError(f"The earlier run's {name} cannot be used here: {error}. Use its model settings.") from None


def _require_same_models(
    job: Job, sites: Sequence[Description], before: Sequence[Description], same_classes: bool
) -> None:
    assert job.origin
    same_seed = files.read(Path(job.origin.folder) / "config.yaml")["seed"] == job.config.seed
    for site in sites:
        is_new = site.client not in job.origin.clients
        old = before[0 if is_new else job.origin.clients[site.client][0]]
        name = label(site.client, site.site)
        features = {side.own_data.features for side in (site, old) if side.own_data}
        if site.inputs.shape != old.inputs.shape or len(features) > 1:
            raise InputError(f"{name} has other features than the earlier run had. Use its dataset settings.")
        if is_new and "same_model" not in job.method.needs:
            continue
        forms = {(m.name, m.width, m.backbone, m.shapes if same_classes else "") for m in (site.model, old.model)}
        if len(forms) > 1 or (site.model.frozen and not same_classes and not same_seed):
            raise InputError(
                f"{name} has another model than in the earlier run, which had {old.model.name}. Use the same model "
                "settings and, if it has frozen parameters, the same seed."
            )
