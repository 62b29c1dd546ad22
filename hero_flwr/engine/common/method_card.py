"""A run's method.yaml."""

import dataclasses
from typing import Any

from hero_flwr import datasets
from hero_flwr.config import TrainSettings
from hero_flwr.config.base import source_of
from hero_flwr.config.reading import flatten
from hero_flwr.engine.experiment import Experiment
from hero_flwr.methods import Method, methods


def method_card(method: Method, experiment: Experiment) -> dict[str, Any]:
    """What the method assumes, and where each hyperparameter's value came from."""
    from hero_flwr.models.frozen import uses_frozen  # it imports torch, which a sweep's own process can do without

    config, preferred = experiment.config, flatten(method.defaults)
    hyperparameters = {}
    for section, kind, values in (
        ("method", method.settings, config.method.options),
        ("train", TrainSettings, config.train.model_dump()),
    ):
        for name, field in kind.model_fields.items():
            if name not in values:  # an added setting at its default is written nowhere
                continue
            key = f"{section}.{name}"
            source = source_of(field) or (
                "the method's default" if key in preferred or section == "method" else "the shared default"
            )
            if any(given == key or given.startswith(f"{key}.") for given in experiment.given):
                source = "set for this run"
            hyperparameters[key] = {"value": values[name], "meaning": field.description, "source": source}
            if key in experiment.tuned:
                hyperparameters[key] |= {"source": "tuned on the validation split", "tuned": experiment.tuned[key]}
    assumptions = dataclasses.replace(method.assumptions, replay=method.assumptions.replay or config.train.has_replay)
    if uses_frozen(config.model):
        assumptions = dataclasses.replace(assumptions, pretrained=True)
    facts = method.facts() | {
        "assumptions": dataclasses.asdict(assumptions),
        "own": method is not methods().get(method.name),
        "replay_method": method.assumptions.replay,
    }
    modality = (experiment.dataset or datasets.reader_for(config.dataset.name)).modality
    if adaptation := method.adaptations.get(modality):
        facts |= {"adaptation": adaptation, "description": f"{method.description} ({adaptation})"}
    return {**facts, "hyperparameters": hyperparameters}
