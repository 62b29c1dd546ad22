"""A Flower Grid whose nodes are served by a pool of Ray actors, each running the ClientApp.

Flower's own simulation scans every waiting message for every node, ten times a second, in an order of its own.
This hands each message to the next idle worker, in the order in which the server pushed them.
"""

from collections import deque
from collections.abc import Iterable
from typing import Any

import ray
from flwr.app import Context, Error, Message
from flwr.clientapp import ClientApp

from hero_flwr.engine.backends.placement import worker_options
from hero_flwr.engine.backends.resources import Shares
from hero_flwr.flower_internals import DirectGrid, ensure_identity

POLL_SECONDS = 0.2


class ClientAppActor:
    def __init__(self, app: ClientApp) -> None:
        ensure_identity()
        self._app = app

    def run(self, message: Message, context: Context) -> tuple[Message, Context]:
        return self._app(message, context), context


class RayGrid(DirectGrid):
    def __init__(self, clients: int, app: ClientApp, shares: Shares) -> None:
        super().__init__(range(clients))
        actor, places = ray.remote(ClientAppActor), worker_options(shares, min(shares.workers, clients))
        self._workers: list[Any] = [actor.options(**place).remote(app) for place in places]
        self._idle = deque(self._workers)
        self._running: dict[Any, tuple[Any, Message]] = {}
        self._replies: dict[str, Message] = {}

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        ids = super().push_messages(messages)
        self._dispatch()
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        """Waits a moment for the first reply, so that the server need not poll."""
        patience = POLL_SECONDS
        while self._running and (ready := ray.wait(list(self._running), timeout=patience)[0]):
            worker, request = self._running.pop(ready[0])
            self._idle.append(worker)
            self._dispatch()
            try:
                reply, self.contexts[request.metadata.dst_node_id] = ray.get(ready[0])
            except ray.exceptions.RayError as error:  # in the words of Flower's simulation
                reply = Message(Error(0, f"{type(error)}:<'{error}'>"), reply_to=request)
            self._replies[request.metadata.message_id], patience = reply, 0
        return [self._replies.pop(name) for name in message_ids if name in self._replies]

    def close(self) -> None:
        for worker in self._workers:
            ray.kill(worker)

    def _dispatch(self) -> None:
        while self._idle and self._queue:
            worker, message = self._idle.popleft(), self._queue.pop(next(iter(self._queue)))
            self._running[worker.run.remote(message, self.context_of(message))] = (worker, message)
