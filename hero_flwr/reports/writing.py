"""results.csv, report.json and report.html for one run; for several, also their tables and figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hero_flwr import files
from hero_flwr.errors import InputError
from hero_flwr.reports import page
from hero_flwr.reports.runs import Run


def write_run_report(folder: Path) -> None:
    run = Run(folder)
    run.recalled = run.details
    _write([run], folder, run.details, {"report.html": page.render([run]).encode()})


def write_report(roots: Sequence[Path], out: Path) -> list[dict[str, Any]]:
    """Report on the finished runs at or below `roots`. Returns a row for each."""
    from hero_flwr.reports import collection, entries

    if (out / "run.json").exists() or not (out / "report.json").exists():
        files.require_empty(out, "report")
    found = entries.find(roots)
    try:
        details, made = collection.render(found, out)
    except (KeyError, IndexError, TypeError) as error:
        raise InputError(f"A run's files lack the field or rows {error}. Restore them as the run wrote them.") from None
    collection.remove_stale(out, list(made))
    return _write([entry.run for entry in found if entry.run], out, details, made)


def _write(runs: Sequence[Run], out: Path, details: dict[str, Any], made: Mapping[str, bytes]) -> list[dict[str, Any]]:
    """report.json comes first, as it marks the folder as a report's; results.csv last, as it marks a finished run."""
    files.write_json(out / "report.json", details, indent=2)
    for name, content in made.items():
        files.write_bytes(out / name, content)
    rows = [run.recalled["summary"] for run in runs]
    columns = list(dict.fromkeys(key for row in rows for key in row))
    files.write_bytes(out / "results.csv", files.csv_bytes([columns, *([*map(row.get, columns)] for row in rows)]))
    return rows
