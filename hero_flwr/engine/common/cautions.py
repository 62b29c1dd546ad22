"""Settings and data that can run, but whose result would mislead a reader who was not told."""

from hero_flwr.config import Config
from hero_flwr.engine.experiment import Experiment
from hero_flwr.methods import Method
from hero_flwr.streams.class_counts import data_warnings


def run_cautions(experiment: Experiment, method: Method) -> list[str]:
    """They are issued as warnings when a run starts, and stay in its report."""
    of_data = data_warnings(experiment.dataset, experiment.stream) if experiment.dataset else []
    return [*of_data, *cautions(experiment.config, method)]


def cautions(config: Config, method: Method) -> list[str]:
    """Those that follow from the settings alone."""
    has_budget = config.train.replay or method.upper_bound or config.method.options.get("per_stage")
    if method.assumptions.replay and not has_budget and config.stream.stages != 1:
        return [
            f"{method.name} relies on a replay memory, and train.replay=0 leaves it empty, so nothing is replayed. "
            "Set train.replay to the number of samples that a client may keep."
        ]
    return []
