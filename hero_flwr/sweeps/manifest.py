"""sweep.json: the jobs of a sweep's folder, over all the times that it was run."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from hero_flwr import files
from hero_flwr.engine.folder import differences
from hero_flwr.errors import InputError
from hero_flwr.sweeps.jobs import SweepJob, essence, place

Entry = dict[str, Any]
_OWN = {"streams", "jobs", "tuning", "report"}


def locked(root: Path) -> AbstractContextManager[None]:
    is_sweep = root.is_dir() and {entry.name for entry in files.visible_entries(root)} <= _OWN
    if not is_sweep and not (root / "sweep.json").exists():
        files.require_empty(root, "sweep")
    return files.lock(root / ".lock", f"Another sweep is using {root}. Wait for it, or give --out another folder.")


def is_done(root: Path, folder: str) -> bool:
    return (root / folder / "results.csv").exists()


class Manifest:
    """Gives each job its folder: the one in which it was begun, or else a new one."""

    def __init__(self, root: Path, jobs: list[SweepJob]) -> None:
        self._root, self._jobs = root, jobs
        self._file = root / "sweep.json"
        try:
            self._others = self._match(files.read(self._file)["jobs"] if self._file.exists() else [])
        except (KeyError, TypeError, AttributeError):
            raise InputError(f"{self._file} is damaged. Delete it, and the sweep will write it again.") from None
        self._entries = {job: job.entry() for job in jobs}

    def update(self, job: SweepJob) -> None:
        if job in self._entries:
            self._entries[job] = job.entry()

    def save(self) -> None:
        files.write_json(self._file, {"jobs": [*self._entries.values(), *self._others]})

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
                job.folder = job.new_folder()
        return [
            entry | {"status": "done", "error": None} if is_done(self._root, folder) else entry
            for folder, entry in begun.items()
        ]

    def _is_begun(self, entry: Entry) -> bool:
        folder = Path(entry["folder"])
        if folder.parent != Path("jobs") or folder.name == "..":
            raise KeyError("folder")
        return (self._root / folder / "config.yaml").exists()

    def _is_same(self, job: SweepJob, earlier: Entry) -> bool:
        """Other settings are refused, unless the earlier job failed: then they are the cure, and start afresh."""
        changes = differences(essence(earlier), essence(job.entry()), job.method)
        if changes and (earlier["status"] != "failed" or is_done(self._root, earlier["folder"])):
            lines = "".join(f"\n  {change}" for change in changes)
            raise InputError(
                f"{self._root} holds the job {job.title} with other settings:{lines}\n"
                "Restore them to go on, sweep over both values, or give --out a new folder."
            )
        return not changes
