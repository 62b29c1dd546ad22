"""One exchange in flight, and the policy for sites that are slow, lost or wrong."""

import math
import re
import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from flwr.app import Message, RecordDict

from hero_flwr.carriers import CarrierError, records
from hero_flwr.engine.common.protocol import Failure, parse
from hero_flwr.engine.server.link import Link, Sent
from hero_flwr.errors import RunError, listing

T = TypeVar("T")
MAX_ATTEMPTS = 3
_WORKER_GONE = re.compile("ActorDiedError|ActorUnavailableError|RayActorError|WorkerCrashedError|OutOfMemoryError")
"""Ray's errors for a process that has ended. Flower passes on only their text."""


class Delivery(Generic[T]):
    """`accept` reads a reply, or refuses it by raising CarrierError. `sent` is told of every message pushed.

    The quorum is a share of `asked` clients, if an earlier step of the same exchange has lost some.
    """

    def __init__(
        self,
        link: Link,
        contents: Mapping[int, RecordDict],
        message_type: str,
        sent: Callable[[int], None],
        accept: Callable[[int, RecordDict], T],
        asked: int | None = None,
    ) -> None:
        self.link, self.contents, self.message_type, self.sent, self.accept = link, contents, message_type, sent, accept
        self.policy = link.faults.policy if link.remote else "stop"
        """For a client that is slow, lost or failing. A refusal depends on the reply alone, so there a simulation
        follows `faults.policy` as a deployment does."""
        self.quorum = math.ceil(link.faults.quorum * (asked or len(contents)) - 1e-9)
        self.started = time.monotonic()
        self.unsent = dict.fromkeys(contents, self.started)
        self.pending: dict[int, Sent] = {}
        self.attempts: Counter[int] = Counter()
        self.noted: set[tuple[int, str]] = set()
        self.dropped: list[int] = []
        self.results: dict[int, T] = {}
        self.refused: dict[int, RecordDict] = {}
        """Replies that arrived and were not accepted."""

    def run(self) -> dict[int, T]:
        """The accepted replies, in client order. Only under the policy `quorum` can a client be missing."""
        link = self.link
        while self.unsent or self.pending:
            link.refresh()
            done = link.pull(link.overdue)
            link.overdue = {k: sent for k, sent in link.overdue.items() if k not in done and link.is_current(sent)}
            self.push()
            replies = link.pull(self.pending)
            for client, reply in replies.items():
                del self.pending[client]
                self._receive(client, reply)
            if link.remote:
                for client in [k for k, sent in self.pending.items() if not link.is_current(sent)]:
                    del self.pending[client]
                    self._lost(client, "it disconnected or restarted before it replied")
                self._check_clock()
            if not replies or link.runtime.stop.is_set():
                link.pause()
        return dict(sorted(self.results.items()))

    def push(self) -> None:
        """Send what can be sent, and wait for nothing."""
        link, patience = self.link, self.link.faults.join_timeout
        for client, since in list(self.unsent.items()):
            if client in link.overdue:
                continue
            if sent := link.push(self.contents[client], link.nodes[client], self.message_type):
                del self.unsent[client]
                self.pending[client] = sent
                self.attempts[client] += 1
                self.sent(client)
            elif self.policy == "wait" and time.monotonic() - since < patience:
                self._note(client, "lost", f"is not connected; waiting up to {patience:g} s for it")
            else:
                del self.unsent[client]
                self._fault(client, "is not connected. Start it again")

    def _receive(self, client: int, reply: Message) -> None:
        if reply.has_error():
            return self._error(client, str(reply.error.reason))
        try:
            header = records.read_header(reply.content)
            if "failure" in header:
                self._fault(client, f"failed: {parse(Failure, header['failure']).message[-20_000:]}")
            else:
                self.results[client] = self.accept(client, reply.content)
        except CarrierError as error:
            self._fault(client, f"sent a reply that was refused: {error}", self.link.faults.policy)
        if client not in self.results:
            self.refused[client] = reply.content

    def _error(self, client: int, reason: str) -> None:
        """Flower answered in place of the client."""
        shown = reason[-2000:].strip().rstrip(".")
        if self.link.remote:
            self._lost(client, shown)
        elif _WORKER_GONE.search(reason.partition(":<")[0]):
            self._fault(client, "lost its worker process, which was killed. If memory ran out, lower engine.workers")
        else:
            self._fault(client, f"got no reply through, and Flower reports: {shown}")

    def _lost(self, client: int, reason: str) -> None:
        if self.policy == "wait" and self.attempts[client] < MAX_ATTEMPTS:
            self.link.report(client, "lost", f"was lost, and will be asked again: {reason}")
            self.unsent[client] = time.monotonic()
        else:
            self._fault(client, f"was lost: {reason}")

    def _check_clock(self) -> None:
        """Short of its quorum, an exchange gives slow sites `join_timeout` more."""
        timeout, elapsed = self.link.faults.timeout, time.monotonic() - self.started
        if timeout is None or elapsed <= timeout:
            return
        if self.policy == "wait":
            for client in self.pending:
                self._note(client, "slow", f"has not replied within {timeout:g} s; waiting for it")
        elif (
            self.policy == "stop"
            or len(self.results) >= self.quorum
            or elapsed > timeout + self.link.faults.join_timeout
        ):
            late = sorted({*self.pending, *self.unsent})
            self.link.overdue |= self.pending
            self.pending, self.unsent = {}, {}
            for client in late:
                self._fault(client, f"did not reply within faults.timeout, {timeout:g} s")

    def _note(self, client: int, event: str, detail: str) -> None:
        if (client, event) not in self.noted:
            self.noted.add((client, event))
            self.link.report(client, event, detail)

    def _fault(self, client: int, detail: str, policy: str | None = None) -> None:
        if (policy or self.policy) != "quorum":
            raise RunError(f"{self.link.name(client)} {detail}")
        self.dropped.append(client)
        self.link.report(client, "dropped", f"is left out of this exchange. It {detail}")
        if len(self.contents) - len(self.dropped) < self.quorum:
            names = listing([self.link.name(client) for client in self.dropped])
            raise RunError(f"fewer than the quorum of {self.quorum} sites can reply, after losing {names}")
