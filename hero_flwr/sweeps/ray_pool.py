"""Jobs on Ray: workers that are started once, and each take one job after another."""

import os
import threading
from typing import Any

import ray

from hero_flwr.config import EngineSettings
from hero_flwr.engine.backends import ray_cluster, resources, simulation
from hero_flwr.errors import RunError
from hero_flwr.sweeps.jobs import SweepJob
from hero_flwr.sweeps.schedule import Schedule
from hero_flwr.sweeps.worker import Worker

POLL_SECONDS = 0.5
MOST_FAILED_STARTS = 3
LOST = (
    "Its worker was lost: it was killed, ran out of memory, or its node left. "
    "The same command resumes the job; a lower engine.workers needs less memory."
)


def run(schedule: Schedule, settings: EngineSettings) -> None:
    stop, count = threading.Event(), len(schedule.jobs)
    environment = simulation.worker_environment(settings)
    with simulation.stop_on_signals(stop) as watch, simulation.connection(settings, count):
        watch()
        shares = resources.divide(settings, count, [node["Resources"] for node in ray_cluster.live_nodes()])
        if settings.address:
            paths = {job.config.dataset.path for job in schedule.jobs}
            ray_cluster.require_shared(schedule.root, sorted(filter(None, paths)))
        workers = min(shares.workers, settings.workers or count, count)
        gpus = f", {shares.gpus:g} GPUs each" if shares.gpus else ""
        schedule.note(f"Ray runs the jobs on {workers} worker{'s' * (workers > 1)}{gpus}.")
        pool = _Pool(schedule, settings.threads, shares.gpus, environment)
        try:
            for _ in range(workers):
                pool.hire()
            while pool.is_busy:
                pool.step()
                if stop.is_set():
                    raise KeyboardInterrupt
        finally:
            pool.close()


class _Pool:
    """Only a worker that has started gets a job, so a cluster that others hold part of is used as it comes free."""

    def __init__(self, schedule: Schedule, cpus: int, gpus: float, environment: dict[str, str]) -> None:
        self._schedule, self._gpus, self._environment = schedule, gpus, environment
        self._kind = ray.remote(num_cpus=cpus, num_gpus=gpus, scheduling_strategy="SPREAD")(Worker)
        self._calls: dict[Any, tuple[Any, SweepJob | None]] = {}
        self._idle: list[Any] = []
        self._failed_starts = 0

    @property
    def is_busy(self) -> bool:
        return self._schedule.has_more or any(job for _, job in self._calls.values())

    def hire(self) -> None:
        worker = self._kind.remote(self._environment, os.getcwd())
        self._calls[worker.ready.remote()] = (worker, None)

    def step(self) -> None:
        for call in ray.wait(list(self._calls), timeout=POLL_SECONDS)[0]:
            self._collect(call)
        while self._idle and (job := self._schedule.take()):
            worker = self._idle.pop()
            self._calls[worker.work.remote(self._schedule.order(job))] = (worker, job)
        while self._idle and not self._schedule.has_more:
            ray.kill(self._idle.pop())
        self._schedule.tick()

    def close(self) -> None:
        for worker in [*self._idle, *(worker for worker, _ in self._calls.values())]:
            ray.kill(worker)

    def _collect(self, call: Any) -> None:
        worker, job = self._calls.pop(call)
        try:
            error, is_sound = ray.get(call), True
            self._failed_starts = 0
        except ray.exceptions.RayError as cause:
            error, is_sound = str(cause) if isinstance(cause, ray.exceptions.RayTaskError) else LOST, False
            self._failed_starts += job is None
            if self._failed_starts >= MOST_FAILED_STARTS and not any(job for _, job in self._calls.values()):
                raise RunError(f"Ray could not start a worker: {cause}") from None
        if job:
            self._schedule.finish(job, error)
        if is_sound and not (error and self._gpus):  # a failure can leave CUDA unusable in its process
            self._idle.append(worker)
            return
        ray.kill(worker)
        if self._schedule.has_more:
            self.hire()
