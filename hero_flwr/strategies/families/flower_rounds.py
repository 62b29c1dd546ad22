"""One round as a Flower strategy sees it, in each of Flower's two APIs. Nothing here is sent anywhere.

`configure` asks the strategy what it would send to whom, and `aggregate` hands it the replies in client order.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.common import Code, FitRes, Status, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.server import SimpleClientManager
from flwr.server.client_proxy import ClientProxy

from hero_flwr.errors import InputError
from hero_flwr.flower_internals import FIRST_NODE, DirectGrid

Named = Mapping[Any, np.ndarray]
Orders = dict[int, tuple[Named | None, Mapping[str, Any]]]
"""By client: its arrays, or None if they are the global model's, and its config."""
MOST_POLLS = 4
"""A strategy that asks for the nodes this often, pausing in between, is waiting for more."""


@dataclass(frozen=True)
class Upload:
    client: int
    examples: int
    arrays: Named
    metrics: dict[str, Any]


def _waiting(count: int) -> NoReturn:
    raise InputError(
        f"The strategy waits for more clients than the round's {count}. Lower its minimum, or raise stream.clients "
        "or stream.participation."
    )


def _own_messages(*_: Any, **__: Any) -> NoReturn:
    raise InputError(
        "The strategy sends messages of its own, which would go unmetered. Write a hero_flwr.Strategy, and use its "
        "`exchange`."
    )


class _Participants(DirectGrid):
    push_messages = _own_messages
    _polls, _last = 0, 0.0

    def get_node_ids(self) -> list[int]:
        nodes, now = super().get_node_ids(), time.monotonic()
        self._polls, self._last = (self._polls + 1) * (now - self._last > 0.01), now
        return _waiting(len(nodes)) if self._polls > MOST_POLLS else nodes


class MessageRound:
    def __init__(self, strategy: Any, clients: Sequence[int]) -> None:
        self._strategy, self._grid = strategy, _Participants(clients)
        self._requests: dict[int, Message] = {}

    def configure(self, number: int, arrays: Named) -> Orders:
        record = _record(arrays)
        orders: Orders = {}
        original = dict(record)
        for message in self._strategy.configure_train(number, record, ConfigRecord(), self._grid):
            client, content = message.metadata.dst_node_id - FIRST_NODE, message.content
            if len(content.array_records) != 1 or message.metadata.message_type != "train" or client in orders:
                raise InputError(
                    f"{type(self._strategy).__name__} does not send each client one `train` message with one "
                    "ArrayRecord, and the clients would know no use for the rest. Write a hero_flwr.Method for it."
                )
            (sent,) = content.array_records.values()
            is_global = sent.keys() == original.keys() and all(sent[name] is original[name] for name in original)
            others = (*content.config_records.values(), *content.metric_records.values())
            config = {key: value for other in others for key, value in other.items()}
            orders[client], self._requests[client] = (None if is_global else _arrays(sent), config), message
        return orders

    def aggregate(self, number: int, uploads: Sequence[Upload]) -> Named | None:
        replies = []
        for upload in uploads:
            request = self._requests[upload.client]
            key = next(iter(request.content.array_records))
            content = RecordDict({key: _record(upload.arrays), "metrics": MetricRecord(upload.metrics)})
            replies.append(Message(content, reply_to=request))
        result, _ = self._strategy.aggregate_train(number, replies)
        return None if result is None else _arrays(result)


def _record(arrays: Named) -> ArrayRecord:
    return ArrayRecord({name: Array(array) for name, array in arrays.items()})


def _arrays(record: ArrayRecord) -> Named:
    return {name: array.numpy() for name, array in record.items()}


class _Proxy(ClientProxy):
    get_properties = get_parameters = fit = evaluate = reconnect = _own_messages


class _Manager(SimpleClientManager):
    def wait_for(self, num_clients: int, timeout: int = 0) -> bool:
        return len(self) >= num_clients or _waiting(len(self))


class LegacyRound:
    def __init__(self, strategy: Any, clients: Sequence[int]) -> None:
        self._strategy, self._manager = strategy, _Manager()
        for client in clients:
            self._manager.register(_Proxy(str(client)))

    def initial_arrays(self) -> list[np.ndarray]:
        parameters = self._strategy.initialize_parameters(self._manager)
        return parameters_to_ndarrays(parameters) if parameters else []

    def configure(self, number: int, arrays: Named) -> Orders:
        parameters = ndarrays_to_parameters(list(arrays.values()))
        original = list(parameters.tensors)
        orders: Orders = {}
        for proxy, order in self._strategy.configure_fit(number, parameters, self._manager):
            is_global = order.parameters.tensors == original
            own = None if is_global else dict(enumerate(parameters_to_ndarrays(order.parameters)))
            orders[int(proxy.cid)] = (own, order.config)
        return orders

    def aggregate(self, number: int, uploads: Sequence[Upload]) -> Named | None:
        results = [
            (
                self._manager.all()[str(upload.client)],
                FitRes(
                    Status(Code.OK, ""),
                    ndarrays_to_parameters([*upload.arrays.values()]),
                    upload.examples,
                    upload.metrics,
                ),
            )
            for upload in uploads
        ]
        parameters, _ = self._strategy.aggregate_fit(number, results, [])
        return None if parameters is None else dict(enumerate(parameters_to_ndarrays(parameters)))
