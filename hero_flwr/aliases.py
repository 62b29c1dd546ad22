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
    "datasets.ag_news": "datasets.builtin.ag_news",
    "datasets.camelyon17": "datasets.builtin.camelyon17",
    "datasets.cifar": "datasets.builtin.cifar",
    "datasets.contents": "datasets.io.file_index",
    "datasets.cora": "datasets.builtin.cora",
    "datasets.covidx": "datasets.builtin.covidx",
    "datasets.decoded": "datasets.io.decoded_images",
    "datasets.digits": "datasets.builtin.digits",
    "datasets.domainnet": "datasets.builtin.domainnet",
    "datasets.download": "datasets.io.download",
    "datasets.flowers102": "datasets.builtin.flowers102",
    "datasets.folder": "datasets.own.folder",
    "datasets.har": "datasets.builtin.har",
    "datasets.imagenet": "datasets.builtin.imagenet",
    "datasets.images": "datasets.io.images",
    "datasets.kvasir": "datasets.builtin.kvasir",
    "datasets.listings": "datasets.io.listings",
    "datasets.matlab": "datasets.io.matlab",
    "datasets.mnist": "datasets.builtin.mnist",
    "datasets.mnist_domains": "datasets.builtin.mnist_domains",
    "datasets.npz": "datasets.own.npz",
    "datasets.ogb_molecules": "datasets.builtin.ogb_molecules",
    "datasets.pacs": "datasets.builtin.pacs",
    "datasets.pamap2": "datasets.builtin.pamap2",
    "datasets.pfllib": "datasets.own.pfllib",
    "datasets.pickles": "datasets.io.pickles",
    "datasets.progress": "datasets.io.progress",
    "datasets.shakespeare": "datasets.builtin.shakespeare",
    "datasets.smiles": "datasets.own.smiles",
    "datasets.sources": "datasets.io.archives",
    "datasets.store": "datasets.cache",
    "datasets.synsets": "datasets.builtin.synsets",
    "datasets.table": "datasets.own.table",
    "datasets.table_features": "datasets.own.table_features",
    "datasets.table_numbers": "datasets.own.table_numbers",
    "datasets.table_options": "datasets.own.table_options",
    "datasets.table_sheet": "datasets.own.table_sheet",
    "datasets.text_files": "datasets.io.text_files",
    "datasets.thucnews": "datasets.builtin.thucnews",
    "datasets.tinyimagenet": "datasets.builtin.tinyimagenet",
    # engine, deployment and sweeps
}
"""A module's old path, and its path now."""

NAMES: dict[str, dict[str, str]] = {
    # methods, strategies, clients and training
    # datasets and streams
    "datasets": {
        "download": "datasets.io:download",
        "progress": "datasets.io:progress",
        "sources": "datasets.io:archives",
        "store": "datasets:cache",
    },
    "datasets.io.decoded_images": {"Decoded": "datasets.io.decoded_images:DecodedImages"},
    "datasets.io.file_index": {
        "Contents": "datasets.io.file_index:FileIndex",
        "listed": "datasets.io.file_index:look_up_all",
    },
    "datasets.io.progress": {"counted": "datasets.io.progress:with_progress"},
    "datasets.names": {"naturally": "datasets.names:natural_sorted"},
    "datasets.own.table": {"spelled_alike": "datasets.own.table:unify_spellings"},
    "models.frozen": {"Choice": "models.frozen:FrozenViTSpec"},
    "streams": {"Samples": "streams.loader:RawShard"},
    "streams.dirichlet": {"deal": "streams.dirichlet:partition"},
    "streams.loader": {"Samples": "streams.loader:RawShard"},
    "streams.molecules": {"StandIn": "streams.molecules:PseudoLabelled", "stand_in": "streams.molecules:pseudo_label"},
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
