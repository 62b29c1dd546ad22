"""The ServerApp and the ClientApp, which every backend runs."""

import gc
import importlib
import logging
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from hero_flwr.engine.common import allocator
from hero_flwr.user_code import Code, pinned


def server_app(main: Callable[[Grid, Context], None]) -> ServerApp:
    app = ServerApp()
    app.main()(main)
    return app


def client_app(
    folder: Path | None = None,
    environment: Mapping[str, str] | None = None,
    code: Code | None = None,
    durable: bool = True,
) -> ClientApp:
    """`folder` holds the job; without it, the run config's `out` does.

    The next two are for Ray's workers. `code` brings them the objects that the job has from a Python program.
    Unless it is `durable`, the server needs a `Runtime.sync_state`.
    """
    code = code if code and code.objects else Code()

    def handle(message: Message, context: Context) -> Message:
        if environment is not None:
            os.environ.update(environment)
            allocator.keep_freed_memory()
            logging.getLogger("flwr").setLevel(logging.ERROR)  # or each worker warns of its orderly end
        if "site" in context.node_config and "hero_flwr.engine.client.node" not in sys.modules:
            _import_without_collecting("hero_flwr.engine.client.node")
        from hero_flwr.engine.client.node import reply_to

        job = folder or run_folder(context)
        with pinned(code):
            reply = reply_to(message.content, job, context.node_config, (message, context), durable)
        return Message(reply, reply_to=message)

    return handling_all(handle)


def handling_all(handle: Callable[[Message, Context], Message]) -> ClientApp:
    app = ClientApp()
    for register in (app.train, app.evaluate, app.query):
        register()(handle)
    return app


def _import_without_collecting(module: str) -> None:
    """Garbage collection is a fifth of torch's import, which a stock SuperNode repeats for every message."""
    gc.disable()
    try:
        importlib.import_module(module)
    finally:
        gc.freeze()
        gc.enable()


def run_folder(context: Context) -> Path:
    return Path(str(context.run_config["out"]) or f"runs/flwr-{context.run_id}").absolute()
