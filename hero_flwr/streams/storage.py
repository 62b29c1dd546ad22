"""The seven files of a stream. They, not the generator, are the truth about a saved stream."""

import itertools
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hero_flwr import files
from hero_flwr.config import DatasetSettings, StreamSettings, validate
from hero_flwr.errors import InputError
from hero_flwr.streams import unreliable
from hero_flwr.streams.stream import Plan, Shards, Stream, Task

FILES = (
    "tasks.json",
    "client_shards.json",
    "orders.json",
    "participation.json",
    "audit.json",
    "evaluation.json",
    "config.yaml",
)
_RULES = {
    "accuracy": "a client predicts over the label sets of the tasks that it has met, with no task id",
    "ap": "average precision over the measured labels, averaged over the assays that have both classes",
}


def save(stream: Stream, folder: Path) -> None:
    """config.yaml is written last, so a folder that has it is whole."""
    plan = stream.plan
    tasks = [
        {"classes": task.major or task.classes} | ({"domains": task.domains} if task.domains else {})
        for task in plan.tasks
    ]
    files.write_json(folder / "tasks.json", {"tasks": tasks})
    shards: dict[str, Any] = {split: part.nested() for split, part in stream.shards.items()}
    if stream.settings.label_noise or stream.settings.blur:
        wrong = list(stream.shards["train"].wrong_labels.items())
        shards = {"format": files.LATER_FORMATS["client_shards.json"], **shards, "wrong_labels": wrong}
    files.write_json(folder / "client_shards.json", shards)
    stamp = {"format": files.LATER_FORMATS["orders.json"]} if stream.settings.uneven else {}
    files.write_json(folder / "orders.json", {**stamp, "orders": plan.orders})
    presence = {"format": files.LATER_FORMATS["participation.json"], "presence": plan.presence} if plan.presence else {}
    files.write_json(folder / "participation.json", {**presence, "rounds": plan.participation})
    files.write_json(folder / "audit.json", stream.audit)
    evaluation = {
        "metric": stream.metric,
        "rule": _RULES[stream.metric],
        "label_sets": [task.classes for task in plan.tasks],
        "class_names": plan.class_names,
        "domain_names": plan.domain_names,
    }
    files.write_json(folder / "evaluation.json", evaluation)
    config = {
        "benchmark_version": stream.benchmark_version,
        "fingerprint": stream.fingerprint,
        "seed": stream.seed,
        "dataset": stream.dataset.model_dump(),
        "stream": stream.settings.model_dump(),
    }
    files.write_yaml(folder / "config.yaml", config)


def load(folder: Path) -> Stream:
    missing = [name for name in FILES if not (folder / name).is_file()]
    if missing:
        raise InputError(f"{folder} is not a stream: it lacks {', '.join(missing)}. Make one with `hero stream`.")
    tasks, shards, orders, trace, audit, evaluation, config = (files.read(folder / name) for name in FILES)
    try:
        settings = validate(StreamSettings, config["stream"], "stream.")
        listed = [Task(tuple(task["classes"]), tuple(task.get("domains", ()))) for task in tasks["tasks"]]
        plan = Plan(
            evaluation["class_names"],
            evaluation["domain_names"],
            unreliable.blurred_tasks(listed, settings, len(evaluation["class_names"])),
            orders["orders"],
            trace["rounds"],
            presence=[(first, last) for first, last in trace.get("presence", ())],
        )
        _check_plan(plan, settings)
        _check_presence(plan, settings)
        _require({"h_stat", "psi_pair", "psi_ref"} <= audit.keys(), "audit.json lacks a check")
        return Stream(
            config["seed"],
            validate(DatasetSettings, config["dataset"], "dataset."),
            settings,
            config["fingerprint"],
            plan,
            _with_wrong_labels(_read_shards(shards, plan), shards, plan, settings),
            audit,
            config["benchmark_version"],
            "ap" if evaluation.get("metric") == "ap" else "accuracy",
        )
    except (KeyError, TypeError, ValueError, IndexError, OverflowError) as error:
        cause = f"the field {error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f"The stream in {folder} is damaged: {cause}. Restore it or generate it again.") from None


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _are_ids(values: Any, count: int) -> bool:
    return len(set(values)) == len(values) > 0 and all(type(v) is int and 0 <= v < count for v in values)


