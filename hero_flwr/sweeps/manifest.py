"""sweep.json: the jobs of a sweep's folder, over all the times that it was run."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from hero_flwr import files
from hero_flwr.engine.common.folder import FRESH, differences, has_begun, set_aside, what_differs
from hero_flwr.engine.experiment import Experiment
from hero_flwr.engine.state_files import require_whole_state
from hero_flwr.errors import HeroError, HeroWarning, InputError
from hero_flwr.sweeps import shards
from hero_flwr.sweeps.jobs import SweepJob, essence, is_sweep, place

Entry = dict[str, Any]


def require_own(root: Path) -> None:
    if not root.exists():  # another shard may make it at any moment
        return
    if not is_sweep(root) and not (root / "sweep.json").exists():
        files.require_empty(root, "sweep")


@contextmanager
def locked(root: Path) -> Iterator[None]:
    require_own(root)
    busy = f"Another sweep is using {root}. Wait for it, or give --out another folder."
    with files.lock(root / ".lock", busy):
        if shards.any_running(root):
            raise InputError(busy)
        yield


def is_done(root: Path, folder: str) -> bool:
    return (root / folder / "results.csv").exists()


def fingerprints(root: Path) -> set[str]:
    """Of the data of the jobs that the folder lists."""
    with suppress(InputError, OSError, KeyError, TypeError):  # `Manifest` refuses a damaged list
        return {entry["fingerprint"] for entry in files.read(root / "sweep.json")["jobs"]}
    return set()


class Manifest:
    """Gives each job its folder: the one in which it was begun, or else a new one."""

    def __init__(
        self, root: Path, jobs: list[SweepJob], fresh: bool = False, share: shards.Share | None = None
    ) -> None:
        self._root, self._jobs, self._fresh, self._share = root, jobs, fresh, share
        self.outdated: dict[str, SweepJob] = {}
        """With `fresh`: the folders that `set_aside` will move, and the job that takes the place of each."""
        self._file = root / "sweep.json"
        try:
            listed, trials = self._stored()
            self._others = self._match(list(listed.values()))
            self._trials = {name: entry for name, entry in trials.items() if self._has_ended(entry)}
        except (KeyError, TypeError, AttributeError):
            raise InputError(f"{self._file} is damaged. Delete it, and the sweep will write it again.") from None
        self._entries = {job: job.entry() for job in jobs}

    def update(self, job: SweepJob) -> None:
        if job in self._entries:
            self._entries[job] = job.entry()
        elif job.is_trial:
            self._trials[job.folder] = job.entry()

    def save(self) -> None:
        with self._share.turn() if self._share else nullcontext():
            if self._share:
                self._merge(self._share)
            trials = {"trials": [self._trials[name] for name in sorted(self._trials)]} if self._trials else {}
            files.write_json(self._file, {"jobs": [*self._entries.values(), *self._others], **trials})

    def left_to_others(self) -> int:
        """How many jobs had not ended at the last `save`."""
        return sum(not self._has_ended(entry) for entry in self._entries.values())

    def trial_error(self, trial: SweepJob) -> str:
        """As the shard that ran it last has listed it."""
        return self._stored()[1].get(trial.folder, {}).get("error") or ""

    def _stored(self) -> tuple[dict[str, Entry], dict[str, Entry]]:
        """The jobs and the trials, by their folders."""
        content = files.read(self._file) if self._file.exists() else {"jobs": []}
        jobs, trials = content["jobs"], content.get("trials", [])
        return {entry["folder"]: entry for entry in jobs}, {entry["folder"]: entry for entry in trials}

    def _has_ended(self, entry: Entry) -> bool:
        return entry["status"] != "pending" or is_done(self._root, entry["folder"])

    def _merge(self, share: shards.Share) -> None:
        """Take over what the other shards have listed, unless it is about a run that has since been removed."""
        jobs, trials = self._stored()

        def newer(own: Entry, stored: Entry | None) -> Entry:
            if stored is None or own["status"] == "done":
                return own
            return stored if stored["status"] != "done" or is_done(self._root, stored["folder"]) else own

        for job in self._entries.keys() - share.jobs:
            self._entries[job] = newer(self._entries[job], jobs.get(job.folder))
        for name, stored in trials.items():
            own = self._trials.setdefault(name, stored)
            if stored["status"] == "done" or (own["status"], stored["status"]) == ("pending", "failed"):
                self._trials[name] = newer(own, stored)

    def place_anew(self, job: SweepJob) -> None:
        """For a trial, or a job that is not listed. If other code has used its folder, it takes a second name."""
        plain, marked = job.new_folder(), job.new_folder(with_code=True)
        job.folder = marked if has_begun(self._root / marked) else plain
        if self.holds(job) and self._is_intact(job, job.folder):
            then = files.read(self._root / job.folder / "run.json").get("code")
            is_unknown = self._is_unknown(job, then)
            if job.provenance.changes(then) or (is_unknown and self._fresh):
                job.folder = marked

    def _is_unknown(self, job: SweepJob, recorded: object) -> bool:
        is_unknown = recorded is None and bool(job.provenance.digests)
        if is_unknown and not self._fresh:
            warnings.warn(
                f"{self._root} has jobs from a release that kept no record of your code, so an edit since then "
                "cannot be noticed. --fresh repeats them.",
                HeroWarning,
                stacklevel=1,
            )
        return is_unknown

    def holds(self, job: SweepJob) -> bool:
        """Whether the job's folder has a run that it may go on from."""
        return job.folder not in self.outdated and has_begun(self._root / job.folder)

    def set_aside(self) -> None:
        for folder, job in self.outdated.items():
            set_aside(self._root / folder, Experiment(job.config, job.given, provenance=job.provenance), self._root)
            (self._root / folder).rmdir()

    def _match(self, listed: list[Entry]) -> list[Entry]:
        """Returns the earlier jobs that this sweep does not name. They stay listed, and in the report."""
        begun = {entry["folder"]: entry for entry in listed if self._is_begun(entry)}
        by_place = {place(entry): entry for entry in begun.values()}
        by_essence = {files.digest(essence(entry)): entry for entry in begun.values()}
        planned = [(job, job.entry()) for job in self._jobs]
        places = {place(entry) for _, entry in planned}
        for job, entry in planned:
            earlier = by_place.get(place(entry))
            if earlier is None:  # an axis may have been added or taken away
                earlier = by_essence.pop(files.digest(essence(entry)), None)
                earlier = None if earlier is None or place(earlier) in places else earlier
            if earlier is not None:
                del begun[earlier["folder"]]
            if earlier is not None and self._is_same(job, earlier):
                job.folder = earlier["folder"]
            else:
                self.place_anew(job)
        return [
            entry | {"status": "done", "error": None} if is_done(self._root, folder) else entry
            for folder, entry in begun.items()
        ]

    def _is_begun(self, entry: Entry) -> bool:
        folder = Path(entry["folder"])
        if folder.parent != Path("jobs") or folder.name == "..":
            raise KeyError("folder")
        return has_begun(self._root / folder)

    def _is_same(self, job: SweepJob, earlier: Entry) -> bool:
        """A change is refused, unless the earlier job failed: then it is the cure, and the job starts anew."""
        folder = self._root / earlier["folder"]
        if not self._is_intact(job, earlier["folder"]):
            return False
        then = files.read(folder / "run.json").get("code")
        changes, edits = differences(essence(earlier), essence(job.entry()), job.method), job.provenance.changes(then)
        is_unknown = self._is_unknown(job, then)
        if self._fresh and (changes or edits or is_unknown):
            self.outdated[earlier["folder"]] = job
            return False
        if (changes or edits) and (earlier["status"] != "failed" or is_done(self._root, earlier["folder"])):
            other = " You can also sweep over both values." * bool(changes)
            raise InputError(
                f"{self._root} holds the job {job.title} with {what_differs(changes, edits, folder)}{other} "
                f"{FRESH} It repeats only the jobs that the change touches."
            )
        return not (changes or edits)

    def _is_intact(self, job: SweepJob, folder: str) -> bool:
        from hero_flwr.reports.runs import Run

        share = self._share  # a folder that is being written cannot be checked, and each shard checks its own jobs
        if share and (not (self._fresh or job.is_trial or job in share.jobs) or share.is_claimed(folder)):
            return True
        try:
            Run(self._root / folder).require_intact()
            if self._fresh and not is_done(self._root, folder):
                require_whole_state(self._root / folder)
        except HeroError:
            if not self._fresh:
                raise
            self.outdated[folder] = job
        return folder not in self.outdated
