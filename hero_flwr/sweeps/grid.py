"""From a sweep's config to its jobs, each with checked settings. No data is read."""

import itertools
import math
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from hero_flwr import datasets, files, lookup, user_code
from hero_flwr.config import Config, EngineSettings
from hero_flwr.config.reading import Keys, Source, flatten, gather, layered, method_part, read
from hero_flwr.engine.experiment import require_own_method, resolve_method
from hero_flwr.engine.server.tracker_feed import require_trackers
from hero_flwr.errors import HeroWarning, InputError, suggest
from hero_flwr.methods import method_for, methods
from hero_flwr.sweeps import axes, tuning
from hero_flwr.sweeps.axes import Axes, Paths
from hero_flwr.sweeps.jobs import Candidate, SweepJob, Tuning, title

MAX_JOBS = 10_000
TUNE_ON: Keys = {"seed": 100, "stream.validation": 0.1}


@dataclass(frozen=True)
class Grid:
    jobs: list[SweepJob]
    keep_state: bool

    @property
    def engine(self) -> EngineSettings:
        return self.jobs[0].config.engine

    @property
    def trials(self) -> list[SweepJob]:
        return list(dict.fromkeys(trial for job in self.jobs for trial in job.trials))


def plan(source: Source, overrides: Keys) -> Grid:
    """Seeds vary slowest and methods fastest, so that a sweep which is cut short can already compare methods."""
    top = _last_word(overrides)
    keys = layered(read(source), top)
    keep_state = keys.get("keep_state", True)
    if not isinstance(keep_state, bool):
        raise InputError(f"keep_state={keep_state} cannot be used: it must be true or false.")
    branches = list(_branches(keys, top))
    _require_swept_methods(keys, top, branches, read(source))
    if not any(branch.axes or branch.outer or branch.ranges for branch in branches):
        raise InputError("The config has nothing to sweep. Add an axis, such as sweep.seed=[0,1,2], or use `hero run`.")
    _require_few(sum(math.prod(map(len, branch.axes.values())) for branch in branches))
    placed = [(index, job) for branch in branches for index, job in enumerate(branch.jobs())]
    seeds = {seed: index for index, seed in enumerate(dict.fromkeys(job.config.seed for _, job in placed))}
    placed.sort(key=lambda pair: (seeds[pair[1].config.seed], pair[0]))
    grid = Grid([job for _, job in placed], keep_state)
    _require_distinct(grid.jobs, by_preset="dataset.name" not in top)
    _require_one_engine([*grid.jobs, *grid.trials])
    _require_own_paths(grid.jobs, top.get("dataset.path") or ("dataset.name" not in keys and keys.get("dataset.path")))
    require_trackers(grid.engine)
    return grid


def _last_word(overrides: Keys) -> Keys:
    """Of `sweep.seed=[0,1]` and `seed=0`, the later holds."""
    top: Keys = {}
    for key, value in overrides.items():
        if key.startswith("sweep."):
            top.pop(key.removeprefix("sweep."), None)
        top.pop(f"sweep.{key}", None)
        top[key] = value
    return top


def _branches(keys: Keys, top: Keys) -> Iterator["_Branch"]:
    """The preset and the method come first, since each may bring axes of its own."""
    outer = {key: values for key, values in axes.axes_of(keys).items() if key in ("preset", "method.name")}
    _require_few(math.prod(map(len, outer.values())))
    paths = Paths.of(keys, outer.get("preset", []))
    under = {str(name): read(str(name)) for name in outer.get("preset", [])}
    if wanted := [name for name in under if under[name].get("dataset.name") == top.get("dataset.name", ...)]:
        outer["preset"] = wanted  # naming one of the presets' datasets narrows the sweep to it
    shared = _Shared(top, paths)
    for values in axes.combinations(outer):
        base = layered(under[str(values["preset"])], keys) if "preset" in values else keys
        own = gather(base, top | axes.of_a_run(values))
        inner = {key: listed for key, listed in axes.axes_of(own).items() if key not in outer}
        for key in inner.keys() & {"preset", "method.name"}:
            raise InputError(f"sweep.{key} belongs in the sweep's own config, not in a preset or under per_method.")
        yield _Branch(shared, base, own, values, inner, _ranges(own, inner))


