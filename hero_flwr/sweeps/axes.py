"""The keys that only a sweep has: axes, named settings, paths and ranges."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hero_flwr import datasets, lookup
from hero_flwr.config.presets import presets
from hero_flwr.config.reading import SWEEP_SECTIONS, Keys, flatten
from hero_flwr.config.sections import NAMED_SETTINGS
from hero_flwr.errors import InputError, suggest

Axes = dict[str, list[Any]]

ANCHORS: dict[str, Keys] = {
    name: {"stream.alpha": alpha, "stream.rho": rho} for name, (alpha, rho) in NAMED_SETTINGS.items()
}


def section(keys: Keys, name: str) -> Keys:
    if name in keys:
        raise InputError(f"{name} is a section: set its keys, as docs/sweeps.md shows.")
    return {key.removeprefix(f"{name}."): value for key, value in keys.items() if key.startswith(f"{name}.")}


def of_a_run(keys: Keys) -> Keys:
    return {key: value for key, value in keys.items() if key.partition(".")[0] not in SWEEP_SECTIONS}


def lists(keys: Keys, name: str) -> Axes:
    """The section `name`, in which a single value is a list of one and null takes a key out."""
    found = {key: listed(value) for key, value in section(keys, name).items() if value is not None}
    for key, values in found.items():
        if not values:
            raise InputError(f"{name}.{key} is an empty list. Give it values, or set it to null.")
        if any(isinstance(value, Mapping) for value in values):
            raise InputError(f"{name}.{key} must list plain values. Name keys that change together under `settings`.")
        if key.partition(".")[0] in ("engine", "per_method", "extends") or not of_a_run({key: None}):
            if name == "sweep" and key in ("preset", "setting"):
                continue
            hint = "Use sweep.preset" if key == "extends" else "Take it out of that section"
            raise InputError(f"{name}.{key} cannot vary from job to job. {hint}.")
    return found


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def axes_of(keys: Keys) -> Axes:
    """A plain `preset` or `setting` is an axis of one value."""
    return {key: listed(keys[key]) for key in ("preset", "setting") if key in keys} | lists(keys, "sweep")


def combinations(axes: Axes) -> Iterator[Keys]:
    return (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))


def named_setting(keys: Keys, name: Any) -> Keys:
    """The keys that `name` stands for: the config's own under `settings`, or one of HERO's."""
    own = section(keys, "settings")
    known = {key.partition(".")[0] for key in own} | ANCHORS.keys()
    if str(name) not in known:
        raise InputError(f"setting={name} is not a named setting. {suggest(str(name), known)}")
    return flatten(section(own, str(name))) or ANCHORS[name]


@dataclass(frozen=True)
class Paths:
    """Where the data is, by the name of a preset or of a dataset."""

    by_name: dict[str, str]

    @classmethod
    def of(cls, keys: Keys, own_presets: list[Any]) -> "Paths":
        given = {name: str(path) for name, path in section(keys, "paths").items() if path is not None}
        known = {*datasets.readers(), *presets(), *(Path(str(preset)).stem for preset in own_presets)}
        for name in given:
            if name not in known and not lookup.is_reference(name):
                raise InputError(f"paths.{name} names no dataset or preset. {suggest(name, known)}")
        return cls(given)

    def find(self, preset: str | None, dataset: str) -> str | None:
        names = [Path(preset).stem if preset else "", lookup.portable(dataset), dataset.lower()]
        return next((self.by_name[name] for name in names if name in self.by_name), None)