def _check_plan(plan: Plan, settings: StreamSettings) -> None:
    _require(len(plan.tasks) == settings.tasks, "tasks.json and config.yaml differ on the number of tasks")
    _require(plan.clients == settings.clients, "orders.json and config.yaml differ on the number of clients")
    _require(
        all(_are_ids(t.major or t.classes, len(plan.class_names)) for t in plan.tasks),
        "tasks.json names no valid classes",
    )
    rule = "valid tasks, each in one stretch of stages" if settings.skip else "every task once"
    for client, order in enumerate(plan.orders):
        visits = [task for task, _ in itertools.groupby(order)]
        whole = _are_ids(visits, len(plan.tasks)) and (settings.skip or len(visits) == len(plan.tasks))
        _require(whole, f"in orders.json, client {client} does not have {rule}")
        _require(len(order) == settings.stages, f"in orders.json, client {client} does not have one task a stage")
    shape = [len(stage) for stage in plan.participation]
    _require(shape == [settings.rounds] * settings.stages, "participation.json and config.yaml differ on the rounds")
    rounds = itertools.chain.from_iterable(plan.participation)
    _require(all(_are_ids(clients, plan.clients) for clients in rounds), "participation.json names no valid clients")


def _check_presence(plan: Plan, settings: StreamSettings) -> None:
    spans = plan.clients if settings.join_late or settings.leave_early else 0
    _require(len(plan.presence) == spans, "participation.json and config.yaml differ on who joins late or leaves")
    for first, last in plan.presence:
        is_valid = type(first) is type(last) is int and 1 <= first <= last <= plan.stages * plan.rounds
        _require(is_valid, "participation.json has a client that joins or leaves in no valid round")
    for number, clients in enumerate(itertools.chain.from_iterable(plan.participation) if spans else (), 1):
        are_present = all(plan.presence[client][0] <= number <= plan.presence[client][1] for client in clients)
        _require(are_present, f"in participation.json, an absent client trains in round {number}")


def _with_wrong_labels(
    shards: dict[str, Shards], content: dict[str, Any], plan: Plan, settings: StreamSettings
) -> dict[str, Shards]:
    pairs = content["wrong_labels"] if settings.label_noise else content.get("wrong_labels", [])
    _require(settings.label_noise or not pairs, "client_shards.json has wrong labels, and config.yaml no label_noise")
    train, wrong, valid = shards["train"], dict(pairs), 0
    for client, task in np.argwhere(train.sizes).tolist() if wrong else ():
        labels, classes = map(wrong.get, train.of(client, task).tolist()), set(plan.tasks[task].classes)
        valid += sum(type(label) is int and label in classes for label in labels)
    _require(valid == len(pairs), "in client_shards.json, a wrong label is no class of a training sample's task")
    return shards | {"train": replace(train, wrong_labels=wrong)}


def _read_shards(content: dict[str, Any], plan: Plan) -> dict[str, Shards]:
    shards = {}
    for split in ("train", "test", *content.keys() & {"validation"}):
        nested = content[split]
        _require([len(row) for row in nested] == [len(plan.tasks)] * plan.clients, f"{split} lacks a shard")
        indices = np.array([index for row in nested for shard in row for index in shard] or np.zeros(0, int))
        _require(indices.dtype.kind == "i" and indices.ndim == 1 and (indices >= 0).all(), f"{split} has a bad index")
        shards[split] = Shards(indices, np.array([[len(shard) for shard in row] for row in nested]))
        _require(not shards[split].sizes[~plan.held()].any(), f"{split} has samples of a task that their client skips")
    everything = np.sort(np.concatenate([part.indices for part in shards.values()]))
    _require(np.diff(everything).all(), "client_shards.json gives a sample to two shards")
    return shards
