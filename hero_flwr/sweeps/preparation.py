"""What needs the data and is settled before any job starts: streams, impossible jobs, and the disk."""

import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hero_flwr import datasets, files, streams
from hero_flwr.config.identity import identity
from hero_flwr.datasets import Dataset
from hero_flwr.engine.dry_run import disk_needed
from hero_flwr.engine.experiment import Experiment, stream_settings
from hero_flwr.engine.provenance import Provenance, capture
from hero_flwr.errors import InputError
from hero_flwr.streams.class_counts import data_warnings
from hero_flwr.sweeps.jobs import SweepJob


class Data:
    """The sweep's datasets, each read once. That also fills the cache which the workers map.

    `recorded` has the fingerprints of the jobs that an earlier call listed.
    """

    def __init__(self, note: Callable[[str], None], recorded: Collection[str] = ()) -> None:
        self._note, self._recorded = note, recorded
        self._read: dict[str, Dataset] = {}

    def of(self, job: SweepJob) -> Dataset:
        origin = job.config.dataset
        key = origin.model_dump_json()
        if key not in self._read:
            name = Path(str(job.varied.get("preset", origin.name))).stem
            with _blamed(job, f" In a sweep, paths.{name}=PATH sets the path of this data alone."):
                self._read[key] = datasets.load_recorded(origin, *self._recorded)
            for text in self._read[key].notes:
                self._note(text)
        return self._read[key]

    def complete(self, job: SweepJob) -> None:
        """Fill in what the job's settings leave to the data."""
        dataset = self.of(job)
        with _blamed(job):
            job.config = job.config.model_copy(update={"stream": stream_settings(job.config, dataset)})
        job.fingerprint = dataset.fingerprint


def read_code(jobs: Sequence[SweepJob]) -> None:
    """Once for the whole sweep, so that an edit while it runs reaches none of its jobs."""
    read: dict[str, Provenance] = {}
    for job in jobs:
        key = job.config.model_dump_json(exclude={"seed", "stream", "train"})
        if key not in read:
            with _blamed(job):
                read[key] = capture(job.config)
        job.provenance = read[key]


def write_streams(jobs: Sequence[SweepJob], data: Data, root: Path) -> int:
    """Generate the streams that the folder lacks. Returns how many the jobs use."""
    first = {job.stream_folder: job for job in jobs}
    for folder, job in first.items():
        if not (root / folder / "config.yaml").exists():
            with _blamed(job):
                made = streams.generate(data.of(job), job.config.dataset, job.config.stream, job.config.seed)
            streams.save(made, root / folder)
    return len(first)


def stream_warnings(jobs: Sequence[SweepJob], data: Data, root: Path) -> Iterator[str]:
    """Of the data and the streams of these jobs, less tuning trials, which no report shows."""
    for folder, job in {job.stream_folder: job for job in jobs if not job.is_trial}.items():
        dataset, stream = data.of(job), streams.load(root / folder)
        if stream.fingerprint == dataset.fingerprint:  # else the job is refused
            yield from data_warnings(dataset, stream)


def dry_run_all(jobs: Sequence[SweepJob], data: Data, root: Path) -> dict[SweepJob, int]:
    """Refuse what cannot work, trying one job of each kind. Returns the disk that each job's state will need."""
    by_kind: dict[str, int] = {}
    sizes = {}
    for job in jobs:
        settings = identity(job.settings) | dict.fromkeys(("seed", "stream.alpha", "stream.rho", "train.lr"))
        kind = files.digest([settings, job.fingerprint])
        if kind not in by_kind:
            experiment = Experiment(job.config, job.given, data.of(job), streams.load(root / job.stream_folder))
            with _blamed(job):
                try:
                    by_kind[kind] = disk_needed(experiment, root / job.folder)
                except InputError:
                    raise
                except Exception:  # a bug in one method: its jobs will fail with it, and the others run
                    by_kind[kind] = 0
        sizes[job] = by_kind[kind]
    return sizes


def require_room(sizes: dict[SweepJob, int], root: Path) -> None:
    """A finished job keeps one of the two versions of its state."""
    needed = sum(size // 2 for job, size in sizes.items() if not job.is_trial and not (root / job.folder).exists())
    free = shutil.disk_usage(root).free
    if needed > free:
        raise InputError(
            f"The jobs' final models need about {needed >> 20:,} MiB, and the disk of {root} has {free >> 20:,} MiB "
            "free. Set keep_state=false to keep only scores and logs, or give --out a folder on another disk."
        )


@contextmanager
def _blamed(job: SweepJob, hint: str = "") -> Iterator[None]:
    """Work for one job: under its code, and with its name in any refusal."""
    try:
        with job.provenance.pinned():
            yield
    except InputError as error:
        raise InputError(f"{error}{hint * ('dataset.path' in str(error))}\nThis is in the job {job.title}.") from None
