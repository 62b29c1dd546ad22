"""results.csv, report.json and report.html, for one run or several."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hero_flwr import files
from hero_flwr.errors import InputError
from hero_flwr.reports import metrics, page
from hero_flwr.reports.runs import Run


def write_run_report(folder: Path) -> None:
    run = Run(folder)
    _write([run], folder, _details(run))


def write_report(roots: Sequence[Path], out: Path) -> list[dict[str, Any]]:
    """Set the finished runs at or below `roots` side by side, a row for each. Returns those rows."""
    if (out / "run.json").exists() or not (out / "report.json").exists():
        files.require_empty(out, "report")
    runs = [Run(folder) for folder in dict.fromkeys(folder for root in roots for folder in _finished_runs(root))]
    try:
        _write(runs, out, {"runs": [{"folder": os.path.relpath(run.folder, out), **_details(run)} for run in runs]})
    except (KeyError, IndexError, TypeError) as error:
        raise InputError(f"A run's files lack the field or rows {error}. Restore them as the run wrote them.") from None
    return [run.summary for run in runs]


def _finished_runs(root: Path) -> list[Path]:
    found = []
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [] if "run.json" in names else sorted(subfolders)
        if {"run.json", "results.csv"} <= set(names):
            found.append(Path(folder).resolve())
    if not found:
        raise InputError(f"{root} holds no finished run. Name the --out of a run, or a folder of such runs.")
    return found


def _details(run: Run) -> dict[str, Any]:
    curve = metrics.weighted_accuracy(run.scores())
    return {
        "summary": run.summary,
        "accuracy_by_round": {str(number): float(value) for number, value in curve.items()},
        "carriers": run.carriers.to_dict("records"),
        "assumptions": run.method["assumptions"],
    }


def _write(runs: Sequence[Run], out: Path, details: dict[str, Any]) -> None:
    """results.csv comes last: it marks a run as finished."""
    html = page.render(runs)
    files.write_json(out / "report.json", details, indent=2)
    files.write_bytes(out / "report.html", html.encode())
    columns = list(dict.fromkeys(key for run in runs for key in run.summary))
    files.write_bytes(
        out / "results.csv", files.csv_bytes([columns, *([run.summary.get(key) for key in columns] for run in runs)])
    )
