"""Several commands that each run a part of one sweep, and share nothing but its folder."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hero_flwr import files
from hero_flwr.errors import InputError
from hero_flwr.locks import Lock
from hero_flwr.sweeps.jobs import SweepJob

FOLDER = ".shards"
MAX_SHARDS = 10_000


@dataclass(frozen=True)
class Shard:
    index: int
    count: int

    @classmethod
    def parse(cls, given: object) -> "Shard":
        """From `"I/N"` or `(I, N)`."""
        text = "/".join(map(str, given)) if isinstance(given, tuple | list) else str(given)
        found = re.fullmatch(r"\s*([0-9]{1,9})/([0-9]{1,9})\s*", text)
        if not found or not int(found[1]) < int(found[2]) <= MAX_SHARDS:
            raise InputError(
                f"--shard {text} cannot be used. Write I/N, with I from 0 to N-1 and N at most {MAX_SHARDS:,}: "
                "two shards are 0/2 and 1/2."
            )
        return cls(int(found[1]), int(found[2]))

    def part(self, jobs: Sequence[SweepJob]) -> list[SweepJob]:
        """Jobs are dealt method by method, so that no shard gets all those of the slowest. Their order stays."""
        dealt = set(sorted(jobs, key=lambda job: job.method.name)[self.index :: self.count])
        return [job for job in jobs if job in dealt]

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"


def any_running(root: Path) -> bool:
    return any(map(files.is_locked, (root / FOLDER).glob("*-of-*.lock")))


class Share:
    """One shard's dealings with the others. It claims a job before it runs it, since several may need one trial."""

    def __init__(self, root: Path, shard: Shard, jobs: Sequence[SweepJob]) -> None:
        self._root, self.shard, self.jobs = root, shard, set(shard.part(jobs))
        self._claims: dict[SweepJob, Lock] = {}
        self._turn = files.file_lock(root / FOLDER / "turn.lock")
        self._has_turn = False

    @contextmanager
    def joined(self) -> Iterator[None]:
        busy = f"Shard {self.shard} is already running in {self._root}. Give each command its own I in --shard I/N."
        with files.lock(self._root / FOLDER / f"{self.shard.index}-of-{self.shard.count}.lock", busy):
            if files.is_locked(self._root / ".lock"):
                raise InputError(f"Another sweep is using {self._root} without --shard. Wait for it, or stop it.")
            (self._root / FOLDER / "claims").mkdir(exist_ok=True)
            try:
                yield
            finally:
                for job in list(self._claims):
                    self.release(job)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """One shard at a time changes what all of them share: sweep.json, set-aside and the report."""
        if self._has_turn:
            yield
            return
        with self._turn:
            self._has_turn = True
            try:
                yield
            finally:
                self._has_turn = False

    def is_claimed(self, folder: str) -> bool:
        return files.is_locked(self._claim_file(folder))

    def claim(self, job: SweepJob) -> bool:
        if self.is_claimed(job.folder):
            return False
        try:
            self._claims[job] = files.file_lock(self._claim_file(job.folder)).acquire(timeout=0)
        except TimeoutError:
            return False
        return True

    def release(self, job: SweepJob) -> None:
        self._claims.pop(job).release()

    def _claim_file(self, folder: str) -> Path:
        return self._root / FOLDER / "claims" / f"{files.digest(folder)}.lock"
