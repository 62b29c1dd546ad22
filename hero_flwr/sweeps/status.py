"""What has become of each run in a folder, read from its files while they are being written."""

import csv
import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from hero_flwr import files
from hero_flwr.config import StreamSettings
from hero_flwr.config.reading import flatten
from hero_flwr.errors import InputError
from hero_flwr.sweeps import shards, tuning
from hero_flwr.sweeps.jobs import is_sweep, title

STATES = ("done", "running", "failed", "stopped", "pending")
"""A run is `stopped` if it has begun and no process has it: it was interrupted, killed or preempted."""
DIVERGED = "diverged"
"""The state of a tuning trial that has lost in that way, which is no failure of the sweep."""
MOST_TIMED = 5
"""Of the finished runs of one kind, whose logs are read for their pace."""
_SAME_PACE = ("seed", "stream.alpha", "stream.rho", "stream.validation", "train.lr")


@dataclass
class _Run:
    path: Path
    folder: str
    title: str
    method: str
    kind: str
    """Runs of one kind take about as long for a round."""
    rounds: int
    is_trial: bool = False
    status: str = "pending"
    error: str | None = None
    rounds_done: int = 0
    seconds: float = 0.0
    """That those rounds took."""

    def row(self) -> dict[str, Any]:
        keys = ("folder", "title", "status", "error", "rounds_done", "rounds")
        return {key: getattr(self, key) for key in keys}


def survey(root: Path) -> dict[str, Any]:
    """Of a sweep, a run, or a folder of runs."""
    is_active = False
    if (root / "run.json").is_file():
        runs = [_single(root, ".")]
    elif (root / "sweep.json").is_file() or (is_sweep(root) and _is_started(root)):
        is_active = files.is_locked(root / ".lock") or shards.any_running(root)
        runs = _listed(root)
    elif not (runs := [_single(path.parent, path.parent.name) for path in sorted(root.glob("*/run.json"))]):
        raise InputError(f"{root} holds no sweep and no run. Name the --out of one.")
    jobs = [run for run in runs if not run.is_trial]
    is_active |= any(run.status == "running" for run in runs)
    counts = {state: sum(job.status == state for job in jobs) for state in STATES}
    is_over = bool(jobs) and counts["done"] + counts["failed"] == len(jobs)
    idle = "pending" if all(run.status == "pending" for run in runs) else "stopped"
    return {
        "folder": str(root),
        "state": "running" if is_active else idle if not is_over else "failed" if counts["failed"] else "done",
        "total": len(jobs),
        **counts,
        "seconds_left": 0.0 if is_over else _seconds_left(runs) if is_active else None,
        "jobs": [job.row() for job in jobs],
        "trials": [run.row() for run in runs if run.is_trial],
    }


def _is_started(root: Path) -> bool:
    return any((root / name).exists() for name in (".lock", shards.FOLDER, "slurm"))


def _listed(root: Path) -> list[_Run]:
    path = root / "sweep.json"
    listing = files.read(path) if path.exists() else {"jobs": []}
    runs = []
    try:
        for is_trial, entries in ((False, listing["jobs"]), (True, listing.get("trials", []))):
            for entry in entries:
                folder, settings = entry["folder"], entry["settings"]
                name = title(entry["varied"], entry["setting"]) or entry["method"]
                run = _Run(root / folder, folder, name, entry["method"], _kind(settings), _rounds(settings), is_trial)
                runs.append(_looked_at(run, entry["error"] if entry["status"] == "failed" else None))
                if is_trial and run.status == "failed" and tuning.has_diverged(run.error or ""):
                    run.status = DIVERGED
    except (KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is damaged. Delete it, and the sweep will write it again.") from None
    return runs


def _single(path: Path, folder: str) -> _Run:
    """A run that is only starting has no config.yaml yet."""
    settings = flatten(files.read(path / "config.yaml")) if (path / "config.yaml").exists() else {}
    method = str(settings.get("method.name", ""))
    run = _Run(path, folder, path.resolve().name, method, _kind(settings), _rounds(settings))
    return _looked_at(run, _last_error(path))


def _kind(settings: Mapping[str, Any]) -> str:
    return files.digest({key: str(value) for key, value in settings.items() if key not in _SAME_PACE})


def _rounds(settings: Mapping[str, Any]) -> int:
    given: dict[str, Any] = {
        key: settings[f"stream.{key}"] for key in ("tasks", "slowdown", "rounds") if f"stream.{key}" in settings
    }
    stream = StreamSettings.model_construct(**given)
    return stream.stages * stream.rounds


def _looked_at(run: _Run, error: str | None) -> _Run:
    """The lock is asked first, so that a run which ends meanwhile is not taken for a stopped one."""
    if not run.path.exists():
        run.status, run.error = "failed" if error else "pending", error
        return run
    is_running = not (run.path / "results.csv").exists() and files.is_locked(run.path / ".lock")
    if (run.path / "results.csv").exists():
        run.status, run.rounds_done = "done", run.rounds
        return run
    run.rounds_done, run.seconds = _timed(run.path)
    if is_running:
        run.status = "running"
    elif error:
        run.status, run.error = "failed", error
    elif (run.path / "run.json").exists():
        run.status = "stopped"
    return run


def _last_error(path: Path) -> str | None:
    with suppress(OSError, csv.Error, ValueError, IndexError):
        rows = list(csv.reader(io.StringIO((path / "events.csv").read_text(errors="replace"))))
        _, number, _, event, detail = rows[-1]
        if event == "stopped" and detail != "Interrupted":
            return f"Stopped in round {number}: {detail}"
    return None


def _timed(path: Path) -> tuple[int, float]:
    """The rounds in the run's log, and their seconds."""
    rounds, seconds = 0, 0.0
    with suppress(OSError, ValueError), (path / "timing.csv").open() as file:
        for cells in (line.split(",") for line in file if ",server,wall," in line and line.endswith("\n")):
            rounds, seconds = int(cells[1]), seconds + float(cells[4]) * (cells[1] != "0")
    return rounds, seconds


def _seconds_left(runs: Sequence[_Run]) -> float | None:
    """At the pace of the most similar runs so far, with as many at once as are running now."""
    paces: dict[tuple[str, str], list[float]] = defaultdict(list)
    around = []
    for run in runs:
        if run.status == "done" and len(paces["kind", run.kind]) < MOST_TIMED:
            run.seconds = _timed(run.path)[1]
            with suppress(OSError):  # its start and its report. A pause makes it too large, so the least counts
                first, last = ((run.path / name).stat().st_mtime for name in ("method.yaml", "results.csv"))
                around.append(max(0.0, last - first - run.seconds))
        if run.rounds_done and run.seconds:
            for key in (("kind", run.kind), ("method", run.method), ("any", "")):
                paces[key].append(run.seconds / run.rounds_done)
    if not paces["any", ""]:
        return None
    left = [
        max(0, run.rounds - run.rounds_done)
        * fmean(paces["kind", run.kind] or paces["method", run.method] or paces["any", ""])
        + min(around, default=0.0)
        for run in runs
        if run.status not in ("done", "failed", DIVERGED)
    ]
    at_once = max(1, sum(run.status == "running" for run in runs))
    return round(max([sum(left) / at_once, *left]), 1)
