"""The in-process engine: the same two apps in one thread, for debuggers and tests."""

import dataclasses

from flwr.app import Context, RecordDict

from hero_flwr.engine.backends.flower_apps import client_app, server_app
from hero_flwr.engine.client import node
from hero_flwr.engine.common.job import Job
from hero_flwr.engine.server import rounds
from hero_flwr.engine.server.link import Runtime
from hero_flwr.engine.state_files import state_syncer
from hero_flwr.flower_internals import SERVER_NODE, DirectGrid


def run(job: Job, runtime: Runtime) -> None:
    node.forget_job()
    client = client_app(job.folder, durable=False)
    runtime = dataclasses.replace(runtime, serial=True, sync_state=state_syncer(job))

    grid: DirectGrid = DirectGrid(
        range(job.config.stream.clients or 0), lambda message: client(message, grid.context_of(message))
    )
    server = server_app(lambda grid, _: rounds.serve(grid, job, runtime))
    try:
        server(grid, Context(0, SERVER_NODE, {}, RecordDict(), {}))
    finally:
        node.forget_job()
