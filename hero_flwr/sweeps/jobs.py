"""A job of a sweep, from its plan to its end."""

import json
import re
import unicodedata
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from hero_flwr import files, lookup
from hero_flwr.config import Config
from hero_flwr.config.identity import identity
from hero_flwr.config.reading import Keys, flatten
from hero_flwr.engine.provenance import Provenance
from hero_flwr.methods import Method

Status = Literal["pending", "done", "failed"]
LONGEST_NAME = 80
_OWN = {"streams", "jobs", "tuning", "report", "slurm", files.SET_ASIDE}


@dataclass(frozen=True)
class Candidate:
    """One combination of the tuned keys' values, the job's settings with it, and a trial for each tuning seed."""

    choice: Keys
    config: Config
    trials: list["SweepJob"]


@dataclass(frozen=True)
class Tuning:
    ranges: dict[str, list[Any]]
    on: Keys
    """What the trials use in place of the job's own settings, and `metric` if it is not the accuracy."""
    candidates: list[Candidate]

    @property
    def metric(self) -> str:
        return str(self.on.get("metric", "accuracy"))


@dataclass(eq=False)
class SweepJob:
    config: Config
    method: Method
    given: frozenset[str]
    varied: Keys
    setting: str | None = None
    is_trial: bool = False
    tuning: Tuning | None = None
    tuned: dict[str, Any] = field(default_factory=dict)
    """Once the choice is made: for each tuned key, its record for method.yaml."""
    fingerprint: str = ""
    """Of the data. It and the folder are known once the data has been read."""
    folder: str = ""
    status: Status = "pending"
    error: str | None = None
    provenance: Provenance = field(default_factory=Provenance)
    """The user's code, as it was when the sweep started."""

    @property
    def settings(self) -> Keys:
        return flatten(self.config.model_dump(mode="json"))

    @property
    def trials(self) -> list["SweepJob"]:
        return [trial for candidate in self.tuning.candidates for trial in candidate.trials] if self.tuning else []

    @property
    def rounds(self) -> int:
        return (self.config.stream.stages or 1) * self.config.stream.rounds

    @property
    def title(self) -> str:
        return title(self.varied, self.setting) or self.method.name

    @cached_property
    def stream_folder(self) -> str:
        """Once the data has been read: the same for every job that would generate the same stream."""
        settings = identity(self.config.model_dump(mode="json", include={"seed", "dataset", "stream"}))
        name = slug(f"{lookup.portable(self.config.dataset.name)}_seed-{self.config.seed}")
        return f"streams/{name}_{files.digest([settings, self.fingerprint])}"

    def new_folder(self, with_code: bool = False) -> str:
        """Readable at its start. The hash at its end tells apart what the readable part cannot."""
        values = {key: as_text(value) for key, value in self.varied.items() if key != "method.name"}
        words = [
            Path(value).stem if key == "preset" else value if key.endswith(".name") else f"{key.split('.')[-1]}-{value}"
            for key, value in values.items()
        ]
        name = slug("_".join([self.method.name, *filter(None, [self.setting]), *words]))
        entry = self.entry()
        tag = files.digest([place(entry), essence(entry), *[entry["code"]] * with_code])[:10]
        return f"{'tuning' if self.is_trial else 'jobs'}/{name}_{tag}"

    def entry(self) -> dict[str, Any]:
        """The job as sweep.json lists it."""
        entry = {
            "folder": self.folder,
            "status": self.status,
            "error": self.error,
            "setting": self.setting,
            "varied": self.varied,
            "settings": self.settings,
            "method": self.method.name,
            "method_version": self.method.version,
            "fidelity": str(self.method.fidelity),
            "track": self.method.track,
            "fingerprint": self.fingerprint,
            "code": dict(self.provenance.digests),
        }
        if self.tuning:
            entry["tuning"] = {"ranges": self.tuning.ranges, "on": self.tuning.on}
        return entry


def is_sweep(root: Path) -> bool:
    """Whether the folder holds nothing but what a sweep writes before its sweep.json."""
    return root.is_dir() and {entry.name for entry in files.visible_entries(root)} <= _OWN


def place(entry: dict[str, Any]) -> str:
    """Where a listed job is in the grid."""
    return files.digest([entry["setting"], entry["varied"]])


def essence(entry: dict[str, Any]) -> Keys:
    """All that decides a listed job's results, under names that an error can show."""
    tuning = entry.get("tuning", {"ranges": {}, "on": {}})
    settings = {key: value for key, value in identity(entry["settings"]).items() if key not in tuning["ranges"]}
    return settings | {
        **flatten({"tune": tuning["ranges"], "tune_on": tuning["on"]}),
        "the method's version": entry["method_version"],
        "the data's fingerprint": entry["fingerprint"],
    }


def title(varied: Keys, setting: str | None = None) -> str:
    keys = {"setting": setting} | varied if setting else varied
    return " ".join(f"{key}={as_text(value)}" for key, value in keys.items())


def as_text(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, list):
        value = [lookup.portable(item) if isinstance(item, str) else item for item in value]
    return lookup.portable(value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def slug(text: str) -> str:
    """A name that every file system and shell takes as it is."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^\w.]+", "-", plain)[:LONGEST_NAME].strip("-._") or "job"
