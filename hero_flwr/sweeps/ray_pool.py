"""Jobs on Ray: workers that are started once, and each take one job after another."""

import os
import threading
import time
from dataclasses import dataclass
from typing import Any

import ray

from hero_flwr.config import EngineSettings
from hero_flwr.engine.backends import placement, ray_cluster, resources, simulation
from hero_flwr.engine.common.failures import OUT_OF_GPU_MEMORY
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
        reserve = settings.address is None or settings.gpus_per_client is None  # others may use what a share leaves
        places = placement.worker_options(resources.Shares(workers, settings.threads, shares.gpus), workers, reserve)
        pool = _Pool(schedule, places, environment)
        try:
            pool.start()
            while pool.is_busy:
                pool.step()
                if stop.is_set():
                    raise KeyboardInterrupt
        finally:
            pool.close()


@dataclass(eq=False)
class _Seat:
    """A share of the cluster, and the worker that has it now."""

    options: dict[str, Any]
    worker: Any = None
    gpu: str = ""
    job: SweepJob | None = None
    had_company: bool = False
    """Whether another worker was on its GPU when its job began."""


class _Pool:
    """Only a worker that has started gets a job, so a cluster that others hold part of is used as it comes free.

    A job that runs out of a shared GPU's memory goes back to the queue, and its seat stays empty until it has ended.
    So the jobs on a GPU become fewer until they fit, and only a job that had a GPU to itself fails for memory.
    """

    def __init__(self, schedule: Schedule, places: list[dict[str, Any]], environment: dict[str, str]) -> None:
        self._schedule, self._environment = schedule, environment
        self._kind = ray.remote(scheduling_strategy="SPREAD")(Worker)
        self._seats = [_Seat(options) for options in places]
        self._calls: dict[Any, _Seat] = {}
        self._idle: list[_Seat] = []
        self._emptied: dict[SweepJob, list[_Seat]] = {}
        self._failed_starts = 0

    @property
    def is_busy(self) -> bool:
        return self._schedule.has_more or any(seat.job for seat in self._seats)

    def start(self) -> None:
        for seat in list(self._seats):
            self._fill(seat)

    def step(self) -> None:
        if not self._calls:  # other shards are running the trials that this one waits for
            time.sleep(POLL_SECONDS)
        for call in ray.wait(list(self._calls), timeout=POLL_SECONDS)[0]:
            self._collect(call)
        while self._idle and (job := self._schedule.take()):
            seat = min(self._idle, key=lambda seat: sum(bool(other.job) for other in self._company(seat)))
            self._idle.remove(seat)
            seat.job, seat.had_company = job, bool(self._company(seat))
            self._calls[seat.worker.work.remote(self._schedule.order(job))] = seat
        while self._idle and not self._schedule.has_more:
            self._fill(self._idle.pop())
        self._schedule.tick()

    def close(self) -> None:
        for seat in self._seats:
            self._empty(seat)

    def _company(self, seat: _Seat) -> list[_Seat]:
        return [other for other in self._seats if seat.gpu and other.gpu == seat.gpu and other is not seat]

    def _empty(self, seat: _Seat) -> None:
        if seat.worker is not None:
            ray.kill(seat.worker)
        seat.worker, seat.gpu = None, ""

    def _fill(self, seat: _Seat) -> None:
        """With a new worker, or, if no job is left for one, give the seat up."""
        self._empty(seat)
        if self._schedule.has_more:
            seat.worker = self._kind.options(**seat.options).remote(self._environment, os.getcwd())
            self._calls[seat.worker.ready.remote()] = seat
        else:
            self._seats.remove(seat)
            placement.release(seat.options, [other.options for other in self._seats])

    def _collect(self, call: Any) -> None:
        seat = self._calls.pop(call)
        job, seat.job = seat.job, None
        try:
            answer, is_sound = ray.get(call), True
            self._failed_starts = 0
        except ray.exceptions.RayError as cause:
            answer, is_sound = str(cause) if isinstance(cause, ray.exceptions.RayTaskError) else LOST, False
            self._failed_starts += job is None
            if self._failed_starts >= MOST_FAILED_STARTS and not any(other.job for other in self._seats):
                raise RunError(f"Ray could not start a worker: {cause}") from None
        if job and answer and OUT_OF_GPU_MEMORY in answer and (seat.had_company or self._company(seat)):
            return self._make_room(seat, job)
        if job:
            self._schedule.finish(job, answer)
            for emptied in self._emptied.pop(job, []):
                self._fill(emptied)
        elif is_sound:
            seat.gpu = answer
        if is_sound and not (job and answer and seat.gpu):  # a failure can leave CUDA unusable in its process
            self._idle.append(seat)
        else:
            self._fill(seat)

    def _make_room(self, seat: _Seat, job: SweepJob) -> None:
        self._schedule.put_back(job)
        self._schedule.note(f"Out of GPU memory: {job.title}. It resumes with fewer jobs to a GPU.")
        if self._company(seat):
            self._empty(seat)
            self._emptied.setdefault(job, []).append(seat)
        else:
            self._fill(seat)
