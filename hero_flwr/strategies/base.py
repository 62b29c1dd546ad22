"""The base of every method's server half: hooks with defaults, and one metered way to talk to clients.

A run has stages, in each of which every client works on one task, and a stage has rounds. In a round, the default
`Strategy.round` calls `configure` for each participant, sends the result, and passes the replies to `aggregate`. What
travels is a dict of carriers, which are named groups of arrays. The other half's base is in `clients/base.py`.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from logging import INFO
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.common import log
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy as FlowerStrategy

from hero_flwr import aliases, seeds
from hero_flwr.carriers import Carrier, Carriers, Reply, Weights, records
from hero_flwr.config import Config, Settings
from hero_flwr.datasets import Inputs
from hero_flwr.errors import RunError
from hero_flwr.models import Model, ModelSpec, assign, build
from hero_flwr.streams import Plan
from hero_flwr.training import checkpointing
from hero_flwr.training.runtime import choose_device

S = TypeVar("S", bound=Settings)


@dataclass
class ServerContext:
    """All that a strategy is given. It holds no data."""

    config: Config
    settings: Any
    plan: Plan
    inputs: Inputs
    widths: Sequence[int]
    """The feature width of each client's model."""
    exchange: Callable[[str, Mapping[int, Carriers]], list[Reply]]
    record: Callable[[str, float], None]
    stage: int = 0
    round: int = 0
    in_form: Callable[[ModelSpec], ModelSpec] = replace
    """Gives a model as this run builds it."""


class Strategy(FlowerStrategy, Generic[S]):
    """Create state as attributes in `setup`. Every attribute not starting with _ is in each checkpoint.

    Modules, optimizers and parameters are restored in place, so they must exist once `setup` has run. The global
    generators of torch and NumPy are seeded anew for each hook.
    """

    def __init__(self, context: ServerContext) -> None:
        self._context = context

    # Hooks, in the order in which the loop calls them.

    def setup(self) -> None:
        """Create the first state. Also runs before a checkpoint is loaded, so it may not `exchange`."""

    def begin_stage(self) -> None:
        """Runs before a stage's first round."""

    def round(self, clients: Sequence[int]) -> None:
        """One round with the trace's participants. Those that had no sample are left out of `aggregate`."""
        replies = self.exchange("train", {client: self.configure(client) for client in clients})
        if trained := [reply for reply in replies if reply.examples]:
            self.aggregate(trained)

    def configure(self, client: int) -> Carriers:
        """What a participant receives."""
        return {}

    def aggregate(self, replies: Sequence[Reply]) -> None:
        """Take in at least one reply. They come in client order."""

    def end_stage(self) -> None:
        """Runs after a stage's last round, before the clients' `end_task` and the evaluation."""

    def evaluation_carriers(self, client: int) -> Carriers:
        """What a client needs for `end_task` and `predictor`. Must change no state."""
        return {}

    def global_model(self) -> Weights | None:
        """For `eval.models`: the server's own model, where the clients predict with personal ones."""
        return None

    def expected(self, exchange: str) -> Mapping[str, Carrier]:
        """Carriers that every reply must match in kind, shape and type, or be refused as its site's fault."""
        return {}

    def check_reply(self, exchange: str, reply: Reply) -> None:
        """Raise CarrierError to refuse a reply that matches `expected`. The fault policy then decides what follows.

        Replies are checked as they arrive, in any order, so this must change no state and draw nothing.
        """

    def summed(self, exchange: str) -> Mapping[str, str]:
        """For `privacy.secure_sum`: the rule by which each carrier of the replies is summed (docs/secure-sum.md).

        A rule is `examples` or `equal` for a mean, `carrier/array` for a mean with that weight, `total` or `withheld`.
        Each reply then holds the mean of all. A subclass that reads replies in its own way must define this again.
        """
        return {}

    def needs_each_reply(self) -> str:
        """Why no sum of the replies is enough, if so. It completes the refusal of `privacy.secure_sum`: "since ..."."""
        return ""

    def state_growth(self, model: int) -> tuple[int, int]:
        """About how many bytes of state the server, and each client, will hold beyond what `setup` has made.

        `model` is the size of a client's model. A kept model and the replay memory are counted already. This serves
        only to refuse a disk that is too small before round 1.
        """
        return 0, 0

    def state_dict(self) -> dict[str, Any]:
        return checkpointing.state_of(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        checkpointing.restore(self, aliases.migrated(self, state))

    # What hooks can use.

    def exchange(self, name: str, requests: Mapping[int, Carriers]) -> list[Reply]:
        """Send carriers and await the replies. `train` reaches `Client.fit`, any other name `on_<name>`."""
        return self._context.exchange(name, requests)

    def record(self, name: str, value: float) -> None:
        """Add a figure to diagnostics.csv."""
        self._context.record(name, value)

    def new_model(self, client: int = 0) -> Model:
        """A client's model with its initial weights."""
        spec = assign(self.config.model, self.plan.clients).of(client)
        return build(self._context.in_form(spec), self.inputs, self.config.seed)

    def new_auxiliary_model(self) -> Model:
        spec = assign(self.config.model, self.plan.clients).auxiliary
        return build(self._context.in_form(spec), self.inputs, self.config.seed, "auxiliary")

    def rng(self, purpose: str) -> np.random.Generator:
        """A generator that is the same for one purpose throughout a round."""
        return seeds.generator(self.config.seed, "server", purpose, self.round_number)

    @property
    def settings(self) -> S:
        return self._context.settings

    @property
    def config(self) -> Config:
        return self._context.config

    @property
    def plan(self) -> Plan:
        return self._context.plan

    @property
    def inputs(self) -> Inputs:
        return self._context.inputs

    @property
    def width(self) -> int:
        """The feature width, for methods that need `same_features`."""
        return self._context.widths[0]

    @property
    def stage(self) -> int:
        return self._context.stage

    @property
    def round_number(self) -> int:
        """Counts from 1 across the whole run."""
        return self._context.round

    @property
    def device(self) -> torch.device:
        return choose_device(self.config.engine)

    # Flower's interface: its `start` can drive a method of one exchange a round, with node ids as clients.
    # The engine has its own loop, because `start` cannot resume, follow a trace or exchange twice.

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        self._context.round = server_round
        return [Message(records.pack({}, self.configure(node)), node, "train") for node in sorted(grid.get_node_ids())]

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> tuple[None, MetricRecord]:
        arrived = sorted((reply.metadata.src_node_id, *records.unpack(reply.content)) for reply in replies)
        if not all("examples" in header for _, header, _ in arrived):
            raise RunError("These nodes expect the whole method's messages. Use hero_flwr.flower.strategy(...).start")
        trained = [
            Reply(node, header["examples"], carriers) for node, header, carriers in arrived if header["examples"]
        ]
        if trained:
            self.aggregate(trained)
        return None, MetricRecord({"num-examples": sum(reply.examples for reply in trained)})

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        contents: dict[int, RecordDict] = {
            node: records.pack({}, self.evaluation_carriers(node)) for node in grid.get_node_ids()
        }
        return [Message(content, node, "evaluate") for node, content in sorted(contents.items())]

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord | None:
        scores = [score for reply in replies for score in records.read_header(reply.content)["scores"]]
        samples = sum(count for *_, count in scores)
        return (
            MetricRecord({"accuracy": 100 * sum(correct for *_, correct, _ in scores) / samples}) if samples else None
        )

    def summary(self) -> None:
        log(INFO, "%s %s", type(self).__name__, json.dumps(self.settings.model_dump()))
