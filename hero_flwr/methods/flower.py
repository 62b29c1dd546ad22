"""Flower's stock strategies, such as FedAvgM, FedAdam and Krum, as a method with FedAvg's clients.

`method.strategy` names the class, and `method.options` holds its numeric arguments.

This file declares the method. Its halves are `strategies/flower.py` and `clients/flower.py`.
"""

from dataclasses import replace
from typing import Any

from hero_flwr.config import setting
from hero_flwr.methods.base import Method
from hero_flwr.methods.families.averaging_settings import AveragingSettings

Options = dict[str, int | float]
REPLAYED = ("FedAvg", "FedAvgM", "FedAdam", "FedYogi", "FedAdagrad", "FedMedian", "FedTrimmedAvg", "Krum")
"""These ask nothing of their clients, so they only aggregate, and every participant trains."""


class FlowerSettings(AveragingSettings):
    strategy: str = setting("FedAvgM", "A class of `flwr.serverapp.strategy`.", source="our choice")
    options: Options = setting(
        {}, "Its numeric arguments, as in `method.options.server_momentum=0.9`.", source="Flower's own defaults"
    )


class FactorySettings(AveragingSettings):
    options: dict[str, Any] = setting(
        {}, "The arguments of the strategy's class or function.", source="its own defaults"
    )


METHOD = Method(
    name="flower",
    description="One of Flower's stock strategies, with FedAvg's clients",
    strategy="hero_flwr.strategies.flower:Stock",
    client="hero_flwr.clients.flower:StockClient",
    settings=FlowerSettings,
    scored="global",
    needs=["same_model"],
    graphs=["node", "molecule"],
    fidelity="adapted",
    differences="The stream's trace replaces Flower's sampling and weights keep their type. Optimizers "
    "step parameters only, and buffers are averaged, since a step could make a running variance negative.",
)


def around(name: str) -> Method:
    """The method for a Flower strategy that a user names or passes. Its strategy finds it through `method.name`."""
    return replace(
        METHOD,
        name=f"{name} (Flower)",
        description=f"The Flower strategy {name}, with FedAvg's clients",
        strategy="hero_flwr.strategies.families.flower_adapter:FlowerAdapter",
        client="hero_flwr.clients.families.instructed:FlowerAdapterClient",
        settings=FactorySettings,
        differences="It samples among the stream's participants, and weights keep their type. Strategies that step "
        "or add noise get the parameters only, and buffers are averaged.",
    )
