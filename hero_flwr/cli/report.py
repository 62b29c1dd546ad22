"""`hero report`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from hero_flwr import api, files
from hero_flwr.cli.shared import print_results, print_warnings

MOST_ROWS = 40


def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Runs, or folders of runs.")],
    out: Annotated[Path, typer.Option(help="The report's folder.")],
    tables: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Names, order, groups and columns. The report remembers them.")
    ] = None,
) -> None:
    """Make tables, figures and a page of finished runs."""
    rows = api.report(*folders, out=out, tables=tables)
    if len(rows) <= MOST_ROWS:
        runs = [(out / run["folder"]).resolve() for run in files.read(out / "report.json")["runs"]]
        common = os.path.commonpath(runs)
        print_results(rows, out / "report.html", [os.path.relpath(run, common) for run in runs])
    else:
        print(f"{len(rows):,} runs. Report: {(out / 'report.html').absolute()}")
    print_warnings(out)
