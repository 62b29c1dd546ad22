"""The one place where the server sends, meters and checks messages, and tracks each client's state."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from flwr.app import RecordDict

from hero_flwr.carriers import Carrier, CarrierError, Carriers, ClassRows, Parcel, Reply, records
from hero_flwr.carriers.kinds import Coded
from hero_flwr.config import Config
from hero_flwr.engine.common.protocol import (
    DESCRIBE,
    EVAL,
    INHERIT,
    NOT_THE_METHODS,
    TRAIN,
    Answer,
    Request,
    Usage,
    parse,
    site_mark,
)
from hero_flwr.engine.server import meter, network
from hero_flwr.engine.server.coding import Bases, Coding, Memo
from hero_flwr.engine.server.delivery import Delivery
from hero_flwr.engine.server.journal import Journal
from hero_flwr.engine.server.link import Link
from hero_flwr.errors import RunError
from hero_flwr.streams import Plan
from hero_flwr.training.class_scores import BINS

Check = Callable[[int, Parcel], None]
"""Given a client and its carriers, it raises CarrierError to refuse them."""
Accepted = tuple[Answer, Parcel, Usage, list[tuple[str, int, int]]]


@dataclass
class Ledger:
    """What the server remembers about its clients. It is part of the checkpoint."""

    last_version: int = 0
    versions: dict[int, int] = field(default_factory=dict)
    begun: dict[int, int] = field(default_factory=dict)
    """The position of the last task for which each client has run `begin_task`."""
    cached: dict[int, dict[str, str]] = field(default_factory=dict)


@dataclass(frozen=True)
class _Exchange:
    """Messages that are packed, and may be on their way."""

    name: str
    requests: Mapping[int, Carriers]
    headers: Mapping[int, Request]
    delivery: Delivery[Accepted]
    pushed: list[int]
    bases: Bases
    """What each client will hold of `Coding.bases` once it has answered."""


class Messenger:
    def __init__(
        self,
        link: Link,
        journal: Journal,
        plan: Plan,
        ledger: Ledger,
        config: Config | None = None,
        bases: Bases | None = None,
    ) -> None:
        self.config = config or Config()
        self.coding = Coding(self.config, bases or {})
        self.link, self.journal, self.plan, self.ledger = link, journal, plan, ledger
        self.expected: Callable[[str], Mapping[str, Carrier]] = lambda exchange: {}
        self.check_reply: Callable[[str, Reply], None] = lambda exchange, reply: None
        self.work: Callable[[int, int], float] = lambda client, stage: 0
        """A guess at a client's work in a stage, until it has been timed."""
        self.waited = 0.0
        self._seconds: dict[tuple[str, int], tuple[int, float]] = {}
        self.committed = dict(ledger.versions)
        """Each client's version in the last checkpoint."""
        self._deferred: _Exchange | None = None
        self._disk, self._syncs = ThreadPoolExecutor(4), list[Future[None]]()
        self._repeats: Counter[tuple[int, str]] = Counter()

    def commit(self, state: dict[str, Any]) -> None:
        while self._syncs:
            self._syncs.pop().result()
        bases = {"bases": self.coding.bases} if self.coding.bases else {}
        self.journal.commit({**state, "ledger": vars(self.ledger), **bases})
        self.committed = dict(self.ledger.versions)
        self._repeats.clear()

    def close(self) -> None:
        self._disk.shutdown(cancel_futures=True)

    def meter_introductions(self) -> None:
        for name, client, request, reply in self.link.greetings:
            self._meter(name, client, "down", request, "query")
            self._meter(name, client, "up", reply, "query")

    def hand_over(self, clients: Collection[int], whole_state: bool) -> None:
        """Let these clients take over their state of the run that this one starts from."""
        requests: dict[int, Carriers] = {client: {} for client in clients}
        answers = self._collect(self._pack(INHERIT, requests, changes_state=True, whole_state=whole_state))
        for client in requests.keys() - answers.keys():
            raise RunError(f"{self.link.name(client)} has not taken over its earlier state")
        self.ledger.begun.clear()

    def exchange(self, name: str, requests: Mapping[int, Carriers]) -> list[Reply]:
        answers = self._collect(self._pack(name, requests, changes_state=True, repeat=self._repeat(name)))
        return [Reply(client, answer.examples, carriers) for client, (answer, carriers) in answers.items()]

    def masked_exchange(
        self, name: str, requests: Mapping[int, Carriers], check: Check, asked: int
    ) -> tuple[list[Reply], Callable[[], None]]:
        """The replies as they have travelled, and the function that moves their clients on to their new state.

        `check` replaces the strategy's checks, and the quorum is a share of `asked` clients.
        """
        exchange = self._pack(name, requests, changes_state=True, check=check, asked=asked, repeat=self._repeat(name))
        answers = self._gather(exchange)
        replies = [Reply(client, answer.examples, carriers) for client, (answer, carriers) in answers.items()]
        return replies, lambda: self._adopt(exchange, answers)

    def step(self, name: str, requests: Mapping[int, Carriers], check: Check, asked: int) -> dict[int, Parcel]:
        """A step of the secure sum. It loads and saves the empty state, so that the method's is not touched."""
        exchange = self._pack(name, requests, changes_state=False, check=check, asked=asked, load=0, save=0, keep=0)
        return {client: carriers for client, (_, carriers) in self._gather(exchange).items()}

    def _repeat(self, name: str) -> int:
        if not name.isidentifier() or name in (DESCRIBE, EVAL):
            raise RunError(f"an exchange cannot be named {name!r}; use another name of letters and _")
        self._repeats[self.journal.round, name] += 1
        return self._repeats[self.journal.round, name] - 1

    def evaluate(self, requests: Mapping[int, Carriers], end_task: bool, private_model: bool) -> dict[int, Answer]:
        """`end_task` marks a stage's end. It reaches only the clients that do not stay on their task."""
        answers = self._collect(self._pack(EVAL, requests, changes_state=end_task, private_model=private_model))
        return {client: answer for client, (answer, _) in answers.items()}

    def defer_evaluation(self, requests: Mapping[int, Carriers]) -> None:
        """Let it follow the next exchange's messages, where it fills the time of workers that finish early.

        It names versions that the coming checkpoint keeps, so it does not matter which message runs first.
        """
        self._deferred = self._pack(EVAL, requests, changes_state=False)

    def deferred_answers(self) -> dict[int, Answer]:
        exchange, self._deferred = self._deferred, None
        assert exchange
        return {client: answer for client, (answer, _) in self._collect(exchange).items()}

    def _pack(
        self,
        name: str,
        requests: Mapping[int, Carriers],
        changes_state: bool,
        check: Check | None = None,
        asked: int | None = None,
        **fields: Any,
    ) -> _Exchange:
        ledger, stage = self.ledger, self.journal.stage
        ledger.last_version += changes_state
        message_type = {TRAIN: "train", EVAL: "evaluate"}.get(name, "query")
        encoded: records.Encoded = {}
        memo: Memo = {}
        headers, contents, bases = {}, {}, {}
        for client, carriers in sorted((int(client), carriers) for client, carriers in requests.items()):
            if client not in self.link.sites or not isinstance(carriers, Mapping):
                raise RunError(f"the strategy must send a dict of carriers to a client of the stream, not to {client}")
            cacheable = {key: item.version for key, item in carriers.items() if getattr(item, "version", None)}
            fresh = [key for key, version in cacheable.items() if ledger.cached.get(client, {}).get(key) == version]
            site = self.link.sites[client]
            headers[client] = Request(
                exchange=name,
                site=site_mark(site.fingerprint, site.model.name, site.code),
                backbone=site.model.backbone,
                stage=stage,
                round=self.journal.round,
                load=ledger.versions.get(client, 0),
                save=ledger.last_version if changes_state else None,
                keep=self.committed.get(client, 0),
                begin_task=changes_state and ledger.begun.get(client) != self.plan.position(client, stage),
                end_task=changes_state and name == EVAL and self.plan.ends_task(client, stage),
                store=[key for key in cacheable if key not in fresh and changes_state],
                recall=fresh,
            ).model_copy(update=fields)
            try:
                stale = {key: item for key, item in carriers.items() if key not in fresh}
                coded, bases[client] = self.coding.encoded(client, headers[client], stale, memo)
                contents[client] = records.pack(headers[client].plain(), coded, encoded)
            except CarrierError as error:
                raise RunError(f"the server's message to client {client} cannot be sent: {error}") from None
        pushed: list[int] = []
        delivery = Delivery(
            self.link,
            {client: contents[client] for client in self._longest_first(name, contents)},
            message_type,
            sent=pushed.append,
            accept=lambda k, reply: self._accept(k, headers[k], requests[k], reply, message_type, check),
            asked=asked,
        )
        return _Exchange(name, requests, headers, delivery, pushed, bases)

    def _collect(self, exchange: _Exchange) -> dict[int, tuple[Answer, Parcel]]:
        answers = self._gather(exchange)
        self._adopt(exchange, answers)
        return answers

    def _gather(self, exchange: _Exchange) -> dict[int, tuple[Answer, Parcel]]:
        """Deliver and meter. Returns the replies that were accepted and have met the deadline."""
        name, delivery, stage = exchange.name, exchange.delivery, self.journal.stage
        started = time.perf_counter()
        if self._deferred:
            delivery.push()
            self._deferred.delivery.push()
        replies = delivery.run()
        down = {
            client: self._meter(name, client, "down", delivery.contents[client], delivery.message_type)
            for client in sorted(exchange.pushed)
        }
        for client, content in sorted(delivery.refused.items()):
            for row in meter.measure_refused(content, delivery.message_type):
                self.journal.add("traffic", name, client, "up", *row)
        self.waited += time.perf_counter() - started
        for client, (answer, _, usage, sizes) in replies.items():
            self._seconds[name, client] = (stage, usage.seconds)
            for row in sizes:
                self.journal.add("traffic", name, client, "up", *row)
            self.journal.add(
                "timing", client, name, round(usage.seconds, 6), round(usage.peak_memory_mb), usage.worker.strip()
            )
            for cost, value in answer.costs.items():
                self.journal.add("costs", client, name, cost, int(value) if value.is_integer() else value)
        if self.config.network.is_on and name not in (EVAL, INHERIT):
            work = {k: (down[k], r[0].costs.get("flops", 0), sum(row[2] for row in r[3])) for k, r in replies.items()}
            replies = {client: replies[client] for client in network.in_time(self.config, self.journal, name, work)}
        return {client: (answer, carriers) for client, (answer, carriers, _, _) in replies.items()}

    def _adopt(self, exchange: _Exchange, answers: Mapping[int, tuple[Answer, Parcel]]) -> None:
        name, ledger, stage = exchange.name, self.ledger, self.journal.stage
        for client, (answer, _) in answers.items():
            for metric, value in answer.metrics.items():
                self.journal.add("diagnostics", client, metric, value)
            for split, task, score, count in answer.precisions if name == TRAIN else ():
                self.journal.add("scores", client, task, split, "personal", "ap", score, count)
            if exchange.headers[client].save is not None:
                ledger.versions[client], ledger.begun[client] = answer.state, self.plan.position(client, stage)
            if exchange.bases[client]:
                self.coding.bases.setdefault(client, {}).update(exchange.bases[client])
            for key in exchange.headers[client].store:
                ledger.cached.setdefault(client, {})[key] = str(exchange.requests[client][key].version)

    def _longest_first(self, name: str, clients: Collection[int]) -> list[int]:
        """So that no worker idles behind one large job. The order changes no result."""
        if self.link.runtime.serial:
            return list(clients)
        last = {client: self._seconds.get((name, client), (None, 0.0)) for client in clients}
        if all(stage == self.journal.stage for stage, _ in last.values()):
            return sorted(clients, key=lambda client: -last[client][1])
        return sorted(clients, key=lambda client: -self.work(client, self.journal.stage))

    def _meter(self, phase: str, client: int, direction: str, content: RecordDict, message_type: str) -> int:
        """Returns the serialized size."""
        rows = meter.measure(content, message_type)
        for row in rows:
            self.journal.add("traffic", phase, client, direction, *row)
        return sum(row[2] for row in rows)

    def _accept(
        self, client: int, request: Request, sent: Carriers, content: RecordDict, message_type: str, check: Check | None
    ) -> Accepted:
        size = sum(len(array.data) for record in content.array_records.values() for array in record.values()) / 2**20
        if size > self.link.faults.max_reply_mb:
            raise CarrierError(f"it has {size:,.2f} MiB, and faults.max_reply_mb is {self.link.faults.max_reply_mb:g}")
        if content.keys() != {"arrays", "config", "usage"}:
            raise CarrierError("it does not consist of the records arrays, config and usage")
        header, carriers = records.unpack(content)
        answer, usage = parse(Answer, header), parse(Usage, content["usage"])
        if answer.state not in (request.load, request.save):
            raise CarrierError(f"it names the state version {answer.state}, which was not asked for")
        if request.exchange == EVAL:
            self._check_scores(client, request, answer)
        elif [row[:2] for row in answer.precisions] not in ([], [("local", self.plan.orders[client][request.stage])]):
            raise CarrierError("it has a score that was not asked for")
        if check:
            check(client, carriers)
        else:
            carriers = self.coding.decoded(carriers, sent)
            self._check_carriers(client, request, answer, carriers)
        if answer.state != request.load and (sync := self.link.runtime.sync_state):
            self._syncs.append(self._disk.submit(sync, client, answer.state))
        return answer, carriers, usage, meter.measure(content, message_type)

    def _check_carriers(self, client: int, request: Request, answer: Answer, carriers: Parcel) -> None:
        if coded := [name for name, carrier in carriers.items() if isinstance(carrier, Coded)]:
            raise CarrierError(f"the carrier {coded[0]} is encoded, which was not asked for")
        is_the_methods = request.exchange not in NOT_THE_METHODS
        for name, form in (self.expected(request.exchange) if is_the_methods else {}).items():
            carrier = carriers[name]
            try:
                carrier.check_like(form)
            except CarrierError as error:
                raise CarrierError(f"in the carrier {name}, {error}") from None
        for name, carrier in carriers.items():
            if isinstance(carrier, ClassRows) and (carrier.classes >= len(self.plan.class_names)).any():
                raise CarrierError(f"the carrier {name} has a row for a class that does not exist")
        if is_the_methods:
            self.check_reply(request.exchange, Reply(client, answer.examples, carriers))

    def _check_scores(self, client: int, request: Request, answer: Answer) -> None:
        met = sorted(self.plan.met(client, request.stage))
        impossible = {split for split, _, correct, count in answer.scores if correct > count}
        rows = answer.percentages()
        for split in {"test"} | {row[0] for row in rows}:
            tasks = sorted(task for name, task, _, _ in rows if name == split)
            if split in impossible or tasks != ([-1] if split == "official" else met):
                raise CarrierError(f"it does not have one valid {split} score for each task that the client has met")
        classes, named = len(self.plan.class_names), {"task_aware", "future", "accuracy", "ap"}
        for _, table, label, column, _ in answer.counts:
            if label >= classes or column >= (classes if table == "predicted" else BINS):
                raise CarrierError("it has a count for a class that does not exist")
        if {row[2] for row in answer.measures} - named - self.config.eval.own_metrics.keys():
            raise CarrierError("it has a score that was not asked for")
