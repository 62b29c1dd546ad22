"""The ServerApp and the ClientApp, which every backend runs."""

import gc
import importlib
import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path

from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from hero_flwr.engine.common import allocator


def server_app(main: Callable[[Grid, Context], None]) -> ServerApp:
    app = ServerApp()
    app.main()(main)
    return app


def client_app(folder: Path | None = None, environment: Mapping[str, str] | None = None) -> ClientApp:
    """`folder` holds the job; without it, the run config's `out` does. `environment` is for Ray's workers."""

    def handle(message: Message, context: Context) -> Message:
        if environment is not None:
            os.environ.update(environment)
            allocator.keep_freed_memory()
            logging.getLogger("flwr").setLevel(logging.ERROR)  # or each worker warns of its orderly end
        if "site" in context.node_config:
            _import_without_collecting("hero_flwr.engine.client.node")
        from hero_flwr.engine.client.node import reply_to

        job = folder or run_folder(context)
        return Message(reply_to(message.content, job, context.node_config), reply_to=message)

    app = ClientApp()
    for register in (app.train, app.evaluate, app.query):
        register()(handle)
    return app


def _import_without_collecting(module: str) -> None:
    """A deployed site imports torch for every message, and garbage collection is a fifth of that time."""
    gc.disable()
    try:
        importlib.import_module(module)
    finally:
        gc.freeze()
        gc.enable()


def run_folder(context: Context) -> Path:
    return Path(str(context.run_config["out"]) or f"runs/flwr-{context.run_id}").absolute()
