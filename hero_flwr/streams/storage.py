"""The seven files of a stream. They, not the generator, are the truth about a saved stream."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np

from hero_flwr import files
from hero_flwr.config import DatasetSettings, StreamSettings, validate
from hero_flwr.errors import InputError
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
    tasks = [{"classes": task.classes} | ({"domains": task.domains} if task.domains else {}) for task in plan.tasks]
    files.write_json(folder / "tasks.json", {"tasks": tasks})
    files.write_json(folder / "client_shards.json", {split: part.nested() for split, part in stream.shards.items()})
    stamp = {"format": files.LATER_FORMATS["orders.json"]} if stream.settings.uneven else {}
    files.write_json(folder / "orders.json", {**stamp, "orders": plan.orders})
    files.write_json(folder / "participation.json", {"rounds": plan.participation})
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
        plan = Plan(
            evaluation["class_names"],
            evaluation["domain_names"],
            [Task(tuple(task["classes"]), tuple(task.get("domains", ()))) for task in tasks["tasks"]],
            orders["orders"],
            trace["rounds"],
        )
        settings = validate(StreamSettings, config["stream"], "stream.")
        _check_plan(plan, settings)
        _require({"h_stat", "psi_pair", "psi_ref"} <= audit.keys(), "audit.json lacks a check")
        return Stream(
            config["seed"],
            validate(DatasetSettings, config["dataset"], "dataset."),
            settings,
            config["fingerprint"],
            plan,
            _read_shards(shards, plan),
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
    _require(all(_are_ids(t.classes, len(plan.class_names)) for t in plan.tasks), "tasks.json names no valid classes")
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
