"""Released names that have moved or been renamed, and the import hook that keeps the old ones working.

An old name gives the same object as the new one, and nothing is imported until it is asked for.
All paths in the tables start below `hero_flwr`.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MODULES: dict[str, str] = {
    # methods, strategies, clients and training
    # datasets and streams
    # engine, deployment and sweeps
}
"""A module's old path, and its path now."""

NAMES: dict[str, dict[str, str]] = {
    # methods, strategies, clients and training
    # datasets and streams
    # engine, deployment and sweeps
}
"""By a module's path now: each name that it had, and the `module:name` that has taken its place."""

_PACKAGE = "hero_flwr."


class _Moved(Loader):
    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(_PACKAGE + MODULES[module.__name__.removeprefix(_PACKAGE)])


class _WithOldNames(Loader):
    """Loads a module as usual, and lets it answer for the names that it no longer defines."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        names = NAMES[module.__name__.removeprefix(_PACKAGE)]

        def old_name(name: str) -> Any:
            if name not in names:
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            path, _, new_name = names[name].partition(":")
            return getattr(import_module(_PACKAGE + path), new_name)

        vars(module)["__getattr__"] = old_name


class _Finder(MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        below = name.removeprefix(_PACKAGE) if name.startswith(_PACKAGE) else None
        if below in MODULES:
            return ModuleSpec(name, _Moved())
        for finder in sys.meta_path if below in NAMES else ():
            if not isinstance(finder, _Finder) and (spec := finder.find_spec(name, path, target)):
                spec.loader = _WithOldNames(spec.loader)
                return spec
        return None


def install() -> None:
    sys.meta_path.insert(0, _Finder())
