"""A Flower Grid whose nodes are served by a pool of Ray actors, each running the ClientApp.

Flower's own simulation scans every waiting message for every node, ten times a second, in an order of its own.
Here each worker has a thread that hands it the next message, so it stays busy while the server computes.
"""

import itertools
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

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
        self._app, self._shares, self._closed = app, shares, False
        self._most_workers = min(shares.workers, clients)
        self._workers: list[Any] = []
        self._threads: list[threading.Thread] = []
        self._replies: dict[str, Message] = {}
        self._homes: dict[int, Any] = {}
        """The worker that last served each node, and so may still hold its state and shards."""
        lock = threading.Lock()
        self._queued, self._answered = threading.Condition(lock), threading.Condition(lock)

    def start_workers(self, count: int | None = None) -> None:
        """Start more, until there are `count`, or all that the shares allow."""
        import ray

        actor, places = ray.remote(ClientAppActor), worker_options(self._shares, self._most_workers)
        for place in places[len(self._workers) : count]:
            self._workers.append(actor.options(**place).remote(self._app))
            self._threads.append(threading.Thread(target=self._feed, args=(self._workers[-1],), daemon=True))
            self._threads[-1].start()

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        with self._queued:
            ids = super().push_messages(messages)
            self._queued.notify(len(ids))
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        """Waits a moment for the first reply, so that the server need not poll."""
        wanted = dict.fromkeys(message_ids)
        with self._answered:
            self._answered.wait_for(lambda: not wanted.keys().isdisjoint(self._replies.keys()), POLL_SECONDS)
            return [self._replies.pop(name) for name in wanted if name in self._replies]

    def close(self) -> None:
        with self._queued:
            self._closed = True
            self._queued.notify_all()
        for worker in self._workers:
            import ray

            ray.kill(worker)
        for thread in self._threads:  # a call into Ray after its shutdown would start another
            thread.join()

    def _feed(self, worker: Any) -> None:
        while message := self._take(worker):
            reply = self._ask(worker, message)
            with self._answered:
                self._replies[message.metadata.message_id] = reply
                self._answered.notify()

    def _take(self, worker: Any) -> Message | None:
        with self._queued:
            self._queued.wait_for(lambda: self._queue or self._closed)
            return None if self._closed else self._choose(worker, self._queue.values())

    def _choose(self, worker: object, waiting: Iterable[Message]) -> Message | None:
        """The server pushes the longest first, so a worker looks for its own nodes only among the next few."""
        few = list(itertools.islice(waiting, self._most_workers))
        if not few:
            return None
        alike = [one for one in few if one.metadata.message_type == few[0].metadata.message_type]
        message = next((one for one in alike if self._homes.get(one.metadata.dst_node_id, worker) is worker), few[0])
        self._homes[message.metadata.dst_node_id] = worker
        return self._queue.pop(message.metadata.message_id)

    def _ask(self, worker: Any, message: Message) -> Message:
        import ray

        try:
            call = worker.run.remote(message, self.context_of(message))
            while not self._closed:
                with suppress(ray.exceptions.GetTimeoutError):
                    reply, context = ray.get(call, timeout=POLL_SECONDS)
                    if message.metadata.message_id and message.metadata.message_type != "evaluate":
                        # Only these pass through mods. The others may run beside the node's next message.
                        self.contexts[message.metadata.dst_node_id] = context
                    return reply
            reason = "the run has ended"
        except Exception as error:
            reason = f"{type(error)}:<'{error}'>"  # in the words of Flower's simulation
        return Message(Error(0, reason), reply_to=message)
