"""`hero sweep`"""

from pathlib import Path
from typing import Annotated

import typer

from hero_flwr import api
from hero_flwr.cli.shared import Arguments, interrupted, split
from hero_flwr.errors import RunError

MOST_SHOWN = 10


def sweep(
    arguments: Arguments = None,
    out: Annotated[Path | None, typer.Option(help="The sweep's folder.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the settings and list the jobs.")] = False,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Set aside and repeat the jobs whose code, settings or data have changed.")
    ] = False,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Run part I of N, from 0. The parts share one --out.")
    ] = None,
) -> None:
    """Run every combination of a config's `sweep` lists, and report on them. The same command again resumes."""
    from hero_flwr.sweeps.jobs import title

    config, keys = split(arguments)
    with interrupted("Interrupted. Finished jobs and rounds are saved, and the same command resumes."):
        result = api.sweep(config, out=out, dry_run=dry_run, progress=True, fresh=fresh, shard=shard, **keys)
    count = f"{len(result.jobs)} job{'s' * (len(result.jobs) != 1)}"
    if dry_run:
        for job in result.jobs:
            tuned = f"(tunes {', '.join(job['tuning']['ranges'])})" if "tuning" in job else ""
            mark = "(approximation)" * (job["fidelity"] == "approximation")
            print(*filter(None, [title(job["varied"], job["setting"]), mark, tuned]))
        print(f"{count} and {len(result.trials)} tuning trials" if result.trials else count)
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
