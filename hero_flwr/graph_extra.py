"""The libraries of the `graph` extra, imported when a graph first needs them."""

import importlib.util
import sys
import warnings
from pathlib import Path
from typing import Any

from hero_flwr.errors import InputError


def library(name: str) -> Any:
    """A module of torch_geometric, ogb, rdkit or networkx. `offline` has turned ogb's version check off."""
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"Graphs need {name.partition('.')[0]}, which cannot be imported ({error}). "
            "Install the graph extra: run `pip install '.[graph]'` in hero_flwr's folder."
        ) from None


def geometric_layer(name: str, *arguments: Any, **options: Any) -> Any:
    """A layer of `torch_geometric.nn`, less the files of generated code that it leaves in the temporary folder.

    A deployed site would otherwise gain some with every message.
    """
    kind = getattr(library("torch_geometric.nn"), name)
    layer = kind(*arguments, **options)
    for step in ("propagate", "edge_updater"):
        if file := getattr(sys.modules.get(f"{kind.__module__}_{name}_{step}"), "__file__", None):
            Path(file).unlink(missing_ok=True)
            Path(importlib.util.cache_from_source(file)).unlink(missing_ok=True)
    return layer
