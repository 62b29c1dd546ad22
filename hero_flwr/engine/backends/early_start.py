"""The server's process as a worker, while Ray's workers start. Every engine gives the same bits."""

import signal
import threading

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from hero_flwr.engine.client import node
from hero_flwr.engine.common import allocator
from hero_flwr.engine.server.link import Interrupted


class StandIn:
    """It answers in the server's thread, since both seed the same global generators."""

    def __init__(self, app: ClientApp) -> None:
        node.forget_job()
        self._app = app

    def answer(self, message: Message, context: Context) -> Message:
        """Ctrl-C and SIGTERM end the message at once, as they do a worker's."""
        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        before = {number: signal.signal(number, signal.default_int_handler) for number in numbers}
        try:
            return self._app(message, context)
        except KeyboardInterrupt:
            raise Interrupted("Interrupted") from None
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def retire(self) -> None:
        node.forget_job()
        allocator.return_freed_memory()
