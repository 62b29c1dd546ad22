"""The time, disk and memory of a sweep, from one shortened run for each kind of job."""

import heapq
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import psutil

from hero_flwr import files, streams
from hero_flwr.config import EngineSettings
from hero_flwr.config.identity import identity
from hero_flwr.engine.backends import resources
from hero_flwr.engine.backends.limits import usable_cpus
from hero_flwr.engine.common.devices import usable_gpus
from hero_flwr.engine.common.failures import explain
from hero_flwr.errors import InputError, RunError
from hero_flwr.sweeps import preparation, probe, runner, tuning
from hero_flwr.sweeps.grid import Grid
from hero_flwr.sweeps.jobs import SweepJob
from hero_flwr.sweeps.probe import Probe

START_SECONDS = {"inprocess": 6.0, "ray": 15.0}
"""Importing the libraries, starting Ray and its workers, and the sweep's report."""
RAY_MB = 350
"""Ray's own processes."""
MOST_TRIES = 4
"""Of the jobs of one kind, if the first diverge."""
_SAME_COST = re.compile(r"seed|stream\.(alpha|rho|validation|rounds|label_noise)|train\.(lr|momentum|weight_decay)")


@dataclass(frozen=True)
class Cost:
    """Of one job."""

    seconds: float
    memory_mb: float
    state_bytes: float
    other_bytes: float


def estimate(grid: Grid, note: Callable[[str], None], near: Path | None = None) -> dict[str, Any]:
    """The probes are written on the disk of `near`, since a round waits for that disk, and are then removed."""
    parent = next((folder for folder in (near, *near.parents) if folder.is_dir()), None) if near else None
    with tempfile.TemporaryDirectory(prefix=".hero-estimate-", dir=parent) as name:
        scratch, started = Path(name), probe.clock()
        data = runner.read_inputs(grid, preparation.Data(note))
        everything = [*grid.trials, *grid.jobs]
        preparation.write_streams(everything, data, scratch)
        tuning.require_unseen_test_data(grid.jobs, scratch)
        preparation.dry_run_all([replace(job, folder="probe") for job in everything], data, scratch)
        start = probe.clock() - started + START_SECONDS[grid.engine.name]
        own_mb, shared_mb = _memory_mb()
        variants = {job: _variants(job) for job in everything}
        costs, failures = _costs([variant for some in variants.values() for variant in some], data, scratch, note)
        stream_bytes = probe.bytes_in(scratch / "streams")
    known = {
        job: _mean([costs[v] for v in some if v in costs]) for job, some in variants.items() if costs.keys() & some
    }
    if not known:
        raise RunError(f"No job could be timed. The first failed with: {failures[0]['error']}")
    workers, at_once = _workers(grid.engine, len(everything))
    largest = sorted((cost.memory_mb for cost in known.values()), reverse=True)[:workers]
    memory = largest[0] if grid.engine.name != "ray" else own_mb + RAY_MB + sum(size - shared_mb for size in largest)
    kept = {
        job: cost.other_bytes + cost.state_bytes * (grid.keep_state and not job.is_trial) for job, cost in known.items()
    }
    # A running job has two versions of its state.
    spare = sorted((2 * cost.state_bytes + cost.other_bytes - kept[job] for job, cost in known.items()), reverse=True)
    disk = stream_bytes + sum(kept.values())
    return {
        "hours": (start + _last_end([cost.seconds for cost in known.values()], at_once)) / 3600,
        "worker_hours": sum(cost.seconds for cost in known.values()) / 3600,
        "disk_mb": disk / 2**20,
        "peak_disk_mb": (disk + sum(spare[:workers])) / 2**20,
        "memory_mb": memory,
        "workers": workers,
        "methods": _by_method(known, kept),
        "not_timed": failures,
    }


def _memory_mb() -> tuple[float, float]:
    """Of this process, and the part of that in libraries and mapped data, which workers hold only once."""
    info = psutil.Process().memory_info()
    return info.rss / 2**20, getattr(info, "shared", 0) / 2**20


def _variants(job: SweepJob) -> list[SweepJob]:
    """A job that is tuned may get any of its candidates."""
    if job.tuning is None:
        return [job]
    choices = ({"method": c.config.method, "train": c.config.train} for c in job.tuning.candidates)
    return [replace(job, config=job.config.model_copy(update=choice), tuning=None) for choice in choices]


def _kind(job: SweepJob) -> str:
    """A method's fractional settings are mostly the weights of its losses, which cost nothing."""
    keys = {
        key: value
        for key, value in identity(job.settings).items()
        if not _SAME_COST.fullmatch(key) and not (key.startswith("method.") and isinstance(value, float))
    }
    return files.digest([keys, job.fingerprint, dict(job.provenance.digests)])


