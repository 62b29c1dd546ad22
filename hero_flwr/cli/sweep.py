"""`hero sweep`"""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from hero_flwr import api
from hero_flwr.cli.shared import Arguments, interrupted, print_table, split
from hero_flwr.errors import RunError

MOST_SHOWN = 10


def sweep(
    arguments: Arguments = None,
    out: Annotated[Path | None, typer.Option(help="The sweep's folder.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the settings and list the jobs.")] = False,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Set aside and repeat the jobs whose code, settings or data have changed.")
    ] = False,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="With --dry-run: time a few rounds, and predict hours, disk and memory.")
    ] = False,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Run part I of N, from 0. The parts share one --out.")
    ] = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="Only write a script for a Slurm job array.")] = False,
    shards: Annotated[int | None, typer.Option(help="The tasks of that array. Default: a job each, up to 16.")] = None,
) -> None:
    """Run every combination of a config's `sweep` lists, and report on them. The same command again resumes."""
    from hero_flwr.sweeps.jobs import title

    config, keys = split(arguments)
    saved = " Finished jobs and rounds are saved, and the same command resumes." * (not dry_run and not slurm)
    with interrupted(f"Interrupted.{saved}"):
        result = api.sweep(
            config,
            out=out,
            dry_run=dry_run,
            progress=True,
            fresh=fresh,
            estimate=estimate,
            shard=shard,
            slurm=slurm,
            shards=shards,
            **keys,
        )
    count = f"{len(result.jobs)} job{'s' * (len(result.jobs) != 1)}"
    if result.script:
        print(f"Script: {result.script}\nSubmit its {count} with: sbatch {shlex.quote(str(result.script))}")
        return
    if dry_run:
        for job in result.jobs:
            tuned = f"(tunes {', '.join(job['tuning']['ranges'])})" if "tuning" in job else ""
            mark = "(approximation)" * (job["fidelity"] == "approximation")
            print(*filter(None, [title(job["varied"], job["setting"]), mark, tuned]))
        print(f"{count} and {len(result.trials)} tuning trials" if result.trials else count)
        if result.estimate:
            _print_estimate(result.estimate)
        return
    print(f"Done: {len(result.jobs) - len(result.failed)} of {count}, in {result.folder}")
    if result.report:
        print(f"Report: {result.report}")
    if result.failed:
        lines = [f"\n  {job['folder']}: {job['error'].splitlines()[0]}" for job in result.failed[:MOST_SHOWN]]
        raise RunError(
            f"{len(result.failed)} of {count} failed:{''.join(lines)}\n"
            "sweep.json has every error in full. The same command tries these jobs again."
        )


def _print_estimate(estimate: dict[str, Any]) -> None:
    from hero_flwr.api.progress import duration

    def size(mb: float) -> str:
        return f"{mb:,.{0 if mb >= 10 else 1}f} MiB" if mb < 1024 else f"{mb / 1024:,.1f} GiB"

    def cells(row: dict[str, Any]) -> list[object]:
        costs = [duration(3600 * row["worker_hours"]), size(row["disk_mb"]), size(row["memory_mb"])]
        return [row["method"], row["jobs"], row["trials"], *costs]

    print()
    columns = ["Method", "Jobs", "Trials", "Worker time", "Disk", "Memory of a worker"]
    print_table(columns, map(cells, estimate["methods"]), numbers_from=1)
    hours, workers = estimate["hours"], f"{estimate['workers']} worker{'s' * (estimate['workers'] > 1)}"
    short = f" ({duration(3600 * hours)})" * (hours < 1)
    print(f"\nTime: about {hours:,.{1 if hours >= 1 else 3}f} hours{short} on {workers}")
    print(f"Disk: about {size(estimate['disk_mb'])}, and up to {size(estimate['peak_disk_mb'])} while it runs")
    print(f"Memory: about {size(estimate['memory_mb'])}")
    for job in estimate["not_timed"]:
        print(f"Left out, with the jobs like it: {job['title']}: {job['error']}")
