"""Running many experiments from one config."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hero_flwr.api.arguments import Folder, dotted, file_errors, path, taking_objects
from hero_flwr.api.data_objects import without_data_objects
from hero_flwr.api.result import Result
from hero_flwr.config.reading import Source
from hero_flwr.errors import InputError


@dataclass(frozen=True, repr=False)
class Sweep:
    """Each of `jobs` and `trials` is a dict as in sweep.json. After a dry run, they have no folder."""

    folder: Path | None
    jobs: list[dict[str, Any]]
    trials: list[dict[str, Any]]
    report: Path | None = None

    @property
    def failed(self) -> list[dict[str, Any]]:
        return [job for job in self.jobs if job["status"] == "failed"]

    @property
    def results(self) -> list[Result]:
        """Of the jobs that are done."""
        return [Result(self.folder / job["folder"]) for job in self.jobs if self.folder and job["status"] == "done"]

    def __repr__(self) -> str:
        done = sum(job["status"] == "done" for job in self.jobs)
        return f"Sweep(jobs={len(self.jobs)}, done={done}, failed={len(self.failed)})"


@file_errors()
@taking_objects
def sweep(
    config: Source = None,
    *,
    out: Folder | None = None,
    dry_run: bool = False,
    progress: bool = False,
    fresh: bool = False,
    shard: str | tuple[int, int] | None = None,
    **overrides: Any,
) -> Sweep:
    """Run every combination of the values that the `sweep` section lists, and write their report to `out/report`.

    Jobs that `out` already holds are skipped or resumed. A failed job raises nothing: look at `.failed`.
    `dry_run` only checks the settings and lists the jobs. `fresh` sets aside and repeats the jobs whose code,
    settings or data have changed, or whose files are damaged.

    `shard="I/N"` runs one of N parts, and returns that part's jobs. The part that ends last writes the report.
    """
    from hero_flwr.sweeps.grid import plan
    from hero_flwr.sweeps.shards import Shard

    if out is None and not dry_run:
        raise InputError("A sweep needs a folder. Give --out DIR.")
    part = None if shard is None else Shard.parse(shard)
    overrides = without_data_objects(config, overrides)
    grid = plan(config, dotted(overrides))
    own = replace(grid, jobs=part.part(grid.jobs)) if part else grid
    if out is None or dry_run:
        return Sweep(None, [job.entry() for job in own.jobs], [trial.entry() for trial in own.trials])

    from hero_flwr.api.progress import sweep_watcher
    from hero_flwr.sweeps import runner

    root = path(out).absolute()
    with sweep_watcher(progress) as watcher:
        report = runner.run(grid, root, watcher, fresh, part)
    return Sweep(root, [job.entry() for job in own.jobs], [t.entry() for t in own.trials if t.folder], report)
