"""The adapter that lets one of Flower's stock strategies aggregate the clients' models.

Each round is replayed to the stock class, on a grid that holds exactly the clients that replied, and its result becomes
the global model. The moments of a server optimizer are saved in each checkpoint.

Stock strategies that also instruct their clients go through `strategies/families/flower_adapter.py`.

The client's half is in `clients/flower.py`.
"""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import strategy as stock

from hero_flwr.carriers import Reply, Weights
from hero_flwr.errors import InputError, RunError, suggest
from hero_flwr.flower_internals import FIRST_NODE, DirectGrid, quiet
from hero_flwr.methods.flower import REPLAYED, FlowerSettings
from hero_flwr.strategies.base import ServerContext
from hero_flwr.strategies.families.flower_adapter import FlowerAdapter
from hero_flwr.strategies.fedavg import FedAvg

_OPTIMIZERS = ("FedAvgM", "FedAdam", "FedYogi", "FedAdagrad")
_MOMENTS = ("momentum_vector", "m_t", "v_t")
_IMPOSED = ("fraction_", "min_", "weighted_by", "arrayrecord", "configrecord", "train_metrics", "evaluate_metrics")


class Stock(FedAvg[FlowerSettings]):
    def __new__(cls, context: ServerContext) -> Any:
        return super().__new__(cls) if context.settings.strategy in REPLAYED else _Named(context)

    def setup(self) -> None:
        super().setup()
        kind = getattr(stock, self.settings.strategy)
        free = [name for name in inspect.signature(kind).parameters if not name.startswith(_IMPOSED)]
        for name in self.settings.options.keys() - set(free):
            hint = suggest(name, free) if free else "It has none."
            raise InputError(f"method.options.{name} is not an option of {self.settings.strategy}. {hint}")
        with quiet():
            self._stock = kind(min_train_nodes=1, min_available_nodes=1, **self.settings.options)
        parameters = dict(self.new_model().named_parameters())
        self._stepped = [
            name
            for name, array in self.weights.arrays.items()
            if (name in parameters if self.settings.strategy in _OPTIMIZERS else array.dtype.kind == "f")
        ]

    def summed(self, exchange: str) -> Mapping[str, str]:
        return super().summed(exchange)

    def needs_each_reply(self) -> str:
        is_mean = self.settings.strategy in ("FedAvg", *_OPTIMIZERS)
        return "" if is_mean else f"{self.settings.strategy} compares the clients' own models"

    def aggregate(self, replies: Sequence[Reply]) -> None:
        grid = DirectGrid(reply.client for reply in replies)
        self._stock.current_arrays = None  # FedAvgM would go on from its own copy, which no checkpoint holds
        with quiet():
            sent = self._stock.configure_train(self.round_number, self._record(self.weights), ConfigRecord(), grid)
            requests = {message.metadata.dst_node_id - FIRST_NODE: message for message in sent}
            messages = [Message(self._content(reply), reply_to=requests[reply.client]) for reply in replies]
            result, _ = self._stock.aggregate_train(self.round_number, messages)
        if result is None:
            raise RunError(f"{self.settings.strategy} gave no model for {len(replies)} replies")
        super().aggregate(replies)
        stepped = {name: result[name].numpy().astype(self.weights[name].dtype) for name in self._stepped}
        self.weights = Weights(self.weights.arrays | stepped)

    def _record(self, weights: Weights) -> ArrayRecord:
        return ArrayRecord({name: Array(weights[name]) for name in self._stepped})

    def _content(self, reply: Reply) -> RecordDict:
        metrics = MetricRecord({"num-examples": self._share(reply)})
        return RecordDict({"arrays": self._record(reply["weights"]), "metrics": metrics})

    def state_dict(self) -> dict[str, Any]:
        moments = {name: value for name, value in vars(self._stock).items() if name in _MOMENTS}
        return {"weights": self.weights, "moments": moments}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.weights = state["weights"]
        vars(self._stock).update(state["moments"])


class _Named(FlowerAdapter):
    def source(self) -> Any:
        known = [name for name in stock.__all__ if name not in ("Result", "Strategy")]
        if self.settings.strategy not in known:
            raise InputError(
                f"method.strategy={self.settings.strategy} is not Flower's. {suggest(self.settings.strategy, known)}"
            )
        return getattr(stock, self.settings.strategy)
