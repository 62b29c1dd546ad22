"""One job, from its folder's last checkpoint to its results, in a process that serves one job after another."""

import os
import shutil
import time
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hero_flwr import datasets, files, streams
from hero_flwr.config import Config
from hero_flwr.engine import runner
from hero_flwr.engine.common.failures import explain
from hero_flwr.engine.experiment import Experiment, require_same_data
from hero_flwr.engine.provenance import Provenance
from hero_flwr.engine.server.link import Runtime
from hero_flwr.engine.server.tracker_feed import TrackerWarning
from hero_flwr.errors import HeroWarning
from hero_flwr.training.cuda_graphs import release_memory

PROGRESS_SECONDS = 0.5
ORPHAN_SECONDS = 60
"""How long a killed sweep's worker may hold a job's folder before Ray ends it."""


@dataclass(frozen=True)
class Order:
    config: Config
    given: frozenset[str]
    tuned: Mapping[str, Any]
    folder: Path
    stream: Path
    keep_state: bool
    provenance: Provenance = field(default_factory=Provenance)


def work(order: Order, tick: Callable[[], None] = lambda: None) -> str | None:
    """Returns why the job failed, or None. `tick` is called between rounds."""
    told = float("-inf")

    def progress(done: int, total: int, accuracy: float | None) -> None:
        nonlocal told
        if time.monotonic() - told > PROGRESS_SECONDS:
            told = time.monotonic()
            _progress_file(order.folder).write_text(str(done))
            tick()

    try:
        forget_peak_memory()
        _wait_for_orphan(order.folder)
        engine = order.config.engine.model_copy(update={"name": "inprocess", "address": None})
        config = order.config.model_copy(update={"engine": engine})
        with order.provenance.pinned():
            stream = streams.load(order.stream)
            dataset = datasets.load_recorded(config.dataset, stream.fingerprint)
        require_same_data(stream, dataset)
        experiment = Experiment(config, order.given, dataset, stream, True, order.tuned, order.provenance)
        with warnings.catch_warnings(action="ignore", category=HeroWarning):  # the sweep has issued them
            warnings.simplefilter("always", TrackerWarning)
            runner.run(experiment, order.folder, Runtime(progress=progress))
        _progress_file(order.folder).unlink(missing_ok=True)
        if not order.keep_state:
            shutil.rmtree(order.folder / "state", ignore_errors=True)
    except (Exception, SystemExit) as error:
        return explain(error)
    finally:
        with suppress(RuntimeError):  # a fault of the GPU outlasts its job
            release_memory()
    return None


def rounds_done(folder: Path) -> int | None:
    """What the job's worker last told, on whichever node it is."""
    try:
        return int(_progress_file(folder).read_text())
    except (OSError, ValueError):
        return None


def _progress_file(folder: Path) -> Path:
    return folder / ".rounds"


def forget_peak_memory() -> None:
    """Or a job would report the peak of the largest job that ran in this process before it."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def _wait_for_orphan(folder: Path) -> None:
    deadline = time.monotonic() + ORPHAN_SECONDS
    while files.is_locked(folder / ".lock") and time.monotonic() < deadline:
        time.sleep(0.2)


class Worker:
    """A Ray actor. Unlike a task's process it keeps its GPU, so CUDA is set up once."""

    def __init__(self, environment: Mapping[str, str], directory: str) -> None:
        os.environ.update(environment)
        with suppress(OSError):  # a method's settings may hold relative paths
            os.chdir(directory)

    def ready(self) -> str:
        """Returns, once the process has started, a name that the workers of one GPU share. It is empty on a CPU."""
        import ray

        return " ".join(f"{ray.get_runtime_context().get_node_id()}/{gpu}" for gpu in ray.get_gpu_ids())

    def work(self, order: Order) -> str | None:
        return work(order)
