"""Which runs can take a secure sum. The others are refused before round 1."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hero_flwr.carriers import CarrierError, summing
from hero_flwr.engine.common.job import Job
from hero_flwr.engine.common.masks import FEWEST
from hero_flwr.engine.common.protocol import TRAIN, Description
from hero_flwr.errors import HeroError, InputError
from hero_flwr.strategies.base import Strategy

_READING = ("begin_stage", "round", "aggregate", "end_stage", "check_reply", "exchange", "_weighted_mean")
"""The hooks in which a strategy can get or read replies."""


def check(job: Job, sites: Sequence[Description]) -> None:
    config = job.config
    if not config.privacy.secure_sum:
        return
    if config.codec.is_on:
        raise InputError(
            "privacy.secure_sum cannot be combined with a codec, since encoded carriers cannot be added under a mask. "
            "Unset codec.up and codec.down."
        )
    if config.mods:
        raise InputError("Under privacy.secure_sum a client mod would get masked numbers for a model. Unset mods.")
    if "aggregation" in config.model_dump():
        raise InputError(
            "Robust aggregation compares the clients' own values, which privacy.secure_sum hides. Unset one of them."
        )


def check_strategy(job: Job, strategy: Strategy[Any]) -> None:
    """After its `setup`."""
    if not job.config.privacy.secure_sum:
        return
    if reason := strategy.needs_each_reply() or _undeclared(strategy):
        raise InputError(
            f"{job.method.name} cannot run with privacy.secure_sum, since {reason}. "
            "docs/secure-sum.md lists the methods that can."
        )
    if rules(strategy, TRAIN, InputError):
        _require_three(strategy, np.ones((strategy.plan.clients, len(strategy.plan.tasks))), "")


def check_samples(job: Job, strategy: Strategy[Any], sizes: np.ndarray) -> None:
    """`sizes` has each client's training samples by task. They tell who trains unless old samples are kept."""
    is_known = not (job.own_data or job.config.train.has_replay or job.method.upper_bound)
    if job.config.privacy.secure_sum and is_known and strategy.summed(TRAIN):
        _require_three(strategy, sizes, " with samples")


def rules(strategy: Strategy[Any], exchange: str, error: type[HeroError]) -> Mapping[str, str]:
    """The strategy's `summed`, once it is known to cover what the strategy expects."""
    declared, forms = strategy.summed(exchange), strategy.expected(exchange)
    where = f"`summed` of {type(strategy).__name__}, for the exchange {exchange},"
    if not isinstance(declared, Mapping):
        raise error(f"{where} must return a dict from carriers' names to rules.")
    summed = {name: rule for name, rule in declared.items() if rule != summing.WITHHELD}
    for name, rule in summed.items():
        if name not in forms:
            raise error(f"{where} names the carrier {name}. Give its form in `expected`.")
        try:
            summing.require_rule(rule, forms[name])
        except CarrierError as cause:
            raise error(f"{where} cannot sum the carrier {name}: {cause}.") from None
    weights = {source[0] for source in map(summing.weight_source, summed.values()) if source}
    if declared and (missing := sorted(forms.keys() - declared.keys() - weights)):
        raise error(f"{where} lacks the expected carrier {missing[0]}. Give it a rule.")
    if declared and not summed:
        raise error(f"{where} withholds every carrier. Let the clients send none.")
    return declared


def _undeclared(strategy: Strategy[Any]) -> str:
    """A base's `summed` says nothing of what a subclass does with the replies."""
    for cls in type(strategy).__mro__:
        if "summed" in vars(cls):
            break
        if hooks := [hook for hook in _READING if hook in vars(cls)]:
            return f"{cls.__name__} has its own `{hooks[0]}` and does not define `summed` to say that a sum is enough"
    if strategy.expected(TRAIN) and not strategy.summed(TRAIN):
        return f"`summed` of {type(strategy).__name__} names no carrier for the exchange {TRAIN}"
    return ""


def _require_three(strategy: Strategy[Any], sizes: np.ndarray, which: str) -> None:
    plan = strategy.plan
    for stage, rounds in enumerate(plan.participation):
        for position, clients in enumerate(rounds):
            if 0 < (count := sum(bool(sizes[k, plan.orders[k][stage]]) for k in clients)) < FEWEST:
                raise InputError(
                    f"privacy.secure_sum needs {FEWEST} clients{which} in each round, and round "
                    f"{stage * plan.rounds + position + 1} has {count}. Raise stream.clients or stream.participation"
                    f"{', or spread the data more evenly with stream.alpha' * bool(which)}."
                )
