"""Flower's stock strategies, such as FedAvgM, FedAdam and Krum, as a method with FedAvg's clients.

`method.strategy` names the class, and `method.options` holds its numeric arguments.

This file declares the method. Its halves are `strategies/flower.py` and `clients/flower.py`.
"""

from typing import Literal

from hero_flwr.config import Settings, setting
from hero_flwr.methods.base import Method


class FlowerSettings(Settings):
    strategy: Literal["FedAvg", "FedAvgM", "FedAdam", "FedYogi", "FedAdagrad", "FedMedian", "FedTrimmedAvg", "Krum"] = (
        setting("FedAvgM", "A class of `flwr.serverapp.strategy`.", source="our choice")
    )
    options: dict[str, int | float] = setting(
        {}, "Its numeric arguments, as in `method.options.server_momentum=0.9`.", source="Flower's own defaults"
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
