"""Methods, models, mods, metrics and codecs that are given as objects, turned into names that settings can hold."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from hero_flwr import user_code
from hero_flwr.config.reading import Source
from hero_flwr.errors import InputError
from hero_flwr.methods import Method, methods
from hero_flwr.methods.base import is_flower_strategy

_TAKES_OBJECTS = re.compile(
    r"(.*\.)?(?:(?P<method>method(\.name)?)|(?P<model>model(\.name|\.auxiliary|\.clients\.\d+)?)|(?P<mods>mods)"
    r"|(?P<metric>eval\.metrics)|(?P<codec>codec\.(up|down)))"
)


class Objects:
    """One call's objects. `config` and `overrides` are the call's own, with `object:NAME` in the place of each."""

    def __init__(self, config: Source, overrides: Mapping[str, Any]) -> None:
        self.codes: dict[str, user_code.Code] = {}
        self._names: dict[int, str] = {}
        self.config: Source = self._within(config, "") if isinstance(config, Mapping) else config
        self.overrides: dict[str, Any] = self._within(overrides, "")

    @contextmanager
    def pinned(self) -> Iterator[None]:
        with ExitStack() as stack:
            for code in self.codes.values():
                stack.enter_context(user_code.pinned(code))
            yield

    def refuse_in_a_deployment(self) -> None:
        for reference in self.codes:
            name = reference.partition(":")[2]
            raise InputError(
                f"{name} is a Python object, and a deployment's sites need a file that they can import. "
                f"Put it in one, and name it as in my_file.py:{name}."
            )

    def _within(self, tree: Mapping[Any, Any], prefix: str) -> dict[Any, Any]:
        return {name: self._named(value, prefix + str(name).replace("__", ".")) for name, value in tree.items()}

    def _named(self, value: Any, key: str) -> Any:
        if isinstance(value, Mapping) and not key.startswith(("dataset", "partition", "stream")):
            return self._within(value, f"{key}.")
        role = _TAKES_OBJECTS.fullmatch(key)
        if not role or key.startswith(("method.options", "dataset")) or isinstance(value, str | None):
            return value
        if isinstance(value, list | tuple):
            return [self._named(item, key) for item in value]
        if id(value) not in self._names:
            makers = {"method": _method, "model": _model, "mods": _mod, "metric": _metric, "codec": _codec}
            make = next(maker for group, maker in makers.items() if role[group])
            name, held = make(value)
            self._names[id(value)] = name if held is None else self._hold(name, held)
        return self._names[id(value)]

    def _hold(self, name: str, value: Any) -> str:
        name = re.sub(r"^(?=\d)|\W+", "_", name.strip("<>"), flags=re.ASCII)[:60] or "own"
        options = (
            f"{user_code.OBJECT}{name}" + f"_{number}" * (number > 1) for number in range(1, len(self.codes) + 2)
        )
        reference = next(option for option in options if option not in self.codes)
        self.codes[reference] = user_code.code_of_object(reference, value)
        return reference


def _method(value: Any) -> tuple[str, Any]:
    if isinstance(value, Method):
        return value.name, None if value is methods().get(value.name) else value
    if is_flower_strategy(value) or (callable(value) and not isinstance(value, type)):
        return _name(value), value
    raise InputError(
        f"method= is {_described(value)}. Give a name, a Flower strategy, or "
        "hero_flwr.Method(name=..., strategy=..., client=...)."
    )


def _model(value: Any) -> tuple[str, Any]:
    torch = sys.modules.get("torch")
    if not callable(value) and not (torch and isinstance(value, torch.nn.Module)):
        raise InputError(
            f"model= is {_described(value)}. Give a name, a torch.nn.Module, a function that makes one, or a list of "
            "them."
        )
    from hero_flwr.models.given import GivenModel

    return _name(value), GivenModel(value, _name(value))


def _mod(value: Any) -> tuple[str, Callable[..., Any]]:
    if not callable(value) or isinstance(value, type):
        raise InputError(f"mods holds {_described(value)}. Give a function or an instance, as in LocalDpMod(...).")
    return _name(value), value


def _metric(value: Any) -> tuple[str, Callable[..., Any]]:
    if not callable(value):
        raise InputError(f"eval.metrics holds an item that is {_described(value)}. Give a name or a function.")
    return _name(value), value


def _codec(value: Any) -> tuple[str, Any]:
    """It is checked before round 1, as a file's is."""
    return _name(value), value


def _name(value: Any) -> str:
    value = getattr(value, "func", value)  # of a partial
    return str(getattr(value, "__name__", type(value).__name__))


def _described(value: Any) -> str:
    return f"the class {value.__name__}" if isinstance(value, type) else f"of the type {type(value).__name__}"