def _require_swept_methods(keys: Keys, top: Keys, branches: list["_Branch"], written: Keys) -> None:
    """A part of `per_method` that no job takes is a mistake, unless an override has narrowed its method away.

    A preset that the sweep extends may have parts for other built-in methods, so those only count in `top`.
    """
    listed = [*axes.listed(written.get("sweep.method.name")), written.get("method.name")]
    listed += [branch.own.get("method.name", Config().method.name) for branch in branches]
    known = {lookup.portable(str(name)).lower(): lookup.portable(str(name)) for name in listed if name}
    for key in keys:
        name = method_part(key)[0] if key.startswith("per_method.") else ""
        if name and not known.keys() & {lookup.portable(name).lower(), f"{user_code.OBJECT}{name.lower()}"}:
            if not lookup.is_reference(name) and name.lower() not in methods() and any(map(lookup.is_reference, known)):
                raise InputError(f"per_method.{name} names no method. {suggest(name, known.values())}")
            if lookup.is_reference(name):
                require_own_method(name, list(known.values()))
            if key in top and (lookup.is_reference(name) or name.lower() in methods()):
                text = f"per_method.{name} applies to no job of this sweep. {suggest(name, known.values())}"
                warnings.warn(text, HeroWarning, stacklevel=1)


def _ranges(keys: Keys, swept: Axes) -> Axes:
    ranges = axes.lists(keys, "tune")
    for key in ranges:
        if not key.startswith(("method.", "train.")) or key.count(".") > 1 or key == "method.name":
            raise InputError(f"tune.{key} is no hyperparameter. Tune a key of `method` or `train`, or sweep this one.")
        if key in swept:
            raise InputError(f"{key} is both swept and tuned. Keep one, and set the other to null.")
    return ranges


@dataclass(frozen=True)
class _Shared:
    top: Keys
    paths: Paths
    trials: dict[str, SweepJob] = field(default_factory=dict)
    """Jobs that differ only in what `tune_on` replaces have the same trials."""
    counter: Iterator[int] = field(default_factory=lambda: itertools.count(1))


