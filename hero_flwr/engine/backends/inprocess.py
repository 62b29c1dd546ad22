"""The in-process engine: the same two apps in one thread, for debuggers and tests."""

import dataclasses

from flwr.app import Context, Message, RecordDict

from hero_flwr.engine.backends.flower_apps import client_app, server_app
from hero_flwr.engine.client import node
from hero_flwr.engine.common.job import Job
from hero_flwr.engine.server import rounds
from hero_flwr.engine.server.link import Runtime
from hero_flwr.flower_internals import FIRST_NODE, SERVER_NODE, DirectGrid


def run(job: Job, runtime: Runtime) -> None:
    node.forget_job()
    client = client_app(job.folder)

    def handle(message: Message) -> Message:
        target = message.metadata.dst_node_id
        return client(message, Context(0, target, {"partition-id": target - FIRST_NODE}, RecordDict(), {}))

    server = server_app(lambda grid, _: rounds.serve(grid, job, dataclasses.replace(runtime, serial=True)))
    server(DirectGrid(range(job.config.stream.clients or 0), handle), Context(0, SERVER_NODE, {}, RecordDict(), {}))
