"""Messages to clients over a Flower Grid, and what happens when one is slow, lost or wrong."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from flwr.app import Message, RecordDict
from flwr.serverapp import Grid

from hero_flwr.carriers import CarrierError, records
from hero_flwr.config.sections import FaultSettings
from hero_flwr.engine.protocol import DESCRIBE, Description, Failure, Request, label, parse
from hero_flwr.errors import InputError, RunError, listing

T = TypeVar("T")
MAX_ATTEMPTS = 3


class Interrupted(RunError):
    """The user asked the run to stop."""


@dataclass
class Runtime:
    """How the engines differ, as far as the server can tell."""

    remote: bool = False
    """Sites are real machines, which may leave and come back. Otherwise every fault stops the run."""
    poll: float = 0.005
    stop: threading.Event = field(default_factory=threading.Event)
    note: Callable[[str], None] = lambda text: None
    progress: Callable[[int, int, float | None], None] = lambda done, total, accuracy: None


class Link:
    def __init__(
        self,
        grid: Grid,
        clients: int,
        faults: FaultSettings,
        runtime: Runtime,
        event: Callable[[int | None, str, str], None],
    ) -> None:
        self.grid, self.faults, self.runtime, self._event = grid, faults, runtime, event
        self.nodes: dict[int, int] = {}
        self.sites: dict[int, Description] = {}
        self.greeting = records.pack(Request(exchange=DESCRIBE).plain(), {})
        self.introductions: dict[int, RecordDict] = {}
        self._clients = clients
        self._greeted: set[int] = set()
        self._greetings: dict[str, int] = {}

    def join(self) -> list[Description]:
        """Wait until every client has said who it is. Flower's node ids are random."""
        deadline = time.monotonic() + self.faults.join_timeout
        while missing := [client for client in range(self._clients) if client not in self.nodes]:
            if self.meet():
                deadline = time.monotonic() + self.faults.join_timeout
                continue
            if time.monotonic() > deadline and (self.runtime.remote or not self._greetings):
                raise RunError(
                    f"{self._clients - len(missing)} of {self._clients} sites joined within "
                    f"{self.faults.join_timeout:g} s; missing are clients {listing(missing)}. Start them, and run "
                    "`hero deploy check` there if they cannot connect, or raise faults.join_timeout."
                )
            self.pause()
        return [self.sites[client] for client in range(self._clients)]

    def meet(self) -> bool:
        """Greet new nodes and read their answers. Returns whether any answered."""
        online = set(self.grid.get_node_ids()) if self.runtime.remote or len(self._greeted) < self._clients else set()
        for node in sorted(online - self._greeted):
            if name := self.push(self.greeting, node, "query"):
                self._greeted.add(node)
                self._greetings[name] = node
        replies = list(self.grid.pull_messages(list(self._greetings))) if self._greetings else []
        for reply in replies:
            node = self._greetings.pop(reply.metadata.reply_to_message_id)
            if not reply.has_error():
                self._introduce(node, reply.content, online)
            elif self.runtime.remote and node not in online:
                self._greeted.discard(node)
            else:
                raise RunError(f"Flower's node {node} could not start the client: {str(reply.error.reason)[-2000:]}")
        return bool(replies)

    def _introduce(self, node: int, content: RecordDict, online: set[int]) -> None:
        try:
            header = records.read_header(content)
            if "failure" in header:
                failure = parse(Failure, header["failure"])
                kind = InputError if failure.bad_input else RunError
                raise kind(f"{label(failure.client, failure.site)} cannot take part: {failure.message}")
            if header.get("spare"):
                return
            site = parse(Description, header)
        except CarrierError as error:
            raise RunError(f"The first reply of Flower's node {node} was refused: {error}.") from None
        known = self.sites.get(site.client)
        if site.client >= self._clients or (known and self.nodes[site.client] in online) or known not in (None, site):
            raise InputError(
                f"{label(site.client, site.site)} is unknown, has joined twice, or came back with other data or "
                "another model. Start each site once, from its own kit."
            )
        self.nodes[site.client], self.sites[site.client], self.introductions[site.client] = (node, site, content)

    def call(
        self, contents: Mapping[int, RecordDict], message_type: str, accept: Callable[[int, RecordDict], T]
    ) -> dict[int, T]:
        """Send each client its content. Returns, in client order, what `accept` makes of each reply.

        `accept` refuses a reply by raising CarrierError. Only under the policy `quorum` can a client be missing.
        """
        return _Call(self, contents, message_type, accept).run()

    def push(self, content: RecordDict, node: int, message_type: str) -> str | None:
        message = Message(content, node, message_type, ttl=30 * 86_400.0)
        return next(iter(self.grid.push_messages([message])), None)

    def pause(self) -> None:
        if self.runtime.stop.wait(self.runtime.poll):
            raise Interrupted("Interrupted")

    def name(self, client: int) -> str:
        return label(client, self.sites[client].site)

    def report(self, client: int, event: str, detail: str) -> None:
        self._event(client, event, detail)
        self.runtime.note(f"{self.name(client)} {detail}")


