"""The clients behind a Flower Grid: which node is which client, and which are connected."""

import threading
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from flwr.app import Message, RecordDict
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid

from hero_flwr.carriers import CarrierError, Parcel, records
from hero_flwr.config.sections import FaultSettings
from hero_flwr.datasets.preprocessing import Preprocessing
from hero_flwr.engine.common.protocol import DESCRIBE, Description, Failure, Measurement, Request, label, parse
from hero_flwr.errors import InputError, RunError, listing

Event = Callable[[int | None, str, str], None]
TIME_TO_LIVE = 30 * 86_400.0
LOST = (ErrorCode.MESSAGE_UNAVAILABLE, ErrorCode.REPLY_MESSAGE_UNAVAILABLE, ErrorCode.NODE_UNAVAILABLE)
A = TypeVar("A", bound=Description | Measurement)


class Interrupted(RunError):
    """The user asked the run to stop."""


@dataclass
class Runtime:
    """How the engines differ, as far as the server can tell."""

    sites: Sequence[str] = ()
    """The names of real machines, which may leave and come back. Without any, every fault stops the run."""
    poll: float = 0.005
    stop: threading.Event = field(default_factory=threading.Event)
    note: Callable[[str], None] = lambda text: None
    progress: Callable[[int, int, float | None], None] = lambda done, total, accuracy: None
    serial: bool = False
    """Clients answer one after another, so they are asked in their own order."""
    overlaps: bool = False
    """Two messages of one client may run at once, so an evaluation can travel with the next round."""
    sync_state: Callable[[int, int], None] | None = None
    """Puts a client's state of that version on the disk. None where clients do so before they reply."""


@dataclass(frozen=True)
class Sent:
    """A message on its way. `session` is the node's at the time: a node that restarts forgets its messages."""

    id: str
    node: int
    session: str


class Link:
    def __init__(self, grid: Grid, clients: int, faults: FaultSettings, runtime: Runtime, event: Event) -> None:
        self.grid, self.faults, self.runtime, self._event = grid, faults, runtime, event
        self.remote = bool(runtime.sites)
        self.nodes: dict[int, int] = {}
        self.sites: dict[int, Description] = {}
        self.greetings: list[tuple[str, int, RecordDict, RecordDict]] = []
        """The exchange, the client, the request and the reply of all that preceded the run's first message."""
        self.overdue: dict[int, Sent] = {}
        """Messages that a quorum went on without. Their sites get no other until they are done."""
        self._clients = clients
        self._sessions: dict[int, str] = {}

    def join(self, agreed: Preprocessing | None = None) -> list[Description]:
        """Wait until every client has said who it is, once it has taken up the `agreed` preprocessing."""
        found = self.greet(Request(exchange=DESCRIBE, agreed=agreed), Description, may_carry=())
        self.sites = {client: site for client, (site, _) in enumerate(found)}
        return list(self.sites.values())

    def greet(self, request: Request, kind: type[A], may_carry: Collection[str]) -> list[tuple[A, Parcel]]:
        """Every client's answer, in their order. It goes to all nodes, since Flower's node ids are random."""
        greeting, deadline = records.pack(request.plain(), {}), time.monotonic() + self.faults.join_timeout
        greeted: dict[int, Sent] = {}
        answered: set[int] = set()
        answers: dict[int, tuple[A, Parcel, RecordDict]] = {}
        while missing := [client for client in range(self._clients) if client not in answers]:
            if self.remote:
                self.refresh()
                greeted = {node: sent for node, sent in greeted.items() if self.is_current(sent)}
            elif len(self._sessions) < self._clients or not greeted:
                self._sessions = dict.fromkeys(self.grid.get_node_ids(), "")
            for node in sorted(self._sessions.keys() - greeted.keys() - answered):
                if sent := self.push(greeting, node, "query"):
                    greeted[node] = sent
            replies = self.pull(greeted)
            for node, reply in replies.items():
                del greeted[node]
                if self._has_left(node, reply):
                    continue
                answered.add(node)
                deadline = time.monotonic() + self.faults.join_timeout
                found = self._introduction(node, reply.content, kind, may_carry)
                if found:
                    if (client := found[0].client) >= self._clients or client in answers:
                        raise InputError(
                            f"{self.name(client)} is unknown or has joined twice. Give each site its own kit."
                        )
                    self.nodes[client], answers[client] = node, (*found, reply.content)
            if time.monotonic() > deadline and (self.remote or not greeted):
                raise RunError(
                    f"{self._clients - len(missing)} of {self._clients} sites joined within "
                    f"{self.faults.join_timeout:g} s. Missing: {listing([self.name(k) for k in missing])}. Start "
                    "them and run `hero deploy check` there, or raise faults.join_timeout"
                )
            if not replies:
                self.pause()
        self.greetings += [(request.exchange, k, greeting, answers[k][2]) for k in range(self._clients)]
        return [answers[client][:2] for client in range(self._clients)]

    def _has_left(self, node: int, reply: Message) -> bool:
        """Such a node is greeted again when it is back."""
        if not reply.has_error():
            return False
        if self.remote and (reply.error.code in LOST or node not in self.refresh()):
            return True
        raise RunError(f"Flower's node {node} could not start the client: {str(reply.error.reason)[-2000:]}")

    def _introduction(
        self, node: int, content: RecordDict, kind: type[A], may_carry: Collection[str]
    ) -> tuple[A, Parcel] | None:
        """None for a node that is not part of the run."""
        try:
            header = records.read_header(content)
            if "failure" in header:
                failure = parse(Failure, header["failure"])
                error = InputError if failure.bad_input else RunError
                raise error(f"{self.name(failure.client)} cannot take part: {failure.message[-20_000:]}")
            if header.get("spare"):
                return None
            answer, carriers = parse(kind, header), records.unpack(content)[1]
            if carriers.keys() - may_carry or content.keys() != {"arrays", "config"}:
                raise CarrierError("it holds more than a description")
        except CarrierError as error:
            raise RunError(f"The first reply of Flower's node {node} was refused: {error}") from None
        return answer, carriers

    def refresh(self) -> dict[int, str]:
        """Ask which nodes are connected, and since when. Simulated ones always are."""
        if self.remote:
            self._sessions = {node.node_id: node.last_activated_at for node in self.grid.get_nodes()}
        return self._sessions

    def is_current(self, sent: Sent) -> bool:
        return self._sessions.get(sent.node) == sent.session

    def push(self, content: RecordDict, node: int, message_type: str) -> Sent | None:
        """None if the node is not connected."""
        if node not in self._sessions:
            return None
        name = next(iter(self.grid.push_messages([Message(content, node, message_type, ttl=TIME_TO_LIVE)])), None)
        return Sent(name, node, self._sessions[node]) if name else None

    def pull(self, waiting: dict[int, Sent]) -> dict[int, Message]:
        """The replies that have come, under the keys of `waiting`.

        The reply for a lost node comes from the SuperLink, so only the request's id tells whose it is.
        """
        keys = {sent.id: key for key, sent in waiting.items()}
        replies = self.grid.pull_messages(list(keys)) if keys else ()
        return {keys[reply.metadata.reply_to_message_id]: reply for reply in replies}

    def pause(self) -> None:
        if self.runtime.stop.wait(self.runtime.poll):
            raise Interrupted("Interrupted")

    def name(self, client: int | None) -> str:
        names = self.runtime.sites
        return label(client, names[client] if client is not None and client < len(names) else "")

    def report(self, client: int, event: str, detail: str) -> None:
        self._event(client, event, detail)
        self.runtime.note(f"{self.name(client)} {detail}")
