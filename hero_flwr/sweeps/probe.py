"""A job cut down to a few rounds in each stage, run to see what the whole would take."""

import shutil
import time
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hero_flwr import files, streams, trees
from hero_flwr.config import Config
from hero_flwr.datasets import Dataset
from hero_flwr.engine import runner
from hero_flwr.engine.common.job import Job
from hero_flwr.engine.common.usage import peak_memory_mb
from hero_flwr.engine.experiment import Experiment
from hero_flwr.engine.server.journal import checkpoint_file
from hero_flwr.engine.server.link import Interrupted, Runtime
from hero_flwr.engine.state_files import prune_states
from hero_flwr.errors import HeroWarning, InputError, RunError
from hero_flwr.streams import Stream
from hero_flwr.sweeps.jobs import SweepJob
from hero_flwr.sweeps.worker import forget_peak_memory
from hero_flwr.training.cuda_graphs import release_memory

clock = time.perf_counter
ENOUGH_SECONDS = 30
LEAST_STAGES = 3
"""Once both are reached, the later stages are extrapolated. The first has nothing to replay or distil, so a trend
needs two more."""


@dataclass
class Probe:
    """Of the shortened job."""

    rounds: int
    """In each stage."""
    every: int
    work: np.ndarray
    """The `work_of` its stream."""
    seconds: list[float] = field(default_factory=list)
    """Of each round that was played."""
    around: float = 0.0
    """The seconds before round 1 and after the last."""
    memory_mb: list[float] = field(default_factory=list)
    """The peak, by the end of each stage that was played."""
    state_bytes: list[int] = field(default_factory=list)
    log_bytes: list[int] = field(default_factory=list)
    """Of each round that was played."""
    other_bytes: int = 0

    @property
    def stages(self) -> int:
        return len(self.memory_mb)


def work_of(stream: Stream) -> np.ndarray:
    """For each stage and round, its participants' samples. A message also has a cost of its own."""
    plan, sizes = stream.plan, stream.shards["train"].sizes
    held = np.take_along_axis(sizes, np.array(plan.orders), axis=1) + max(1.0, sizes.mean() / 4)
    return np.array(
        [[held[list(part), stage].sum() for part in plan.participation[stage]] for stage in range(plan.stages)]
    )


def probe(job: SweepJob, dataset: Dataset, scratch: Path, only_warm_up: bool = False) -> Probe:
    """A stage gets a first round, a plain one and a last one, and one with an evaluation if the job has such rounds.

    A method that refuses so few rounds gets more.
    """
    rounds = (3 if job.config.stream.stages > 1 else 5) + (job.config.eval.every > 1)
    folder = scratch / files.SET_ASIDE  # so that no report of a folder above can take it for a result
    while True:
        try:
            with job.provenance.pinned(), warnings.catch_warnings(action="ignore", category=HeroWarning):
                return _run(job, _shortened(job.config, rounds), dataset, folder, only_warm_up)
        except InputError:
            if rounds >= job.config.stream.rounds:
                raise
            rounds *= 2
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            release_memory()


def _shortened(config: Config, rounds: int) -> Config:
    quiet: dict[str, object] = {
        "name": "inprocess",
        "address": None,
        "tensorboard": False,
        "wandb": False,
        "trackers": [],
    }
    changes: dict[str, dict[str, object]] = {"engine": quiet}
    if rounds < config.stream.rounds:
        changes |= {"stream": {"rounds": rounds}, "eval": {"every": min(config.eval.every, 2)}}
        if "warmup_rounds" in config.method.options:
            changes["method"] = {"warmup_rounds": min(config.method.options["warmup_rounds"], 1)}
    return config.model_copy(
        update={name: getattr(config, name).model_copy(update=keys) for name, keys in changes.items()}
    )


def _run(job: SweepJob, config: Config, dataset: Dataset, folder: Path, only_warm_up: bool) -> Probe:
    stream = streams.generate(dataset, config.dataset, config.stream, config.seed)
    found = Probe(config.stream.rounds, config.eval.every, work_of(stream))
    logged, is_cut, since = 0, False, clock()

    def progress(done: int, total: int, accuracy: float | None) -> None:
        nonlocal since, logged, is_cut
        seconds, size = clock() - since, sum(path.stat().st_size for path in folder.glob("*.csv"))
        if done:
            found.seconds.append(seconds)
            found.log_bytes.append(size - logged)
        else:
            found.around = seconds
        if done and done % found.rounds == 0:
            found.memory_mb.append(peak_memory_mb())
            prune_states(Job.read(folder), trees.peek(checkpoint_file(folder), ["ledger"]))
            found.state_bytes.append(bytes_in(folder / "state"))
            is_cut = done < total and found.stages >= LEAST_STAGES and sum(found.seconds) > ENOUGH_SECONDS
        if is_cut := is_cut or (only_warm_up and done > 0):
            raise Interrupted
        logged, since = size, clock()

    forget_peak_memory()
    try:
        experiment = Experiment(config, job.given, dataset, stream, True, provenance=job.provenance)
        runner.run(experiment, folder, Runtime(progress=progress))
        found.around += clock() - since
        found.memory_mb[-1] = peak_memory_mb()
    except RunError:
        if not is_cut:
            raise
    found.other_bytes = bytes_in(folder) - bytes_in(folder / "state") - sum(found.log_bytes)
    return found


def bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
