"""The default engine: the ServerApp in this process, and the ClientApp in Ray's workers."""

import dataclasses
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress

from flwr.app import Context, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid

from hero_flwr import flower_internals
from hero_flwr.config import Config, EngineSettings
from hero_flwr.engine.backends import ray_cluster, ray_head, resources
from hero_flwr.engine.backends.early_start import EarlyGrid
from hero_flwr.engine.backends.flower_apps import client_app, server_app
from hero_flwr.engine.backends.ray_grid import RayGrid
from hero_flwr.engine.common.devices import usable_gpus
from hero_flwr.engine.common.job import Job
from hero_flwr.engine.server import rounds
from hero_flwr.engine.server.link import Runtime
from hero_flwr.engine.state_files import state_syncer
from hero_flwr.errors import InputError, RunError
from hero_flwr.user_code import Code


def local_resources(config: Config) -> tuple[int, int]:
    return private_resources(config.engine, config.stream.clients or 1)


def private_resources(settings: EngineSettings, clients: int) -> tuple[int, int]:
    """The CPUs and GPUs that a private Ray declares. Refuses settings that fit no worker."""
    gpus = usable_gpus(settings)
    cpus = resources.local_workers(settings, clients, gpus) * settings.threads
    resources.divide(settings, clients, [{"CPU": cpus, "GPU": gpus}])
    return cpus, gpus


def run(job: Job, runtime: Runtime) -> None:
    settings, clients = job.config.engine, job.config.stream.clients or 1
    client = client_app(job.folder, worker_environment(settings), job.code, durable=bool(settings.address))
    if not settings.address:
        runtime = dataclasses.replace(runtime, sync_state=state_syncer(job))
    with stop_on_signals(runtime.stop) as watch:
        if settings.routing == "direct" and not (settings.address or settings.workers or usable_gpus(settings)):
            cpus, _ = private_resources(settings, clients)
            shares = _announced(resources.divide(settings, clients, [{"CPU": cpus}]), clients, runtime)
            watch()
            with ray_head.starting(cpus) as head:
                return _serve(EarlyGrid(job, client, shares, head, connected=watch), job, runtime)
        with connection(settings, clients):
            watch()
            shares = resources.divide(settings, clients, [node["Resources"] for node in ray_cluster.live_nodes()])
            if settings.address:
                _require_free(shares)
                ray_cluster.require_shared(job.folder, [job.config.dataset.path] if job.config.dataset.path else [])
            _announced(shares, clients, runtime)
            if settings.routing == "flower":
                return _through_flower(job, runtime, client, shares)
            grid = RayGrid(clients, client, shares)
            grid.start_workers()
            _serve(grid, job, runtime)


def _announced(shares: resources.Shares, clients: int, runtime: Runtime) -> resources.Shares:
    gpus = f", {shares.gpus:g} GPUs each" if shares.gpus else ""
    runtime.note(f"Ray runs {clients} clients on {shares.workers} worker{'s' * (shares.workers > 1)}{gpus}.")
    return shares


def require_sendable(code: Code) -> None:
    """Raises InputError, before Ray starts, for an object that could not reach its workers."""
    for held in code.objects.values():
        held.pack()


def _serve(grid: RayGrid, job: Job, runtime: Runtime) -> None:
    server = server_app(lambda grid, _: rounds.serve(grid, job, dataclasses.replace(runtime, overlaps=True)))
    with closing(grid):
        server(grid, Context(0, flower_internals.SERVER_NODE, {}, RecordDict(), {}))


def _through_flower(job: Job, runtime: Runtime, client: ClientApp, shares: resources.Shares) -> None:
    failures: list[BaseException] = []
    finished = threading.Event()

    def main(grid: Grid, _: Context) -> None:
        try:
            rounds.serve(grid, job, runtime)
            finished.set()
        except BaseException as error:  # raised again in the main thread, where Flower would wrap it
            failures.append(error)
            with suppress(Exception):
                ray_cluster.kill_own_actors()

    try:
        flower_internals.simulate(server_app(main), client, job.config.stream.clients or 1, shares.cpus, shares.gpus)
    except Exception as error:
        failures.append(RunError(f"Flower's simulation stopped: {error.__cause__ or error}. The same command resumes."))
    finally:
        runtime.stop.set()  # or the server's thread would keep the process alive
    if not finished.is_set():
        raise (failures[0] if failures else RunError("Flower's simulation ended early. The same command resumes."))


def connection(settings: EngineSettings, clients: int) -> AbstractContextManager[None]:
    address = settings.address
    return ray_cluster.attached(address) if address else ray_cluster.private(*private_resources(settings, clients))


def worker_environment(settings: EngineSettings) -> dict[str, str]:
    """A private Ray's workers inherit its scratch home, but caches of models and data live in the real one."""
    return {"HOME": os.path.expanduser("~")} if settings.address is None else {}


def _require_free(shares: resources.Shares) -> None:
    import ray

    free = ray.available_resources()
    if free.get("CPU", 0) < shares.workers * shares.cpus or free.get("GPU", 0) + 1e-3 < shares.workers * shares.gpus:
        raise InputError(
            "Other jobs hold part of the Ray cluster, and the run would wait for ever for the workers that it "
            "plans on all of it. Wait for those jobs, or use another cluster."
        )


@contextmanager
def stop_on_signals(stop: threading.Event) -> Iterator[Callable[[], None]]:
    """Once the yielded function is called, Ctrl-C and SIGTERM set `stop`. Ray's own handlers are undone after."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.getsignal(number) for number in numbers}

    def watch() -> None:
        for number in numbers:
            signal.signal(number, lambda *_: stop.set())

    try:
        yield watch
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
