"""The server's own process as a worker: while Ray starts, and on a small machine for good.

Every engine gives the same bits, so it does not matter who answers.
"""

import signal
import threading
from collections.abc import Callable, Iterable

from flwr.app import Message
from flwr.clientapp import ClientApp

from hero_flwr.carriers import records
from hero_flwr.engine.backends.flower_apps import client_app
from hero_flwr.engine.backends.ray_grid import RayGrid
from hero_flwr.engine.backends.ray_head import Head
from hero_flwr.engine.backends.resources import Shares
from hero_flwr.engine.client import node
from hero_flwr.engine.common import allocator
from hero_flwr.engine.common.job import Job
from hero_flwr.engine.common.protocol import DESCRIBE, Request
from hero_flwr.engine.server.link import Interrupted
from hero_flwr.flower_internals import FIRST_NODE
from hero_flwr.training.runtime import reproducible

MOST_WORK = 1e11
"""Parameters × samples × epochs of a client. Ray is joined between messages, so a longer one would hold it up."""
FEW_WORKERS = 4
"""Up to here, the server's process stays one of the workers. That saves a copy of torch, which is a large share of
the run's memory. With more workers, their replies keep the server busy."""


class EarlyGrid(RayGrid):
    """The server's thread answers while it waits for replies. Another thread would disturb its generators.

    `connected` is called once this process has joined Ray.
    """

    def __init__(self, job: Job, app: ClientApp, shares: Shares, head: Head, connected: Callable[[], None]) -> None:
        super().__init__(job.config.stream.clients or 1, app, shares)
        node.forget_job()
        self._config, self._head, self._connected = job.config, head, connected
        self._own_app: ClientApp | None = client_app(job.folder, durable=False)
        self._is_needed, self._stays = True, 1 < self._most_workers <= FEW_WORKERS

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        wanted = list(message_ids)
        if len(self._workers) < self._most_workers - self._stays and self._head.is_up():
            with reproducible(0, self._config.engine):  # a strategy's hook may be waiting, with its own draws
                if not self._workers:
                    self._head.connect()
                self.start_workers(self._most_workers - self._stays)
            self._connected()
        if self._own_app and (self._is_needed or self._stays):
            with self._queued:
                message = self._choose(self, (self._queue[name] for name in wanted if name in self._queue))
            if message:
                reply = self._answer(self._own_app, message)
                with self._answered:
                    self._replies[message.metadata.message_id] = reply
        elif self._own_app:
            self._let_go()
        return super().pull_messages(wanted)

    def close(self) -> None:
        super().close()
        self._let_go()

    def _feed(self, worker: object) -> None:
        self._ask(worker, Message(records.pack(Request(exchange=DESCRIBE).plain(), {}), FIRST_NODE, "query"))
        self._is_needed = False
        super()._feed(worker)

    def _answer(self, app: ClientApp, message: Message) -> Message:
        """Ctrl-C and SIGTERM end the message at once, as they do a worker's."""
        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        before = {number: signal.signal(number, signal.default_int_handler) for number in numbers}
        try:
            reply = app(message, self.context_of(message))
        except KeyboardInterrupt:
            raise Interrupted("Interrupted") from None
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
        if "samples" in (said := records.read_header(reply.content)):  # a client's description
            epochs = max(self._config.train.epochs, self._config.train.pretrain_epochs)
            if said["model"]["parameters"] * said["samples"] * epochs > MOST_WORK * (self._config.stream.tasks or 1):
                self._is_needed = self._stays = False
        return reply

    def _let_go(self) -> None:
        self._own_app = None
        node.forget_job()
        allocator.return_freed_memory()