def _costs(
    jobs: Sequence[SweepJob], data: preparation.Data, scratch: Path, note: Callable[[str], None]
) -> tuple[dict[SweepJob, Cost], list[dict[str, Any]]]:
    kinds: dict[str, list[SweepJob]] = defaultdict(list)
    for job in jobs:
        kinds[_kind(job)].append(job)
    work = {name: probe.work_of(streams.load(scratch / name)) for name in {job.stream_folder for job in jobs}}
    costs: dict[SweepJob, Cost] = {}
    failures, is_warm = [], False
    for number, alike in enumerate(kinds.values(), 1):
        # The most rounds, so that every sort of round is seen; the most even shards, so that a few are typical.
        ranked = sorted(
            alike, key=lambda job: (-job.config.stream.rounds, -job.config.stream.alpha, job.config.train.lr)
        )
        tries = {job.config.model_dump_json(include={"method", "train"}): job for job in reversed(ranked)}
        note(f"Timing {number} of {len(kinds)}: {ranked[0].title}")
        for job in sorted(tries.values(), key=ranked.index)[:MOST_TRIES]:
            try:
                if not is_warm:
                    _warm_up(job, data, scratch)
                found, is_warm = probe.probe(job, data.of(job), scratch), True
            except InputError as error:
                raise InputError(f"{error}\nThis is in the job {job.title}.") from None
            except Exception as error:
                cause = explain(error).partition("\n")[0]
            else:
                costs |= {other: _cost(found, other, work[other.stream_folder]) for other in alike}
                break
        else:
            failures.append({"title": job.title, "error": cause})
    return costs, failures


def _warm_up(job: SweepJob, data: preparation.Data, scratch: Path) -> None:
    """A process's first round and first report import much, which a worker does once and not for each job."""
    from hero_flwr.reports import figures  # noqa: F401

    probe.probe(job, data.of(job), scratch, only_warm_up=True)


def _cost(found: Probe, job: SweepJob, work: np.ndarray) -> Cost:
    stages = len(work)
    seconds = [_stage_total(found, found.seconds, stage, job, work[stage]) for stage in range(found.stages)]
    logs = [_stage_total(found, found.log_bytes, stage, job, None) for stage in range(found.stages)]
    return Cost(
        found.around + sum(_continued(seconds, stages)),
        _continued(found.memory_mb, stages)[-1],
        _continued(found.state_bytes, stages)[-1],
        found.other_bytes + sum(_continued(logs, stages)),
    )


def _stage_total(found: Probe, values: Sequence[float], stage: int, job: SweepJob, work: np.ndarray | None) -> float:
    """A stage's first and last rounds happen once, with all that a method does at a task's start and end.

    The rounds between them are scaled to the job's number, and to its participants' samples if `work` is given.
    """
    rounds, every = job.config.stream.rounds, job.config.eval.every
    own = np.array(values[stage * found.rounds : (stage + 1) * found.rounds], float)
    if found.rounds < 3 or rounds < 3:
        return float(own[-1] + own[0] * (rounds > 1))
    then = found.work[stage] if work is not None else np.ones(found.rounds)
    now = work if work is not None else np.ones(rounds)
    between = np.arange(1, found.rounds - 1)
    is_scored = (stage * found.rounds + between + 1) % found.every == 0 if found.every > 1 else between < 0
    plain, scored = (between[~is_scored], between[is_scored]) if not is_scored.all() else (between, between[:0])
    rate = own[plain].sum() / max(then[plain].sum(), 1e-9)
    evaluation = max(0.0, float(np.mean(own[scored] - rate * then[scored]))) if len(scored) else 0.0
    evaluations = sum((stage * rounds + place) % every == 0 for place in range(2, rounds)) if every > 1 else 0
    ends = max(0.0, own[0] + own[-1] - rate * (then[0] + then[-1]))
    return float(ends + rate * now.sum() + evaluation * evaluations)


def _continued(values: Sequence[float], stages: int) -> list[float]:
    """Memories, teachers and the tasks to score grow with the stages, and nothing shrinks."""
    later = np.array(values[1:], float)
    slope = max(0.0, np.polyfit(range(len(later)), later, 1)[0]) if len(values) < stages else 0.0
    return [*values, *(values[-1] + slope * step for step in range(1, stages - len(values) + 1))]


def _mean(costs: Sequence[Cost]) -> Cost:
    rows = [asdict(cost) for cost in costs]
    return Cost(**{key: (max if key == "memory_mb" else fmean)([row[key] for row in rows]) for key in rows[0]})


def _workers(settings: EngineSettings, jobs: int) -> tuple[int, int]:
    """How many there will be, and how many of them have cores to themselves."""
    if settings.name != "ray":
        return 1, 1
    if settings.address:
        return (min(settings.workers or 1, jobs),) * 2
    workers = resources.local_workers(settings, jobs, usable_gpus(settings))
    return workers, max(1, min(workers, usable_cpus() // settings.threads))


def _last_end(seconds: Sequence[float], workers: int) -> float:
    """Each job goes to the worker that is free first."""
    ends = [0.0] * workers
    for value in seconds:
        heapq.heapreplace(ends, ends[0] + value)
    return max(ends)


def _by_method(costs: dict[SweepJob, Cost], kept: dict[SweepJob, float]) -> list[dict[str, Any]]:
    by_name: dict[str, list[SweepJob]] = defaultdict(list)
    for job in costs:
        by_name[job.method.name].append(job)
    return [
        {
            "method": name,
            "jobs": sum(not job.is_trial for job in jobs),
            "trials": sum(job.is_trial for job in jobs),
            "worker_hours": sum(costs[job].seconds for job in jobs) / 3600,
            "disk_mb": sum(kept[job] for job in jobs) / 2**20,
            "memory_mb": max(costs[job].memory_mb for job in jobs),
        }
        for name, jobs in by_name.items()
    ]
