"""The ServerApp's grid in a deployment. Replies arrive in the background, so no slow site can hold up the clock."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from flwr.app import Message, RecordDict
from flwr.serverapp import Grid

from hero_flwr.deployment import envelope
from hero_flwr.flower_internals.objects import Fetch, announced_replies

NODES_SECONDS = 0.5
SHORTEST_POLL, LONGEST_POLL = 0.03, 0.25
"""Between the two, the SuperLink is asked for replies at a twentieth of the time that they have taken so far."""
Received = Callable[[bytes, RecordDict, RecordDict], None]
"""Is told a site's public key, the request and the reply."""


@dataclass
class _Request:
    node: Any
    content: RecordDict
    reply: Future[Message] | None = None
    abandoned: threading.Event = field(default_factory=threading.Event)


class SiteGrid:
    """The part of a Grid that `Link` uses. `pushed` is called when sites have new messages to ask for."""

    def __init__(self, grid: Grid, pushed: Callable[[], None], received: Received) -> None:
        self._grid, self._pushed, self._received = grid, pushed, received
        self._requests: dict[str, _Request] = {}
        self._nodes: dict[int, Any] = {}
        self._nodes_until = self._next_poll = self._last_push = 0.0
        self._has_news = False
        self._lock = threading.Lock()

    def get_nodes(self) -> Sequence[Any]:
        if time.monotonic() >= self._nodes_until:
            for name, request in list(self._requests.items()):  # the caller has seen that these sessions are over
                node = self._nodes.get(request.node.node_id)
                if node is None or node.last_activated_at != request.node.last_activated_at:
                    self._requests.pop(name).abandoned.set()
            self._nodes = {node.node_id: node for node in self._grid.get_nodes()}
            self._nodes_until = time.monotonic() + NODES_SECONDS
        return list(self._nodes.values())

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        names = []
        for message in messages:
            request = _Request(
                self._nodes[message.metadata.dst_node_id], RecordDict({"config": message.content["config"]})
            )
            message.content = envelope.seal(message.content)
            names.append(next(iter(self._grid.push_messages([message])), ""))
            self._requests |= {names[-1]: request} if names[-1] else {}
        self._has_news, self._last_push = True, time.monotonic()
        self._next_poll = self._last_push + SHORTEST_POLL
        return names

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        """Only replies that are whole."""
        if self._has_news:
            self._has_news = False
            self._pushed()
        silent = [name for name, request in self._requests.items() if request.reply is None]
        if silent and time.monotonic() >= self._next_poll:
            for name, fetch in announced_replies(self._grid, silent):
                if request := self._requests.get(name):
                    request.reply = Future()
                    threading.Thread(target=self._fetch, args=(request, fetch), daemon=True).start()
            now = time.monotonic()
            self._next_poll = now + min(SHORTEST_POLL + (now - self._last_push) / 20, LONGEST_POLL)
        replies = []
        for name in self._requests.keys() & message_ids:
            if (reply := self._requests[name].reply) and reply.done():
                del self._requests[name]
                replies.append(reply.result())
        if any(reply.has_error() for reply in replies):  # its node may have left
            self._nodes_until = 0
        return replies

    def _fetch(self, request: _Request, fetch: Fetch) -> None:
        assert request.reply
        try:
            reply = fetch(request.abandoned)
            if reply.has_content():
                reply.content = envelope.unseal(reply.content)
                with self._lock:
                    self._received(request.node.public_key, request.content, reply.content)
            request.reply.set_result(reply)
        except Exception as error:
            request.reply.set_exception(error)