@dataclass(frozen=True)
class _Branch:
    """The jobs of one preset and one method. `own` is `base` as that method sees it."""

    shared: _Shared
    base: Keys
    own: Keys
    outer: Keys
    axes: Axes
    ranges: Axes

    def jobs(self) -> Iterator[SweepJob]:
        settings = self._settings()
        for values in axes.combinations(self.axes):
            name = values.pop("setting", None)
            named = {} if name is None else settings.get(str(name))
            if named is not None and all(values.get(key, value) == value for key, value in named.items()):
                job = self._job(self.outer | named | values, None if name is None else str(name))
                job.tuning = self._tuning(job) if self.ranges else None
                _require_few(next(self.shared.counter))
                yield job

    def _settings(self) -> dict[str, Keys]:
        """A named setting picks its own cell out of other axes, and an override keeps the settings that it fits."""
        named = {str(name): axes.named_setting(self.own, name) for name in self.axes.get("setting", [])}
        top = self.shared.top
        kept = {name: keys for name, keys in named.items() if all(top.get(k, v) == v for k, v in keys.items())}
        for name, keys in (kept or named).items():
            for key, value in keys.items():
                if value not in self.axes.get(key, [top.get(key, value)]):
                    fix = f"Drop {key}={top[key]}" if key in top else f"Add that value, or set sweep.{key}=null"
                    raise InputError(f"The setting {name} has {key}={value}, which the sweep leaves out. {fix}.")
        return kept

    def _job(self, varied: Keys, setting: str | None = None, is_trial: bool = False) -> SweepJob:
        keys = axes.of_a_run(gather(self.base, self.shared.top | varied))
        path = self.shared.paths.find(varied.get("preset"), str(keys.get("dataset.name", "")))
        if path and "dataset.path" not in self.shared.top | varied:
            keys["dataset.path"] = path
        try:
            config = _resolved(keys)
        except InputError as error:
            listed = [key for key, value in varied.items() if isinstance(value, list) and f"{key}=[" in str(error)]
            hint = f" To list the values of an axis, write sweep.{listed[0]}=[...]." if listed else ""
            raise InputError(f"{error}{hint}\nThis is in the job {title(varied, setting)}.") from None
        settings = flatten(config.model_dump(mode="json"))
        varied = {key: settings.get(key, value) for key, value in varied.items()}  # 1 and 1.0 are one value
        return SweepJob(config, method_for(config.method.name), frozenset(keys), varied, setting, is_trial)

    def _tuning(self, job: SweepJob) -> Tuning:
        stream = job.config.stream
        # A pooled stream draws its test samples with the seed, so another seed would train and tune on them.
        may_pool = stream.indices or stream.partition not in (None, "dirichlet", "natural")
        pooled = may_pool if stream.pooled is None else stream.pooled
        on = TUNE_ON | ({"seed": None} if pooled else {}) | axes.section(self.own, "tune_on")
        on |= axes.named_setting(self.own, on.pop("setting")) if "setting" in on else {}
        metric = str(on.pop("metric", None) or "accuracy").removeprefix("validation_")
        seeds = [job.config.seed] if on["seed"] in (None, []) else axes.listed(on["seed"])
        _require_few(math.prod(map(len, self.ranges.values())) * len(seeds))
        for key in on:
            if key in self.ranges or key in ("method.name", "dataset.name") or not axes.of_a_run({key: None}):
                raise InputError(f"tune_on.{key} would make the trials say nothing about the job. Take it out.")
        candidates = []
        for choice in axes.combinations(self.ranges):
            trials = [self._trial(job.varied | choice | on | {"seed": seed}) for seed in seeds]
            final = self._job(job.varied | choice)
            candidates.append(Candidate({key: final.varied[key] for key in choice}, final.config, trials))
        ranges = {key: list({str(c.choice[key]): c.choice[key] for c in candidates}.values()) for key in self.ranges}
        tuning.require_known(metric, candidates[0].trials[0].config)
        return Tuning(ranges, on | ({} if metric == "accuracy" else {"metric": metric}), candidates)

    def _trial(self, varied: Keys) -> SweepJob:
        key = repr(sorted(varied.items()))
        if key not in self.shared.trials:
            trial = self.shared.trials[key] = self._job(varied, is_trial=True)
            if not trial.config.stream.validation:
                raise InputError("Tuning needs a validation split. Set tune_on.stream.validation above 0.")
            _require_few(next(self.shared.counter))
        return self.shared.trials[key]


def _resolved(keys: Keys) -> Config:
    config = resolve_method(keys)
    origin = datasets.resolve(config.dataset)

    from hero_flwr.models import assign  # after the other checks, since it imports torch

    model = assign(config.model, config.stream.clients or sys.maxsize).settings
    return config.model_copy(update={"dataset": origin, "model": model})


def _require_few(count: int) -> None:
    if count > MAX_JOBS:
        raise InputError(
            f"A sweep may have {MAX_JOBS:,} jobs and tuning trials, and this one has at least {count:,}. "
            "Shorten its lists, or split it."
        )


def _require_distinct(jobs: list[SweepJob], by_preset: bool) -> None:
    """Presets may differ in nothing but the data that they will be given."""
    seen: dict[str, SweepJob] = {}
    for job in jobs:
        earlier = seen.setdefault(files.digest([job.settings, by_preset and job.varied.get("preset")]), job)
        if earlier is not job:
            raise InputError(f"The jobs {earlier.title} and {job.title} are the same experiment. List each value once.")


def _require_one_engine(jobs: list[SweepJob]) -> None:
    for job in jobs:
        if job.config.engine != jobs[0].config.engine:
            raise InputError(
                f"The jobs {jobs[0].title} and {job.title} differ in engine.*, which holds for the whole sweep. "
                "Set those keys once, outside per_method and settings."
            )


def _require_own_paths(jobs: list[SweepJob], path: Any) -> None:
    """`path` is the one that was given for the whole sweep."""
    names = [*{lookup.portable(job.config.dataset.name): None for job in jobs}]
    if path and len(names) > 1:
        own = " ".join(f"paths.{name}=FOLDER" for name in names)
        raise InputError(f"One dataset.path cannot serve {len(names)} datasets. Give each its own: {own}")
