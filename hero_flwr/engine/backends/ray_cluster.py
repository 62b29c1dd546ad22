"""A connection to Ray: a private one on loopback, or an existing cluster."""

import logging
import os
import shutil
import socket
import sys
import tempfile
import uuid
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from hero_flwr import offline
from hero_flwr.errors import InputError, RunError

_OPTIONS: dict[str, Any] = {"logging_level": logging.ERROR, "configure_logging": True, "log_to_driver": True}


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.__setitem__(name, value)


def _python_path() -> str:
    return os.pathsep.join(os.path.abspath(entry) for entry in sys.path)


def cluster_variables() -> dict[str, str]:
    """What a cluster's workers take from this process: where code and caches lie, and whether they may download."""
    given = {name: value for name, value in os.environ.items() if value}
    folders = ("HERO_CACHE", "HF_HOME", "HF_HUB_CACHE")
    return {
        **{name: os.path.abspath(os.path.expanduser(given[name])) for name in folders if name in given},
        **{name: given[name] for name in ("HERO_OFFLINE", "HF_HUB_OFFLINE") if name in given},
        **offline.SWITCHES,
        "PYTHONPATH": _python_path(),
    }


def require_unconnected() -> None:
    if (ray := sys.modules.get("ray")) and ray.is_initialized():
        raise InputError(
            "This process is already connected to Ray, and Flower would shut that connection down. "
            "Call ray.shutdown() first, or set engine.name=inprocess."
        )


def _fresh_ray() -> Any:
    import ray

    require_unconnected()
    return ray


@contextmanager
def scratch_folder(given: Path | None = None) -> Iterator[Path]:
    short = "/tmp" if len(tempfile.gettempdir()) > 20 else None  # Ray's socket paths must fit in 107 bytes
    folder = given or Path(tempfile.mkdtemp(prefix="hero", dir=short))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def private_variables(scratch: Path) -> dict[str, str]:
    return offline.local_ray_environment(scratch) | {"PYTHONPATH": _python_path()}


@contextmanager
def _changed(owner: object, **attributes: object) -> Iterator[None]:
    before = {name: getattr(owner, name) for name in attributes}
    try:
        for name, value in attributes.items():
            setattr(owner, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(owner, name, value)


def _skip(*_: object, **__: object) -> None:
    """In the place of starting Ray's autoscaler and its API server, which a single machine's workers do not need."""


@contextmanager
def on_loopback(address: str) -> Iterator[None]:
    """Join a `private` Ray that another process holds."""
    ray = _fresh_ray()
    with _changed(ray._private.ray_constants, ENABLE_RAY_CLUSTER=False):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", FutureWarning)
                ray.init(address, **_OPTIONS)
            yield
        finally:
            ray.shutdown()


@contextmanager
def private(cpus: int, gpus: int, folder: Path | None = None) -> Iterator[None]:
    """Start a Ray that binds to loopback, contacts nobody, and leaves no process or file behind, nor `folder`."""
    ray, started = _fresh_ray(), []
    with scratch_folder(folder) as scratch, _changed(ray._private.ray_constants, ENABLE_RAY_CLUSTER=False):
        try:
            with (
                environment(private_variables(scratch)),
                _changed(ray._private.node.Node, start_monitor=_skip, start_api_server=_skip),
                warnings.catch_warnings(),
            ):
                warnings.simplefilter("ignore", FutureWarning)
                ray.init(
                    "local", num_cpus=cpus, num_gpus=gpus, include_dashboard=False, _temp_dir=str(scratch), **_OPTIONS
                )
            node = ray._private.worker._global_node
            started = [psutil.Process(info.process.pid) for group in node.all_processes.values() for info in group]
            started += _descendants(started)
            yield
        finally:
            started += _descendants(started)  # workers that came later
            ray.shutdown()
            for process in psutil.wait_procs(started, timeout=0.5)[1]:
                _kill(process)


def _descendants(processes: list[psutil.Process]) -> list[psutil.Process]:
    found = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found.update(process.children(recursive=True))
    return list(found.difference(processes))


def _kill(process: psutil.Process) -> None:
    try:
        process.kill()
    except psutil.NoSuchProcess:
        return


@contextmanager
def attached(address: str) -> Iterator[None]:
    """Join the cluster at `address`, which stays up afterwards."""
    ray = _fresh_ray()
    advice = "Start it with `ray start --head`, run this on one of its nodes, or unset engine.address."
    try:
        if address != "auto":
            host, _, port = address.rpartition(":")
            if "://" in address or not port.isdecimal() or int(port) > 65_535:
                raise InputError(f"engine.address={address} must be host:port, or auto.")
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()  # Ray retries for minutes
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            ray.init(address, runtime_env={"env_vars": cluster_variables()}, **_OPTIONS)
    except OSError as error:
        raise InputError(f"No Ray cluster answers at {address} ({error}). {advice}") from None
    try:
        yield
    finally:
        ray.shutdown()


def live_nodes() -> list[dict[str, Any]]:
    import ray

    return [node for node in ray.nodes() if node["Alive"]]


def require_shared(folder: Path, others: list[str]) -> None:
    """Clients move between workers, so every node must see the same run folder, and the paths `others`."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    token = folder / f".probe-{uuid.uuid4().hex}"

    def lacking(paths: list[str] = [str(token), *others], writable: str = str(folder)) -> str:  # noqa: B006
        missing = next((path for path in paths[1:] if not os.path.exists(path)), "")
        return missing if os.path.exists(paths[0]) and os.access(writable, os.W_OK) else writable

    probe = ray.remote(num_cpus=0)(lacking)
    token.touch()
    try:
        nodes = [node for node in live_nodes() if node["Resources"].get("CPU")]
        calls = [
            probe.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote()
            for node in nodes
        ]
        for node, path in zip(nodes, ray.get(calls, timeout=120), strict=True):
            if path:
                raise InputError(
                    f"The Ray node {node['NodeManagerAddress']} does not share {path} with this machine. "
                    "Put the run folder and the data on storage that every node mounts at the same path."
                )
    except ray.exceptions.RayError as error:
        raise RunError(f"A Ray node could not run a task: {error}") from None
    finally:
        token.unlink()


def kill_own_actors() -> None:
    """End this job's workers in mid-message. Flower itself would wait for them."""
    import ray

    job = ray.get_runtime_context().get_job_id()
    for actor_id, actor in ray._private.state.state.actor_table(None).items():
        if actor["JobID"] == job and actor["State"] != "DEAD":
            ray._private.worker.global_worker.core_worker.kill_actor(ray.ActorID.from_hex(actor_id), True)
