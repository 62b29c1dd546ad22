"""The attributes of a Flower strategy as saved state, and back.

Flower's records, random generators and wrapped strategies are converted, and modules and optimizers are restored in
place. Functions, classes, paths and loggers are taken to be constant. Anything else must be plain state.
"""

import functools
import logging
import random
import types
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, MetricRecord
from flwr.common import Parameters, ndarrays_to_parameters, parameters_to_ndarrays

from hero_flwr import trees
from hero_flwr.errors import RunError
from hero_flwr.methods.base import is_flower_strategy
from hero_flwr.training import checkpointing

_CONSTANT = (
    type,
    types.FunctionType,
    types.MethodType,
    types.BuiltinFunctionType,
    functools.partial,
    PurePath,
    logging.Logger,
)
_MINIMA = ("min_train_nodes", "min_available_nodes", "min_fit_clients", "min_available_clients")
_TAG = "flower:"
_FORMS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "array": (Array, Array.numpy, Array),
    "arrays": (ArrayRecord, dict, ArrayRecord),
    "metrics": (MetricRecord, dict, MetricRecord),
    "config": (ConfigRecord, dict, ConfigRecord),
    "parameters": (Parameters, parameters_to_ndarrays, ndarrays_to_parameters),
}
"""By tag: a class, how it becomes plain state, and how it is made from that."""


def nested(strategy: Any) -> list[Any]:
    """The strategy, and those that it wraps."""
    inner = [value for value in vars(strategy).values() if is_flower_strategy(value) and not isinstance(value, type)]
    return [strategy, *(part for value in inner for part in nested(value))]


@contextmanager
def content_with(strategy: Any, participants: int) -> Iterator[None]:
    """No more clients will come than the stream has for the round, so the strategy must not wait for more."""
    before = [(part, key, vars(part)[key]) for part in nested(strategy) for key in _MINIMA if key in vars(part)]
    lowered = [(part, key, value) for part, key, value in before if value > participants]
    for part, key, _ in lowered:
        setattr(part, key, participants)
    try:
        yield
    finally:
        for part, key, value in lowered:
            setattr(part, key, value)


def saved(strategy: Any, refusal: Callable[[str], Exception]) -> list[dict[str, Any]]:
    """For the strategy and each that it wraps, its attributes. `refusal` makes the error for one that cannot be."""
    states = []
    for part in nested(strategy):
        state = {name: _plain(value) for name, value in vars(part).items() if not _is_constant(value)}
        try:
            trees.require_storable(state, type(part).__name__)
        except RunError as error:
            cause = str(error).partition(" A strategy's attributes")[0]
            raise refusal(f"The strategy could not be resumed. {cause} Keep other objects outside it.") from None
        states.append(state)
    return states


def restore(strategy: Any, states: list[Mapping[str, Any]]) -> None:
    for part, state in zip(nested(strategy), states, strict=True):
        values = {name: _made(value, vars(part).get(name)) for name, value in state.items()}
        checkpointing.restore(part, values)


def _is_constant(value: Any) -> bool:
    return isinstance(value, _CONSTANT) or is_flower_strategy(value)


def _plain(value: Any) -> Any:
    for tag, (kind, plain, _) in _FORMS.items():
        if isinstance(value, kind):
            return {_TAG + tag: _plain(plain(value))}
    if type(value) is np.random.Generator or type(value) is random.Random:
        state = value.getstate() if isinstance(value, random.Random) else value.bit_generator.state
        return {f"{_TAG}generator": state}
    if hasattr(value, "state_dict"):
        return {f"{_TAG}in place": dict(value.state_dict())}
    return _mapped(_plain, value)


def _made(value: Any, present: Any = None) -> Any:
    tag = next(iter(value)) if type(value) is dict and len(value) == 1 else None
    if not isinstance(tag, str) or not tag.startswith(_TAG):
        return _mapped(_made, value)
    content, tag = value[tag], tag.removeprefix(_TAG)
    if tag == "generator" and isinstance(content, tuple):
        (made := random.Random()).setstate(content)
        return made
    if tag == "generator":
        bits = {kind.__name__: kind for kind in np.random.BitGenerator.__subclasses__()}[content["bit_generator"]]()
        bits.state = content
        return np.random.Generator(bits)
    if tag != "in place":
        return _FORMS[tag][2](_made(content))
    if not hasattr(present, "load_state_dict"):
        raise RunError("a module or an optimizer of the strategy cannot be restored, as `__init__` does not create it")
    return content


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is dict:
        return {key: change(item) for key, item in value.items()}
    return type(value)(map(change, value)) if type(value) in (list, tuple) else value