class _Call(Generic[T]):
    """One exchange in flight."""

    def __init__(
        self, link: Link, contents: Mapping[int, RecordDict], message_type: str, accept: Callable[[int, RecordDict], T]
    ) -> None:
        self.link, self.contents, self.message_type, self.accept = link, contents, message_type, accept
        self.policy = link.faults.policy if link.runtime.remote else "stop"
        self.started = time.monotonic()
        self.unsent = dict.fromkeys(contents, self.started)
        self.pending: dict[str, int] = {}
        self.attempts: Counter[int] = Counter()
        self.noted: set[tuple[int, str]] = set()
        self.dropped: list[int] = []
        self.results: dict[int, T] = {}

    def run(self) -> dict[int, T]:
        while self.unsent or self.pending:
            self._send()
            replies = list(self.link.grid.pull_messages(list(self.pending))) if self.pending else []
            for reply in replies:
                # The reply for a lost node comes from the SuperLink, so only the request's id tells whose it is.
                self._receive(self.pending.pop(reply.metadata.reply_to_message_id), reply)
            self._check_clock()
            if not replies or self.link.runtime.stop.is_set():
                self.link.pause()
        return dict(sorted(self.results.items()))

    def _send(self) -> None:
        link = self.link
        online = set(link.grid.get_node_ids()) if link.runtime.remote and self.unsent else None
        for client, since in list(self.unsent.items()):
            node = link.nodes[client]
            if (online is None or node in online) and (
                name := link.push(self.contents[client], node, self.message_type)
            ):
                self.pending[name] = client
                self.attempts[client] += 1
                del self.unsent[client]
            elif self.policy == "wait" and time.monotonic() - since < link.faults.join_timeout:
                self._note(client, "lost", f"is not connected; waiting up to {link.faults.join_timeout:g} s for it")
            else:
                del self.unsent[client]
                self._fault(client, "is not connected")
        if online and online - set(link.nodes.values()):
            link.meet()  # without node authentication, a site that restarts has a new node id

    def _receive(self, client: int, reply: Message) -> None:
        if reply.has_error():
            reason = str(reply.error.reason)[-2000:].strip()
            if self.policy == "wait" and self.attempts[client] < MAX_ATTEMPTS:
                self.link.report(client, "lost", f"was lost, and will be asked again: {reason}")
                self.unsent[client] = time.monotonic()
            elif self.link.runtime.remote:
                self._fault(client, f"was lost: {reason}")
            else:
                self._fault(
                    client, "lost its worker process, which was killed. If memory ran out, lower engine.workers"
                )
            return
        try:
            header = records.read_header(reply.content)
            if "failure" in header:
                self._fault(client, f"failed: {parse(Failure, header['failure']).message[-20_000:]}")
            else:
                self.results[client] = self.accept(client, reply.content)
        except CarrierError as error:
            self._fault(client, f"sent a reply that was refused: {error}")

    def _check_clock(self) -> None:
        timeout = self.link.faults.timeout
        if timeout is None or not self.link.runtime.remote or time.monotonic() - self.started <= timeout:
            return
        for name, client in list(self.pending.items()):
            if self.policy == "wait":
                self._note(client, "slow", f"has not replied within {timeout:g} s; waiting for it")
            elif (
                self.policy == "stop"
                or len(self.results) >= self._quorum()
                or time.monotonic() - self.started > timeout + self.link.faults.join_timeout
            ):
                del self.pending[name]
                self._fault(client, f"did not reply within faults.timeout, {timeout:g} s")

    def _quorum(self) -> int:
        return math.ceil(self.link.faults.quorum * len(self.contents) - 1e-9)

    def _note(self, client: int, event: str, detail: str) -> None:
        if (client, event) not in self.noted:
            self.noted.add((client, event))
            self.link.report(client, event, detail)

    def _fault(self, client: int, detail: str) -> None:
        if self.policy != "quorum":
            raise RunError(f"{self.link.name(client)} {detail}")
        self.dropped.append(client)
        self.link.report(client, "dropped", f"is left out of this exchange. It {detail}")
        if len(self.contents) - len(self.dropped) < self._quorum():
            names = listing([self.link.name(client) for client in self.dropped])
            raise RunError(f"fewer than the quorum of {self._quorum()} sites can reply, after losing {names}")
