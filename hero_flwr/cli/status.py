"""`hero status`"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from hero_flwr.api.status import status as status_of
from hero_flwr.cli.shared import AsJson

MOST_SHOWN = 20


def status(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a sweep or a run.")],
    as_json: AsJson = False,
) -> None:
    """Show which jobs are done, running, failed or still to come, and the time left."""
    from hero_flwr.api.progress import duration

    found = status_of(folder)
    if as_json:
        print(json.dumps(found, indent=2))
        return
    print(f"{found['folder']}: {found['state']}")
    for name, runs in (("Jobs", found["jobs"]), ("Tuning trials", found["trials"])):
        if runs:
            print(f"{name}: {_counts(runs)}")
    if found["state"] == "running":
        left = found["seconds_left"]
        print("Time left:", "not known until a round has ended" if left is None else f"about {duration(left)}")
    runs = [*found["jobs"], *(trial | {"title": f"trial {trial['title']}"} for trial in found["trials"])]
    for state in ("running", "failed", "stopped"):
        lines = [_line(run) for run in runs if run["status"] == state]
        if len(lines) > MOST_SHOWN:
            lines[MOST_SHOWN:] = [f"and {len(lines) - MOST_SHOWN:,} more, which --json lists"]
        if lines:
            print(f"\n{state.capitalize()}:", *lines, sep="\n  ")
    if found["state"] == "stopped" or found["stopped"]:
        print("\nThe command that started it resumes it. With --shard, each shard runs only its own jobs.")


def _counts(runs: list[dict[str, Any]]) -> str:
    from hero_flwr.sweeps.status import DIVERGED, STATES

    counts = {state: sum(run["status"] == state for run in runs) for state in (*STATES, DIVERGED)}
    return ", ".join(
        f"{count:,} {state}" for state, count in counts.items() if count or state not in ("stopped", DIVERGED)
    )


def _line(run: dict[str, Any]) -> str:
    reason = (run["error"] or "").partition("\n")[0]
    return f"{run['title']}: " + (reason or f"{run['rounds_done']:,} of {run['rounds']:,} rounds")
