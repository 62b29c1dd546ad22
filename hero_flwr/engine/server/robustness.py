"""Attacks, robust aggregation and absent clients, as far as the server has a part in them."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from hero_flwr import strategies
from hero_flwr.carriers import Carriers, Reply, trimming
from hero_flwr.config import Config
from hero_flwr.engine.common.attackers import AT_REAL_SITES, attackers
from hero_flwr.engine.common.job import Job
from hero_flwr.engine.common.protocol import TRAIN, Description
from hero_flwr.errors import InputError, RunError
from hero_flwr.strategies.base import ServerContext, Strategy
from hero_flwr.streams.generation import resolve_tasks

_COMBINING = {"round", "aggregate", "_weighted_mean"}
_AVERAGING = {
    *("AFFCL", "CAN", "DistillationFedAvg", "FD", "FML", "FOT", "FedAGC", "FedAS", "FedAvg", "FedCIL", "FedDBE"),
    *("FedGen", "FedKD", "FedL2G", "FedL2P", "FedMRL", "FedProto", "FedTA", "InputRangeFedAvg", "LGFedAvg", "Lander"),
    *("FedWeIT", "OFCL", "PFedMxF", "PILoRA", "Power", "ProxyServer"),
}
"""The library's strategies whose own way of combining replies goes through a carrier's `mean`."""
_INSTEAD = {
    "FedGH": "trains a head on the clients' prototypes",
    "FedKTL": "trains on the clients' prototypes",
    "FedOMG": "combines the updates by gradient matching",
    "FedTGP": "trains its prototypes on the clients'",
    "FlowerAdapter": "leaves that to a Flower strategy, such as Flower's own FedMedian",
    "Motion": "merges the updates by a rule of its own",
    "Stock": "leaves that to a Flower strategy, such as Flower's own FedMedian",
    "TagFed": "trains on the clients' features",
}
_KEEPING_OLD_CLASSES = "DataFreeFedAvg"
_MEANS = "Weights.mean or Prototypes.mean"


def check(job: Job, sites: Sequence[Description]) -> None:
    if job.config.attack.share:
        _check_attack(job, sites)
    if job.config.aggregation.is_on:
        _check_averaging(job)
        _check_participants(job.config, len(sites))
    if job.config.stream.blur and _scenario(job, sites) == "class-il":
        _check_blur(job)


def _scenario(job: Job, sites: Sequence[Description]) -> str | None:
    """Sites with their own data may decide it."""
    settings, facts = job.config.stream, sites[0].own_data
    if facts:
        settings = resolve_tasks(settings, len(facts.labels), len(facts.domains), facts.scenario)
    return settings.scenario


def _check_attack(job: Job, sites: Sequence[Description]) -> None:
    stream, inputs = job.config.stream, sites[0].inputs
    if job.own_data or any(site.site for site in sites):
        raise InputError(AT_REAL_SITES)
    if job.config.attack.kind == "scale_update" and not _combiners(job):
        raise InputError(
            f"attack.kind=scale_update would change nothing, since the server of {job.method.name} takes in no "
            "updates. Use flip_labels, or another method."
        )
    if job.config.attack.kind == "flip_labels" and not inputs.multilabel:
        sizes = [inputs.classes]
        if stream.scenario == "class-il" and not stream.blur:
            given = [len(task) for task in stream.class_order or () if isinstance(task, list)]
            sizes = given or [inputs.classes // (stream.tasks or 1)]
        if min(sizes) < 2:
            raise InputError(
                "attack.kind=flip_labels gives a sample another class of its task, and a task here has only one. "
                "Lower stream.tasks, or give every task in stream.class_order two classes."
            )


def _combiners(job: Job) -> list[type]:
    """The classes of the method's server that have a say in how replies are combined."""
    bases = job.method.strategy_class().__mro__
    return [base for base in bases if base not in Strategy.__mro__ and vars(base).keys() & _COMBINING]


def _is_ours(strategy: type) -> bool:
    """By its file, since a library module that a config names by path is imported, as a user's are."""
    file = getattr(sys.modules.get(strategy.__module__), "__file__", None)
    return bool(file and Path(file).resolve().is_relative_to(Path(strategies.__file__).resolve().parent))


