"""The runs below some folders, and the jobs that a sweep there has not finished, each as flat settings."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hero_flwr import files, lookup
from hero_flwr.config.identity import content_name
from hero_flwr.config.reading import Keys, flatten
from hero_flwr.errors import InputError
from hero_flwr.reports import code_versions, conditions, model_forms
from hero_flwr.reports.runs import Run

PLACE = ("seed", "stream.alpha", "stream.rho")
"""The keys that place a run within a study."""
_GENERIC_READERS = ("pfllib", "table", "folder", "npz")
_MARKS = ("fidelity", "track")


@dataclass(frozen=True, eq=False)
class Entry:
    """`keys` is all that decides a result. `run` is None for a job that has none."""

    folder: Path
    keys: Keys
    data: str
    """The dataset as a reader would name it."""
    card: Mapping[str, Any]
    """method.yaml, of which an unfinished job may know only the name, the fidelity and the track."""
    run: Run | None = None
    summary: Mapping[str, Any] = field(default_factory=dict)
    status: str = "done"
    error: str = ""
    code: Mapping[str, str] | None = None
    """Digests of the user's code by section, or None if none were recorded."""

    @property
    def cell(self) -> tuple[float, float]:
        return self.keys["stream.alpha"], self.keys["stream.rho"]

    @property
    def draw(self) -> tuple[int, str]:
        """Two methods' results pair up if they have the same seed and the same stream."""
        return self.keys["seed"], self.summary["stream_hash"]

    @property
    def is_external(self) -> bool:
        return self.run is not None and self.run.is_external

    def states(self, key: str) -> bool:
        """False for a setting that a run of other training code left open. Such a setting differs from no value."""
        return not self.is_external or self.keys.get(key) is not None

    @property
    def track(self) -> str:
        return str(self.card.get("track") or "")

    @property
    def tuned(self) -> list[str]:
        return [key for key, item in self.card.get("hyperparameters", {}).items() if "tuned" in item]


def find(roots: Sequence[Path]) -> list[Entry]:
    """Finished runs in the order of their folders, then unfinished jobs."""
    folders: list[Path] = []
    sweeps: list[Path] = []
    for root in roots:
        before = len(folders)
        for folder, subfolders, names in os.walk(root):
            skipped = subfolders if "run.json" in names else [files.SET_ASIDE, *["tuning"] * ("sweep.json" in names)]
            subfolders[:] = sorted(set(subfolders) - set(skipped))
            folders += [Path(folder).resolve()] * ({"run.json", "results.csv"} <= set(names))
            sweeps += [Path(folder).resolve()] * ("sweep.json" in names)
        if len(folders) == before:
            raise InputError(f"{root} holds no finished run. Name the --out of a run, or a folder of such runs.")
    finished = {folder: _finished(folder) for folder in dict.fromkeys(folders)}
    jobs = [job for sweep in dict.fromkeys(sweeps) for job in _unfinished(sweep, finished)]
    return _with_origins(model_forms.told_apart(code_versions.told_apart([*finished.values(), *jobs])))


def _with_origins(entries: list[Entry]) -> list[Entry]:
    """Runs that start from different earlier ones get the key `model.from`, and so are not averaged together."""
    origins = [entry.run.record.get("from", {}).get("settings", "")[:8] if entry.run else "" for entry in entries]
    if len(set(origins)) < 2:
        return entries
    return [
        replace(e, keys=e.keys | {"model.from": mark or "scratch"}) for e, mark in zip(entries, origins, strict=True)
    ]


def _finished(folder: Path) -> Entry:
    run = Run(folder)
    try:
        summary = run.recalled["summary"]
        keys = _decisive(flatten(run.config | {"stream": run.stream["stream"]})) | {
            "tier": run.record.get("tier"),
            "metric": summary["metric"],
            "fingerprint": run.stream["fingerprint"],
            "benchmark_version": run.stream["benchmark_version"],
            "method_version": run.method["version"],
        }
        return Entry(
            folder, keys, _data(flatten({"dataset": run.config["dataset"]})), run.method, run, summary, code=run.code
        )
    except (KeyError, IndexError, TypeError) as error:
        raise InputError(
            f"The files in {folder} lack the field or rows {error}. Restore them as the run wrote them."
        ) from None


