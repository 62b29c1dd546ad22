"""Running many experiments from one config."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hero_flwr.api.arguments import Folder, dotted, file_errors, path, taking_objects, whole_number
from hero_flwr.api.data_objects import without_data_objects
from hero_flwr.api.result import Result
from hero_flwr.config.reading import Source
from hero_flwr.errors import InputError

if TYPE_CHECKING:
    from hero_flwr.sweeps.grid import Grid


@dataclass(frozen=True, repr=False)
class Sweep:
    """Each of `jobs` and `trials` is a dict as in sweep.json. After a dry run, they have no folder."""

    folder: Path | None
    jobs: list[dict[str, Any]]
    trials: list[dict[str, Any]]
    report: Path | None = None
    estimate: dict[str, Any] | None = None
    """`hours` on this machine's `workers`, `worker_hours`, `disk_mb`, `peak_disk_mb`, `memory_mb`, a row for each
    of the `methods`, and the jobs that were `not_timed` because they failed."""
    script: Path | None = None
    """For `sbatch`."""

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
    estimate: bool = False,
    shard: str | tuple[int, int] | None = None,
    slurm: bool = False,
    shards: int | None = None,
    **overrides: Any,
) -> Sweep:
    """Run every combination of the values that the `sweep` section lists, and write their report to `out/report`.

    Jobs that `out` already holds are skipped or resumed. A failed job raises nothing: look at `.failed`.
    `dry_run` only checks the settings and lists the jobs. `fresh` sets aside and repeats the jobs whose code,
    settings or data have changed, or whose files are damaged.

    `estimate` adds to a dry run: it times a few rounds of each method, and predicts the whole as `.estimate`.
    `shard="I/N"` runs one of N parts, and returns that part's jobs. The part that ends last writes the report.
    `slurm` runs nothing, and writes the `.script` of a job array with `shards` tasks.
    """
    from hero_flwr.sweeps.grid import plan
    from hero_flwr.sweeps.shards import MAX_SHARDS, Shard

    if estimate and not dry_run:
        raise InputError("--estimate belongs to a dry run. Add --dry-run.")
    if slurm and (dry_run or shard is not None):
        raise InputError("--slurm only writes a script, which runs every shard. Drop --dry-run and --shard.")
    if shards is not None and not slurm:
        raise InputError("--shards is the size of the array that --slurm writes. To run one part, give --shard I/N.")
    if out is None and not dry_run:
        raise InputError("A sweep needs a folder. Give --out DIR.")
    part = None if shard is None else Shard.parse(shard)
    count = None if shards is None else whole_number("shards", shards, 1, MAX_SHARDS)
    keys = dotted(without_data_objects(config, overrides))
    grid, root = plan(config, keys), None if out is None else path(out).absolute()
    own = replace(grid, jobs=part.part(grid.jobs)) if part else grid
    if root is None or dry_run or slurm:
        listed = Sweep(None, [job.entry() for job in own.jobs], [trial.entry() for trial in own.trials])
        if root and slurm:
            from hero_flwr.sweeps.slurm import write_script

            return replace(listed, script=write_script(grid, config, keys, root, count, fresh))
        return replace(listed, estimate=_estimate(own, root, progress)) if estimate else listed

    from hero_flwr.api.progress import sweep_watcher
    from hero_flwr.sweeps import runner

    with sweep_watcher(progress) as watcher:
        report = runner.run(grid, root, watcher, fresh, part)
    return Sweep(root, [job.entry() for job in own.jobs], [t.entry() for t in own.trials if t.folder], report)


def _estimate(grid: "Grid", root: Path | None, progress: bool) -> dict[str, Any]:
    from hero_flwr.sweeps.estimate import estimate

    if not grid.jobs:
        raise InputError("This shard has no job, so there is nothing to estimate. Use fewer shards.")
    return estimate(grid, lambda text: print(text, file=sys.stderr) if progress else None, root)