def _check_averaging(job: Job) -> None:
    """A declaration speaks for its class and for the user's own bases of it, never for a subclass."""
    asked, name = f"aggregation.rule={job.config.aggregation.rule} takes the place of a mean", job.method.name
    combiners, fix = _combiners(job), "Unset it, or use another method."
    if not combiners:
        raise InputError(f"{asked}, and the server of {name} averages nothing. {fix}")
    for base in filter(_is_ours, reversed(combiners)):
        if base.__name__ not in _AVERAGING:
            instead = _INSTEAD.get(base.__name__, "combines the replies in another way")
            raise InputError(f"{asked}, and the server of {name} {instead}. {fix}")
    bases = job.method.strategy_class().__mro__
    for own in (base for base in combiners if not _is_ours(base)):
        if not any(vars(base).get("averages_replies") for base in bases[: bases.index(own) + 1]):
            raise InputError(
                f"{asked}, and {own.__name__} combines the replies itself. If it does so with {_MEANS}, "
                "write `averages_replies = True` in that class. Otherwise unset aggregation.rule."
            )


def _check_participants(config: Config, clients: int) -> None:
    settings, count = config.aggregation, max(1, round(config.stream.participation * clients))
    if not settings.cut(count):
        trim = " Or raise aggregation.trim." * (settings.rule == "trimmed_mean" and count >= trimming.LEAST)
        raise InputError(
            f"aggregation.rule={settings.rule} would cut none of a round's {count} participants, and so be a mean. "
            f"Raise stream.clients or stream.participation.{trim}"
        )


def _check_blur(job: Job) -> None:
    cause = "With stream.blur, every task has all classes"
    for key in ("task_aware", "future"):
        if getattr(job.config.eval, key):
            raise InputError(f"{cause}, so eval.{key} has no classes of one task to choose among. Unset one of them.")
    if any(_is_ours(base) and base.__name__ == _KEEPING_OLD_CLASSES for base in job.method.strategy_class().__mro__):
        raise InputError(
            f"{cause}, and {job.method.name} distils only classes that the current task lacks. "
            "Unset it, or use another method."
        )


@contextmanager
def rule(config: Config) -> Iterator[trimming.Trimming | None]:
    """Within this, a carrier's `mean` follows `aggregation.rule`."""
    chosen = trimming.Trimming(config.aggregation.cut) if config.aggregation.is_on else None
    with trimming.applied(chosen):
        yield chosen


@contextmanager
def hook(context: ServerContext, name: str) -> Iterator[None]:
    """Around a strategy's hook: its exchanges pass absent clients by, and its means follow `aggregation.rule`."""
    config, plain, trained = context.config, context.exchange, Counter[str]()
    if name == "begin_stage" and context.round == 1:
        for client in attackers(config):
            context.record("attacker", client)

    def exchange(exchange_name: str, requests: Mapping[int, Carriers]) -> list[Reply]:
        absent = context.plan.absent(context.round)
        with trimming.applied(None):  # clients may run in this thread, and their own means stay means
            replies = plain(exchange_name, {client: sent for client, sent in requests.items() if client not in absent})
        if chosen:
            chosen.received.update(carrier for reply in replies for carrier in reply.values())
        trained[exchange_name] = max(trained[exchange_name], sum(bool(reply.examples) for reply in replies))
        return replies

    context.exchange = exchange
    with rule(config) as chosen:
        yield
    context.exchange = plain
    most = max(trained.values(), default=0) if name == "round" else 0
    if chosen and not chosen.is_used and most >= trimming.LEAST:
        raise RunError(
            f"the strategy took no {_MEANS} of the replies, so aggregation.rule={config.aggregation.rule} had no "
            "effect. Average them that way in every round, or unset the rule"
        )
    if config.attack.kind == "scale_update" and most and TRAIN not in trained:
        raise RunError(f"attack.kind=scale_update acts on the exchange {TRAIN}, and this round had none. Unset it")
