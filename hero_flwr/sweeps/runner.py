"""A sweep from its planned jobs to its report."""

import warnings
from pathlib import Path

from hero_flwr import files
from hero_flwr.engine.backends.simulation import require_sendable
from hero_flwr.engine.common.cautions import cautions
from hero_flwr.engine.common.devices import require_device
from hero_flwr.engine.server.tensorboard_log import Board
from hero_flwr.errors import HeroWarning
from hero_flwr.sweeps import preparation, tuning
from hero_flwr.sweeps.grid import Grid
from hero_flwr.sweeps.jobs import SweepJob
from hero_flwr.sweeps.manifest import Manifest, fingerprints, is_done, locked
from hero_flwr.sweeps.schedule import Schedule, Watcher
from hero_flwr.sweeps.worker import work


def run(grid: Grid, root: Path, watcher: Watcher, fresh: bool = False) -> Path | None:
    """Run what is left of the jobs, whose status is set as they end. Returns the report's page, if any has results."""
    if grid.engine.name != "ray" or grid.engine.address is None:
        require_device(grid.engine)
    data = preparation.Data(watcher.note, () if fresh else fingerprints(root))
    preparation.read_code([*grid.jobs, *grid.trials])
    for job in grid.jobs if grid.engine.name == "ray" else ():
        require_sendable(job.provenance.code)
    for job in [*grid.jobs, *grid.trials]:
        data.complete(job)
    with locked(root):
        left, manifest = _take_up(grid, root, fresh)
        trials = [trial for job in left if not job.tuned for trial in job.trials]  # finished ones as well
        streams = preparation.write_streams([*left, *dict.fromkeys(trials)], data, root)
        tuning.require_unseen_test_data(left, root)
        sizes = preparation.dry_run_all(left, data, root)
        if grid.keep_state:
            preparation.require_room(sizes, root)
        of_jobs = [text for job in grid.jobs for text in cautions(job.config, job.method) + job.provenance.cautions()]
        for text in dict.fromkeys([*preparation.stream_warnings(left, data, root), *of_jobs]):
            warnings.warn(text, HeroWarning, stacklevel=1)
        manifest.set_aside()
        if count := len(manifest.outdated):
            watcher.note(f"{count:,} earlier run{'s are' if count > 1 else ' is'} now in {root / files.SET_ASIDE}.")
        watcher.note(_outlook(grid, left, streams))
        try:
            manifest.save()
            if left:
                _play(Schedule(left, root, manifest, grid.keep_state, watcher), grid)
        finally:
            manifest.save()
        return _report(root, watcher)


def _take_up(grid: Grid, root: Path, fresh: bool) -> tuple[list[SweepJob], Manifest]:
    """What is left to run, trials first. A job's folder, not the list, says whether it is done."""
    manifest = Manifest(root, grid.jobs, fresh)
    for job in filter(manifest.holds, grid.jobs):
        tuning.recall(job, root)
    trials = list(dict.fromkeys(trial for job in grid.jobs if not job.tuned for trial in job.trials))
    for trial in trials:
        manifest.place_anew(trial)
    for job in [*trials, *grid.jobs]:
        if manifest.holds(job) and is_done(root, job.folder):
            job.status = "done"
            if grid.engine.tensorboard and not (root / job.folder / "tensorboard").exists():
                Board(root / job.folder).update()
        manifest.update(job)
    return [job for job in [*trials, *grid.jobs] if job.status == "pending"], manifest


def _outlook(grid: Grid, left: list[SweepJob], streams: int) -> str:
    trials = sum(job.is_trial for job in left)
    done = f"{len(grid.jobs) - len(left) + trials:,} of {len(grid.jobs):,} jobs are done."
    first = f" and {trials:,} tuning trials" if trials else ""
    return f"{done} Running the rest{first} on {streams:,} stream{'s' * (streams > 1)}." if left else done


def _play(schedule: Schedule, grid: Grid) -> None:
    if grid.engine.name == "ray" and schedule.has_more:
        from hero_flwr.sweeps import ray_pool

        ray_pool.run(schedule, grid.engine)
        return
    while job := schedule.take():
        schedule.finish(job, work(schedule.order(job), schedule.tick))


def _report(root: Path, watcher: Watcher) -> Path | None:
    from hero_flwr.reports import write_report

    if not any(root.glob("jobs/*/results.csv")):
        return None
    watcher.note("Writing the report.")
    write_report([root], root / "report")
    return root / "report" / "report.html"
