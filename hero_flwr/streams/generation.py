"""Generating a stream. Tasks, shards, orders and participation each have their own random draws."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hero_flwr import seeds
from hero_flwr.config import DatasetSettings, StreamSettings
from hero_flwr.datasets import Dataset
from hero_flwr.errors import InputError
from hero_flwr.streams import audit, class_order, dirichlet, groups, htfllib, indices, molecules, uneven, unreliable
from hero_flwr.streams.orders import draw_orders
from hero_flwr.streams.stream import Plan, Shards, Stream, Task

MAX_TRACE = 20_000_000


def resolve(settings: StreamSettings, dataset: Dataset, scenario: str) -> StreamSettings:
    """Fill in what the user left to the dataset. `scenario` is the dataset's own."""
    domains = dataset.domain_names
    if settings.indices is not None or settings.partition == "indices":
        return resolve_tasks(indices.resolve(settings, dataset), len(dataset.class_names), len(domains), scenario)
    if dataset.inputs.multilabel:
        molecules.check(settings, scenario := molecules.own_scenario(dataset, scenario))
        domains = molecules.domain_names(dataset, settings)
    partition = settings.partition or ("dirichlet" if dataset.clients is None else "natural")
    clients, pooled = settings.clients or 10, partition not in ("dirichlet", "natural")
    if partition in ("natural", "feature-shift"):
        owner = dataset.clients if partition == "natural" else dataset.domains
        if owner is None:
            needs = "clients" if partition == "natural" else "domains"
            raise InputError(f"stream.partition={partition} needs data that names its {needs}. Use dirichlet.")
        clients = len(dataset.client_names if partition == "natural" else dataset.domain_names)
        if settings.clients not in (None, clients):
            raise InputError(
                f"stream.clients={settings.clients}, but the data has {clients} clients of its own. "
                f"Set stream.clients={clients}, or deal the data anew with stream.partition=dirichlet."
            )
        pooled |= any(len(np.unique(part)) < clients for part in np.split(owner, [dataset.train]))
        scenario = "static" if partition == "feature-shift" else scenario
    elif pooled and settings.tasks is None:
        scenario = "static"
    if partition == "dirichlet" and settings.pooled:
        raise InputError("stream.partition=dirichlet keeps the dataset's splits. Unset stream.pooled.")
    settings = resolve_tasks(settings, len(dataset.class_names), len(domains), scenario)
    pooled = pooled if settings.pooled is None else settings.pooled
    return settings.model_copy(update={"partition": partition, "clients": clients, "pooled": pooled})


