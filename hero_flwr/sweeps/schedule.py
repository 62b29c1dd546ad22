"""Which job is next, what has become of each, and how long the rest will take."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hero_flwr.errors import HeroError
from hero_flwr.sweeps import tuning
from hero_flwr.sweeps.jobs import SweepJob
from hero_flwr.sweeps.manifest import Manifest, is_done
from hero_flwr.sweeps.shards import Share
from hero_flwr.sweeps.worker import Order, rounds_done

SAVE_SECONDS = 1.0


@dataclass(frozen=True)
class Progress:
    """Of the jobs and trials that were left when the sweep started."""

    jobs: int
    ended: int
    failed: int
    share: float
    """Of their rounds, the part that needs no more work."""
    seconds_left: float | None


@dataclass(frozen=True)
class Watcher:
    note: Callable[[str], None] = lambda text: None
    progress: Callable[[Progress], None] = lambda progress: None


class Schedule:
    """A job that is tuned waits for its trials. Every other job may start at once."""

    def __init__(
        self,
        jobs: list[SweepJob],
        root: Path,
        manifest: Manifest,
        keep_state: bool,
        watcher: Watcher,
        share: Share | None = None,
    ):
        self._share = share
        self.jobs, self.root, self.note = jobs, root, watcher.note
        self._manifest, self._keep_state, self._show = manifest, keep_state, watcher.progress
        self._waiting = [job for job in jobs if job.tuning and not job.tuned]
        self._queue = deque(job for job in jobs if not job.tuning or job.tuned)
        self._running: set[SweepJob] = set()
        self._rounds = {job: rounds_done(root / job.folder) or 0 for job in jobs}
        self._total = sum(job.rounds for job in jobs)
        self._left = self._total - sum(self._rounds.values())
        self._trained = self._ended = self._failed = 0
        self._started: float | None = None
        self._unsaved_since: float | None = None
        self._release()

    @property
    def has_more(self) -> bool:
        """Whether a worker that is idle now may yet get a job."""
        return bool(self._queue or self._waiting)

    def take(self) -> SweepJob | None:
        """None if no job can start now. In a shard, that may be because other shards are running its trials."""
        while job := next((job for job in self._queue if not self._share or self._share.claim(job)), None):
            self._queue.remove(job)
            self._running.add(job)
            if not (self._share and self._ended_elsewhere(job)):
                self._started = self._started or time.monotonic()
                return job
        return None

    def _ended_elsewhere(self, job: SweepJob) -> bool:
        """Only a divergence is sure to happen again, so any other failure is tried here too."""
        error = None if is_done(self.root, job.folder) else self._manifest.trial_error(job) if job.is_trial else ""
        if error is not None and not tuning.has_diverged(error):
            return False
        self._left, self._rounds[job] = self._left - (job.rounds - self._rounds[job]), job.rounds
        self.finish(job, error)
        return True

    def put_back(self, job: SweepJob) -> None:
        """The next free worker resumes it."""
        self._running.remove(job)
        self._queue.appendleft(job)
        if self._share:
            self._share.release(job)

    def order(self, job: SweepJob) -> Order:
        keep_state = self._keep_state and not job.is_trial
        folder, stream = self.root / job.folder, self.root / job.stream_folder
        return Order(job.config, job.given, job.tuned, folder, stream, keep_state, job.provenance)

    def finish(self, job: SweepJob, error: str | None) -> None:
        self._running.remove(job)
        self._end(job, error)
        if error is not None:  # nothing else records it, for `hero status` and for the other shards
            self._manifest.save()
        if self._share:
            self._share.release(job)
        if job.is_trial:
            self._release()
        self.tick()

    def tick(self) -> None:
        for job in self._running:
            self._advance(job, rounds_done(self.root / job.folder) or 0)
        now = time.monotonic()
        if self._unsaved_since is not None and now - self._unsaved_since > SAVE_SECONDS:
            self._manifest.save()
            self._unsaved_since = None
        seconds = (now - self._started) * self._left / self._trained if self._started and self._trained else None
        self._show(Progress(len(self.jobs), self._ended, self._failed, 1 - self._left / self._total, seconds))

    def _advance(self, job: SweepJob, rounds: int) -> None:
        new = max(0, rounds - self._rounds[job])
        self._rounds[job] += new
        self._trained, self._left = self._trained + new, self._left - new

    def _end(self, job: SweepJob, error: str | None) -> None:
        job.status, job.error = ("done" if error is None else "failed"), error
        self._ended += 1
        if error is None:
            self._advance(job, job.rounds)
        else:
            self._failed, self._left = self._failed + 1, self._left - (job.rounds - self._rounds[job])
            self.note(f"{'Trial failed' if job.is_trial else 'Failed'}: {job.title}: {error.partition(chr(10))[0]}")
        self._changed(job)

    def _changed(self, job: SweepJob) -> None:
        self._manifest.update(job)
        self._unsaved_since = self._unsaved_since or time.monotonic()

    def _release(self) -> None:
        for job in [job for job in self._waiting if all(trial.status != "pending" for trial in job.trials)]:
            self._waiting.remove(job)
            try:
                tuning.choose(job, self.root)
            except HeroError as error:
                self._end(job, str(error))
            else:
                self._changed(job)
                self._queue.append(job)