def _decisive(keys: Keys) -> Keys:
    """Without the settings that leave results as they are, and with values that can be hashed."""
    free = ("engine.", "faults.", "dataset.path")
    if keys.get("stream.indices"):
        keys = keys | {"stream.indices": content_name(keys["stream.indices"])}
    kept = ("engine.threads", "engine.precision")
    return {key: _plain(value) for key, value in keys.items() if key in kept or not key.startswith(free)}


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return "+".join(f"({_plain(item)})" if isinstance(item, list) else str(_plain(item)) for item in value)
    if isinstance(value, dict):
        return json.dumps(value, sort_keys=True, default=str)
    return lookup.portable(value) if isinstance(value, str) else value


def _data(keys: Keys) -> str:
    name, path = keys["dataset.name"], keys.get("dataset.path")
    return Path(path).name if path and name in _GENERIC_READERS else lookup.portable(name)


def _unfinished(sweep: Path, finished: Mapping[Path, Entry]) -> list[Entry]:
    path = sweep / "sweep.json"
    try:
        jobs = [((sweep / job["folder"]).resolve(), job) for job in files.read(path)["jobs"]]
        kinds = {
            files.digest({key: value for key, value in _listed(job).items() if key not in PLACE}): (job, finished[at])
            for at, job in jobs
            if at in finished
        }
        siblings = [(_listed(job), entry) for job, entry in kinds.values()]
        return [_like_sibling(folder, job, siblings) for folder, job in jobs if folder not in finished]
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error!r}). Repeat the `hero sweep` command to write it.") from None


def _listed(job: Mapping[str, Any]) -> Keys:
    """A condition that is off is absent, as in a finished run, even if the sweep varies it."""
    varied = {key: value for key, value in job.get("varied", {}).items() if not key.startswith(conditions.SECTIONS)}
    return {**varied, **job["settings"]}


def _like_sibling(folder: Path, job: Mapping[str, Any], siblings: Sequence[tuple[Keys, Entry]]) -> Entry:
    """A job has no fingerprint, versions or resolved defaults yet, so it borrows those of the nearest finished one."""
    own = _listed(job)

    def changed(other: Keys) -> list[str]:
        return [key for key in own | other if own.get(key) != other.get(key) and key not in PLACE]

    def distance(sibling: tuple[Keys, Entry]) -> tuple[int, bool, int]:
        keys = changed(sibling[0])
        return sum(key.startswith(("dataset.", "stream.", "model.")) for key in keys), "method.name" in keys, len(keys)

    empty = Entry(folder, {"metric": "accuracy"}, "", {})
    listed, near = min(siblings, key=distance, default=({}, empty))
    differing, keys, card = changed(listed), dict(near.keys), near.card
    if "method.name" in differing:
        keys = {key: value for key, value in keys.items() if not key.startswith("method")}
        same = [entry for other, entry in siblings if other["method.name"] == own["method.name"]]
        card = same[0].card if same else {"name": job["method"], **{key: job.get(key) for key in _MARKS}}
        keys["method_version"] = card.get("version")
        differing += [key for key in own if key.startswith("method.")]
    if any(key.startswith("dataset.") for key in differing):
        keys["fingerprint"] = None
    keys |= _decisive({key: own.get(key) for key in differing} | {key: own[key] for key in PLACE})
    status = "failed" if job["status"] == "failed" else "pending" if job["status"] == "pending" else "lost"
    data = _data(own) if keys["fingerprint"] is None else near.data
    keys |= {key: job[key] for key in ("fingerprint", "method_version") if job.get(key) is not None}
    return replace(
        empty, keys=keys, data=data, card=card, status=status, error=str(job.get("error") or ""), code=job.get("code")
    )
