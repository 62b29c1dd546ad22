"""Replay settings that a method or its data cannot follow, refused before round 1."""

from hero_flwr.clients.base import Client
from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.config import TrainSettings
from hero_flwr.datasets import Inputs
from hero_flwr.errors import InputError
from hero_flwr.methods import Method


def check_replay(method: Method, train: TrainSettings, inputs: Inputs) -> None:
    client = method.client_class()
    if train.replay_policy != "per_class" and (client.own_memory_policy or client.exemplars is not Client.exemplars):
        raise InputError(
            f"{method.name} chooses the samples of its replay memory itself, so it cannot follow "
            f"train.replay_policy={train.replay_policy}. Drop that setting, or use method.name=replay."
        )
    if train.replay_bytes and not client.keeps_replay_budget:
        raise InputError(
            f"{method.name} does not hold each client to a replay budget, so it cannot follow train.replay_bytes. "
            "Set that to 0 for this method."
        )
    if train.replay_bytes and inputs.is_graph:
        raise InputError(
            f"train.replay_bytes needs samples of one size, and {method.name} is given {inputs.modality} data. "
            "Set train.replay to a number of samples instead."
        )
    if client.online_memory and inputs.is_graph:
        raise InputError(
            f"{method.name} fills its replay memory batch by batch, which does not work on {inputs.modality} data. "
            "Use a method that fills it at a task's end, such as replay."
        )
    if train.replay_policy == "herding" and (cause := _against_herding(client, inputs)):
        raise InputError(
            f"{method.name} cannot follow train.replay_policy=herding, because {cause}. "
            "Set train.replay_policy to per_class or reservoir."
        )


def _against_herding(client: type[Client], inputs: Inputs) -> str:
    if client.online_memory:
        return "it fills its memory batch by batch, and herding needs a whole task"
    if inputs.multilabel:
        return "herding needs one class for each sample, and this data is multi-label"
    if client.predictor is not (Client.predictor if client.keeps_model else FedAvgClient.predictor):
        return "it predicts in a way of its own, and herding takes its features from a plain model"
    return ""
