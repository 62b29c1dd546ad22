"""The short runs and the streams that guard released results."""

import os
from pathlib import Path

from hero_flwr.config.reading import read
from hero_flwr.methods import methods

ROOT = Path(__file__).parents[2]
PARTS = Path(__file__).with_name("parts.py")
OWN = "own_method"
METHODS = [*methods(), OWN]

RUN = {
    "engine.name": "inprocess",
    "engine.fast": False,
    "engine.gpus_per_client": 0,
    "model.name": f"{PARTS}:convolutions",
    "stream.clients": 4,
    "stream.tasks": 3,
    "stream.rounds": 2,
    "stream.alpha": 0.5,
    "stream.participation": 0.75,
    "stream.train_per_class": 16,
    "train.epochs": 1,
    "train.batch_size": 8,
}
ON_NODES = {"dataset.name": f"{PARTS}:GRAPH", "model.name": f"{PARTS}:NeighbourMean"}
REPLAY = {"train.replay": 8}
PROXY = REPLAY | {"method.entropy_rise": 0.2, "method.inversion_lr": 0.01}
CHANGES = {
    "fedagc": REPLAY,
    "fedcbdr": REPLAY,
    # The clip takes gradients that are rounding noise far below Adam's ε.
    "fedktl": {"method.generator": f"{PARTS}:BlendedDigits", "method.clip": 1e-6, "method.mu": 5.0},
    "fedprox": {"method.mu": 1.0},
    "flower": {"method.options": {"server_momentum": 0.5}},
    "glfc": PROXY | {"train.lr": 0.5},
    "lga": PROXY | {"train.lr": 0.1},
    "mfcl": {"method.generator_lr": 1e-4},
    "motion": ON_NODES | REPLAY | {"train.optimizer": "sgd", "train.lr": 0.1},
    "ofcl": REPLAY,
    "power": ON_NODES | REPLAY,
    "refed_plus": REPLAY,
    "replay": REPLAY,
    "stamp": REPLAY,
}
"""What a method needs beyond its contract settings, so that its mechanism matters and rounding errors stay small."""


def settings(name, root=ROOT):
    """The method's run. `root` is the checkout whose contract settings, fixtures and example are used."""
    file = root / "tests" / "methods" / "contract" / f"{name}.yaml"
    light = read(file) if file.exists() else {}
    light |= {key: str(path) for key, value in light.items() if (path := file.parent / str(value)).is_file()}
    method = f"{root}/examples/own_method.py:METHOD" if name == OWN else name
    return RUN | {"method.name": method} | light | CHANGES.get(name, {})


def skip_slow_writes(patch):
    """Drawing the page would be a third of a short run, and only a power cut needs `fsync`."""
    patch.setattr("hero_flwr.reports.page.render", lambda *_: "")
    patch.setattr(os, "fsync", lambda _: None)


_DOMAINS, _CLIENTS = {"dataset.name": f"{PARTS}:DOMAINS"}, {"dataset.name": f"{PARTS}:CLIENTS"}
_PATHOLOGICAL = {"stream.partition": "pathological"}
STREAMS = {
    "class-il": {"stream.rho": 0.5, "stream.participation": 0.5},
    "class-il-repaired": {"stream.alpha": 0.01, "stream.rho": 1.0},
    "class-il-subset": {"stream.train_per_class": 20},
    "class-il-natural": _CLIENTS,
    "class-il-pathological": _PATHOLOGICAL | {"stream.tasks": 2},
    "class-il-htfllib-dirichlet": {"stream.partition": "htfllib-dirichlet", "stream.tasks": 2},
    "domain-il": _DOMAINS | {"stream.rho": 0.5},
    "static": {"stream.scenario": "static"},
    "static-htfllib-dirichlet": {"stream.partition": "htfllib-dirichlet", "stream.alpha": 0.1},
    "static-pathological": _PATHOLOGICAL,
    "static-pathological-balanced": _PATHOLOGICAL | {"stream.balanced": True},
    "static-pathological-unpooled": _PATHOLOGICAL | {"stream.scenario": "static", "stream.pooled": False},
    "static-feature-shift": _DOMAINS | {"stream.partition": "feature-shift"},
    "static-natural-pooled": _CLIENTS | {"stream.scenario": "static", "stream.pooled": True},
    "uneven": {"stream.skip": 0.3, "stream.slowdown": 1.6, "stream.rho": 0.5},
    "validation": {"stream.validation": 0.2},
    "graph": {"dataset.name": f"{PARTS}:GRAPH", "stream.rho": 0.5},
    "molecules": {"dataset.name": "smiles", "stream.clients": 3, "stream.tasks": 3},
}
