"""A sweep from its planned jobs to its report."""

import time
import warnings
from contextlib import nullcontext
from pathlib import Path

from hero_flwr import files
from hero_flwr.engine.backends.simulation import require_sendable
from hero_flwr.engine.common.cautions import cautions
from hero_flwr.engine.common.devices import require_device
from hero_flwr.engine.runner import finish_tracking
from hero_flwr.errors import HeroWarning
from hero_flwr.sweeps import preparation, tuning
from hero_flwr.sweeps.grid import Grid
from hero_flwr.sweeps.jobs import SweepJob
from hero_flwr.sweeps.manifest import Manifest, fingerprints, is_done, locked, require_own
from hero_flwr.sweeps.schedule import Schedule, Watcher
from hero_flwr.sweeps.shards import Shard, Share
from hero_flwr.sweeps.worker import work

WAIT_SECONDS = 0.5


def run(grid: Grid, root: Path, watcher: Watcher, fresh: bool = False, shard: Shard | None = None) -> Path | None:
    """Run what is left of the jobs, whose status is set as they end. Returns the report's page, if any has results.

    A shard runs its part of them, and writes the report only if no other shard has a job left.
    """
    data = read_inputs(grid, preparation.Data(watcher.note, () if fresh else fingerprints(root)))
    share = Share(root, shard, grid.jobs) if shard else None
    require_own(root)
    with share.joined() if share else locked(root):
        with share.turn() if share and fresh else nullcontext():
            left, manifest = _prepare(grid, root, data, watcher, fresh, share)
        try:
            if left:
                _play(Schedule(left, root, manifest, grid.keep_state, watcher, share), grid)
        finally:
            manifest.save()
        if share is None:
            return _report(root, watcher)
        with share.turn():
            manifest.save()
            if count := manifest.left_to_others():
                watcher.note(f"Other shards have {count:,} job{'s' * (count > 1)} left. The last writes the report.")
                return None
            return _report(root, watcher)


def read_inputs(grid: Grid, data: preparation.Data) -> preparation.Data:
    """Give every job its code and its data."""
    if grid.engine.name != "ray" or grid.engine.address is None:
        require_device(grid.engine)
    preparation.read_code([*grid.jobs, *grid.trials])
    for job in grid.jobs if grid.engine.name == "ray" else ():
        require_sendable(job.provenance.code)
    for job in [*grid.jobs, *grid.trials]:
        data.complete(job)
    for job in grid.jobs:
        tuning.require_measurable(job, data.of(job))
    return data


def _prepare(
    grid: Grid, root: Path, data: preparation.Data, watcher: Watcher, fresh: bool, share: Share | None
) -> tuple[list[SweepJob], Manifest]:
    """Refuse what cannot work, and only then change the folder's runs."""
    jobs = share.shard.part(grid.jobs) if share else grid.jobs
    left, manifest = _take_up(grid, jobs, root, fresh, share)
    trials = [trial for job in left if not job.tuned for trial in job.trials]  # finished ones as well
    streams = preparation.write_streams([*left, *dict.fromkeys(trials)], data, root)
    tuning.require_unseen_test_data(left, root)
    sizes = preparation.dry_run_all(left, data, root)
    if grid.keep_state:
        preparation.require_room(sizes, root)
    of_jobs = [text for job in jobs for text in cautions(job.config, job.method) + job.provenance.cautions()]
    for text in dict.fromkeys([*preparation.stream_warnings(left, data, root), *of_jobs]):
        warnings.warn(text, HeroWarning, stacklevel=1)
    manifest.set_aside()
    if count := len(manifest.outdated):
        watcher.note(f"{count:,} earlier run{'s are' if count > 1 else ' is'} now in {root / files.SET_ASIDE}.")
    watcher.note((f"Shard {share.shard}: " if share else "") + _outlook(jobs, left, streams))
    manifest.save()
    return left, manifest


def _take_up(
    grid: Grid, jobs: list[SweepJob], root: Path, fresh: bool, share: Share | None
) -> tuple[list[SweepJob], Manifest]:
    """What is left to run of `jobs`, trials first. A job's folder, not the list, says whether it is done."""
    manifest = Manifest(root, grid.jobs, fresh, share)
    for job in filter(manifest.holds, grid.jobs):
        tuning.recall(job, root)
    trials = _trials_of(grid.jobs)
    for trial in trials:
        manifest.place_anew(trial)
    for job in [*trials, *grid.jobs]:
        if manifest.holds(job) and is_done(root, job.folder):
            job.status = "done"
        manifest.update(job)
    dealt = set(share.shard.part(grid.trials) if share else trials)
    own = [trial for trial in trials if trial in dealt]
    for job in [*own, *jobs]:
        if job.status == "done" and not (share and share.is_claimed(job.folder)):
            finish_tracking(root / job.folder, grid.engine)
    # A shard also runs the other shards' trials that it needs, if they have not begun them. So none waits for ever.
    return [job for job in dict.fromkeys([*own, *_trials_of(jobs), *jobs]) if job.status == "pending"], manifest


def _trials_of(jobs: list[SweepJob]) -> list[SweepJob]:
    return list(dict.fromkeys(trial for job in jobs if not job.tuned for trial in job.trials))


def _outlook(jobs: list[SweepJob], left: list[SweepJob], streams: int) -> str:
    trials = sum(job.is_trial for job in left)
    done = f"{len(jobs) - len(left) + trials:,} of {len(jobs):,} jobs are done."
    first = f" and {trials:,} tuning trials" if trials else ""
    return f"{done} Running the rest{first} on {streams:,} stream{'s' * (streams > 1)}." if left else done


def _play(schedule: Schedule, grid: Grid) -> None:
    if grid.engine.name == "ray" and schedule.has_more:
        from hero_flwr.sweeps import ray_pool

        ray_pool.run(schedule, grid.engine)
        return
    while schedule.has_more:
        if job := schedule.take():
            schedule.finish(job, work(schedule.order(job), schedule.tick))
        elif schedule.has_more:
            time.sleep(WAIT_SECONDS)
            schedule.tick()


def _report(root: Path, watcher: Watcher) -> Path | None:
    from hero_flwr.reports import write_report

    if not any(root.glob("jobs/*/results.csv")):
        return None
    watcher.note("Writing the report.")
    write_report([root], root / "report")
    return root / "report" / "report.html"
