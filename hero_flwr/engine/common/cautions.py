"""Settings and data that can run, but whose result would mislead a reader who was not told."""

from pathlib import Path

from hero_flwr.config import Config
from hero_flwr.engine.experiment import Experiment
from hero_flwr.errors import listing
from hero_flwr.methods import Method
from hero_flwr.streams.class_counts import data_warnings


def run_cautions(experiment: Experiment, method: Method) -> list[str]:
    """They are issued as warnings when a run starts, and stay in its report."""
    of_data = data_warnings(experiment.dataset, experiment.stream) if experiment.dataset else []
    of_settings = [*cautions(experiment.config, method), *_of_replay(experiment), *_of_weights(experiment, method)]
    return [*of_data, *of_settings, *_of_origin(experiment)]


def _of_replay(experiment: Experiment) -> list[str]:
    train = experiment.config.train
    if train.replay_bytes and train.replay and "train.replay" in experiment.given:
        return [f"train.replay_bytes is the replay budget, so train.replay={train.replay} has no effect."]
    if not train.has_replay and train.replay_policy != "per_class":
        return [
            f"train.replay_policy={train.replay_policy} has no effect, since the replay memory has no budget. "
            "Set train.replay or train.replay_bytes."
        ]
    return []


def _of_weights(experiment: Experiment, method: Method) -> list[str]:
    starts = experiment.config.model.weights
    unused = [str(client) for client in sorted(starts) if starts[client] != starts.get(0)]
    if not unused or method.client_class().keeps_model:
        return []
    return [
        f"{method.name} starts all clients from client 0's model, so model.weights has no effect for client "
        f"{listing(unused)}. Set model.weights.0 alone."
    ]


def _of_origin(experiment: Experiment) -> list[str]:
    if (origin := experiment.origin) is None:
        return []
    earlier, dataset = origin.preprocessing, experiment.dataset
    return [
        f"The run starts from the state of {Path(origin.folder).name}. If that run trained on samples that are test "
        "samples here, the scores are too high.",
        *(earlier.applied(dataset).warnings[len(dataset.warnings) :] if earlier and dataset else ()),
    ]


def cautions(config: Config, method: Method) -> list[str]:
    """Those that follow from the settings alone."""
    has_budget = config.train.has_replay or method.upper_bound or config.method.options.get("per_stage")
    if method.assumptions.replay and not has_budget and config.stream.stages != 1:
        return [
            f"{method.name} relies on a replay memory, and train.replay=0 leaves it empty, so nothing is replayed. "
            "Set train.replay to the number of samples that a client may keep."
        ]
    return []