def resolve_tasks(settings: StreamSettings, classes: int, domains: int, scenario: str) -> StreamSettings:
    if settings.class_order:
        settings = class_order.implied(settings)
    if scenario == "static" and (settings.tasks or 1) > 1:
        scenario = "class-il"
    scenario = settings.scenario or scenario
    if scenario == "domain-il" and not domains:
        raise InputError("stream.scenario=domain-il needs data with domains. Use class-il or static.")
    most, unit = {"class-il": (classes, "classes"), "domain-il": (domains, "domains"), "static": (1, "task")}[scenario]
    tasks = settings.tasks or (max(1, min(5, most // 2)) if scenario == "class-il" else most)
    if tasks > most:
        raise InputError(
            f"stream.tasks={tasks}, but this {scenario} stream has {most} {unit}. Set it to {most} or fewer."
        )
    return settings.model_copy(update={"scenario": scenario, "tasks": tasks})


def make_plan(settings: StreamSettings, class_names: list[str], domain_names: list[str], seed: int) -> Plan:
    """The plan needs no samples, so a server that sees none can make it."""
    assert settings.tasks and settings.clients
    classes = tuple(range(len(class_names)))
    if settings.scenario == "domain-il":
        tasks = [
            Task(classes, tuple(part.tolist())) for part in np.array_split(range(len(domain_names)), settings.tasks)
        ]
    else:
        if settings.class_order:
            parts = class_order.tasks(settings, class_names)
        else:
            parts = np.array_split(seeds.generator(seed, "tasks").permutation(classes), settings.tasks)
        tasks = [Task(tuple(sorted(part.tolist()))) for part in parts]
    orders = draw_orders(settings.clients, settings.tasks, settings.rho, seeds.generator(seed, "orders"))
    size = max(1, round(settings.participation * settings.clients))
    if size * settings.rounds * settings.stages > MAX_TRACE:
        raise InputError(f"A stream may have {MAX_TRACE:,} client-rounds. Lower stream.rounds or stream.participation.")
    tasks, presence = unreliable.blurred_tasks(tasks, settings, len(classes)), unreliable.draw_presence(settings, seed)
    trace = [_draw_participants(settings, presence, stage, seed) for stage in range(settings.stages)]
    return Plan(class_names, domain_names, tasks, uneven.by_stage(orders, settings, seed), trace, presence=presence)


def _draw_participants(
    settings: StreamSettings, presence: Sequence[tuple[int, int]], stage: int, seed: int
) -> list[list[int]]:
    """For each round of the stage, a share of the clients that are present."""
    rng, present, rounds = seeds.generator(seed, "participation", stage), np.arange(settings.clients or 0), []
    first, last = np.reshape(presence, (-1, 2)).T
    for number in range(stage * settings.rounds + 1, (stage + 1) * settings.rounds + 1):
        if presence:
            present = np.flatnonzero((first <= number) & (number <= last))
        size = max(1, round(settings.participation * len(present)))
        rounds.append(sorted(rng.choice(present, size, replace=False).tolist()))
    return rounds


def generate(dataset: Dataset, origin: DatasetSettings, settings: StreamSettings, seed: int) -> Stream:
    """`settings` come from `resolve`."""
    labels, fingerprint, metric = list(dataset.class_names), dataset.fingerprint, dataset.inputs.metric
    true_labels = dataset.y
    used, is_test, extras = _used_samples(dataset, settings, seed), np.arange(len(dataset.y)) >= dataset.train, {}
    if dataset.inputs.multilabel:
        labelled = molecules.pseudo_label(dataset, settings)
        dataset, used, is_test, extras = labelled.dataset, labelled.dealt, labelled.is_test, labelled.audit()
    plan = make_plan(settings, labels, list(dataset.domain_names), seed)
    task = task_of_samples(plan, dataset)
    owner, repairs = np.full(len(task), -1), []
    if settings.partition == "dirichlet":
        repairs = _deal_and_repair(owner, used, is_test, task, dataset, settings, seed)
    else:
        rng = seeds.generator(seed, "shards")
        if settings.indices:
            owner = indices.partition(settings.indices, dataset, used, _strata(dataset, settings), rng)
        else:
            owner[used] = _deal_whole(used, dataset, settings, rng)
        if settings.pooled and dataset.groups is not None:
            is_test = groups.hold_out(
                dataset.groups, owner, 0.25, 1, seeds.generator(seed, "test parts"), "stream.pooled"
            )
        elif settings.pooled:
            is_test = htfllib.cut_test_parts(owner, seeds.generator(seed, "test parts"))
    shards = split_shards(owner, task, is_test, (plan.clients, len(plan.tasks)), settings, seed, dataset.groups)
    if settings.indices:
        indices.require_training_samples(shards["train"].sizes.sum(axis=1).tolist())
    shards = under_options(shards, plan, true_labels, settings, seed)
    counts, sizes = {split: len(part.indices) for split, part in shards.items()}, shards["train"].sizes[plan.held()]
    psi_pair, psi_ref = audit.order_mismatch(plan.orders)
    report = {
        "h_stat": audit.h_stat(shards["train"], dataset.y),
        "psi_pair": psi_pair,
        "psi_ref": psi_ref,
        "repairs": len(repairs),
        "samples": counts | {"unused": len(owner) - sum(counts.values())},
        "smallest_shard": int(sizes.min()),
        "largest_shard": int(sizes.max()),
        "empty_shards": int((sizes == 0).sum()),
        **(audit.unevenness(plan) if settings.uneven else {}),
        **unreliable.audit_of_samples(shards["train"], task, settings),
        **unreliable.audit_of_presence(plan),
        **extras,
        "moves": repairs,
    }
    return Stream(seed, origin, settings, fingerprint, plan, shards, report, metric=metric)


def under_options(
    shards: Mapping[str, Shards], plan: Plan, labels: np.ndarray, settings: StreamSettings, seed: int
) -> dict[str, Shards]:
    """The shards as the options beyond HERO's protocol leave them."""
    shards = uneven.drop_skipped(unreliable.blur(shards, settings, seed), plan)
    return unreliable.add_noise(unreliable.drop_missed(shards, plan), plan, labels, settings.label_noise, seed)


def task_of_samples(plan: Plan, dataset: Dataset) -> np.ndarray:
    if len(plan.tasks) == 1:
        return np.zeros(len(dataset.y), np.int64)
    by_domain = bool(plan.tasks[0].domains)
    lookup = np.empty(len(plan.domain_names if by_domain else plan.class_names), np.int64)
    for number, task in enumerate(plan.tasks):
        lookup[list(task.domains or task.major or task.classes)] = number
    return lookup[dataset.domains if by_domain else dataset.y]


def split_shards(
    owner: np.ndarray,
    task: np.ndarray,
    is_test: np.ndarray,
    shape: tuple[int, int],
    settings: StreamSettings,
    seed: int,
    group: np.ndarray | None = None,
) -> dict[str, Shards]:
    """Group the samples that have an owner, holding part of each training shard out for validation."""
    masks = {"train": (owner >= 0) & ~is_test, "test": (owner >= 0) & is_test}
    if settings.validation and group is not None:
        shard, rng = np.where(masks["train"], owner * shape[1] + task, -1), seeds.generator(seed, "validation")
        held = groups.hold_out(group, shard, settings.validation, settings.min_train, rng, "stream.validation")
        masks |= {"train": masks["train"] & ~held, "validation": held}
    elif settings.validation:
        whole, rng = (
            Shards.group(np.flatnonzero(masks["train"]), owner, task, shape),
            seeds.generator(seed, "validation"),
        )
        masks["validation"] = np.zeros(len(owner), bool)
        for cell in np.ndindex(shape):
            samples = whole.of(*cell)
            count = min(
                math.floor(len(samples) * settings.validation + rng.random()), len(samples) - settings.min_train
            )
            masks["validation"][rng.permutation(samples)[: max(0, count)]] = True
        masks["train"] &= ~masks["validation"]
    return {split: Shards.group(np.flatnonzero(mask), owner, task, shape) for split, mask in masks.items()}


def _used_samples(dataset: Dataset, settings: StreamSettings, seed: int) -> np.ndarray:
    keep = np.ones(len(dataset.y), bool)
    if settings.train_per_class:
        rng = seeds.generator(seed, "subset")
        for samples in dirichlet.members(dataset.y[: dataset.train]):
            keep[rng.permutation(samples)[settings.train_per_class :]] = False
    return np.flatnonzero(keep)


def _strata(dataset: Dataset, settings: StreamSettings) -> np.ndarray:
    """The groups within which a client gets the same share of the training and of the test samples."""
    if settings.scenario == "domain-il" and dataset.domains is not None:
        return dataset.domains * len(dataset.class_names) + dataset.y
    return dataset.y


def _deal_and_repair(
    owner: np.ndarray,
    used: np.ndarray,
    is_test: np.ndarray,
    task: np.ndarray,
    dataset: Dataset,
    settings: StreamSettings,
    seed: int,
) -> list[dict[str, Any]]:
    """Fill `owner` in, and return the log of repairs."""
    assert settings.tasks and settings.clients
    stratum = _strata(dataset, settings)
    rng = seeds.generator(seed, "shards")
    owner[used] = dirichlet.partition(stratum[used], is_test[used], settings.clients, settings.alpha, rng)
    log = []
    for split, least in (("train", settings.min_train), ("test", settings.min_test)):
        samples = used[is_test[used] == (split == "test")]
        for number, positions in enumerate(dirichlet.members(task[samples], settings.tasks)):
            dirichlet.require_support(number, split, len(positions), settings.clients, least)
            moves = dirichlet.repair(owner, samples[positions], settings.clients, least, rng)
            log += [{"split": split, "task": number, "sample": s, "from": a, "to": b} for s, a, b in moves]
    return log


def _deal_whole(used: np.ndarray, dataset: Dataset, settings: StreamSettings, rng: np.random.Generator) -> np.ndarray:
    """The partitions that know nothing of tasks. They move no sample, so a shard may be empty."""
    assert settings.clients
    labels, classes = dataset.y[used], len(dataset.class_names)
    if settings.partition == "htfllib-dirichlet":
        return htfllib.capped_dirichlet(labels, settings.clients, settings.alpha, rng)
    if settings.partition == "pathological":
        # Runs are cut in sample order, which without pooling would give one client the whole test split.
        order = np.arange(len(used)) if settings.pooled else rng.permutation(len(used))
        owner = htfllib.pathological(
            labels[order], classes, settings.clients, settings.classes_per_client, settings.balanced, rng
        )
        return owner[np.argsort(order)]
    given = dataset.clients if settings.partition == "natural" else dataset.domains
    assert given is not None
    return given[used]
