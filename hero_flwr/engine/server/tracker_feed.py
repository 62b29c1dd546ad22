"""Giving a run's trackers each saved round once, however often the run is resumed."""

import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hero_flwr import files, lookup, trees
from hero_flwr.config import EngineSettings
from hero_flwr.engine.server.journal import checkpoint_file
from hero_flwr.engine.server.points import Points
from hero_flwr.engine.server.tensorboard_log import TensorBoard, require_tensorboard
from hero_flwr.engine.server.tracking import TrackedRun, Tracker
from hero_flwr.engine.server.wandb_log import WeightsAndBiases, require_wandb
from hero_flwr.errors import HeroWarning, InputError

FILE = ".trackers.json"
"""For each tracker, the next round that it is due, and whether it has had the run's end."""
_BUILT_IN: dict[str, type[Tracker]] = {"tensorboard": TensorBoard, "wandb": WeightsAndBiases}
"""Each has the name of its setting, and of its folder in the run."""


class TrackerWarning(HeroWarning):
    """A tracker has failed, and the run goes on without it."""


def tracker_names(settings: EngineSettings) -> list[str]:
    return [*(name for name in _BUILT_IN if getattr(settings, name)), *settings.trackers]


def require_trackers(settings: EngineSettings) -> None:
    require_tensorboard(settings)
    require_wandb(settings)
    if len(set(map(lookup.portable, settings.trackers))) < len(settings.trackers):
        raise InputError("Two of engine.trackers have the same file name and class name. Rename one.")
    for name in settings.trackers:
        _class_of(name)


def _class_of(name: str) -> type[Tracker]:
    found = _BUILT_IN.get(name) or lookup.load(name)
    if not (isinstance(found, type) and issubclass(found, Tracker)):
        raise InputError(f"{name} in engine.trackers is no tracker. Make it a subclass of hero_flwr.Tracker.")
    return found


class Feed:
    """A tracker that cannot start refuses the run. One that fails later is dropped, since the CSV logs lose nothing."""

    def __init__(self, folder: Path, settings: EngineSettings, only_unfinished: bool = False) -> None:
        self._folder, self._points = folder, Points(folder)
        self._marks: dict[str, dict[str, Any]] = {}
        self._trackers: dict[str, Tracker] = {}
        with suppress(InputError, KeyError):  # without the file, every tracker gets the whole run
            self._marks = files.read(folder / FILE)["trackers"]
        for name in tracker_names(settings):
            mark = self._marks.get(lookup.portable(name), {})
            is_removed = name in _BUILT_IN and not (folder / name).exists()
            if not (only_unfinished and mark.get("finished")) or is_removed:
                self._start(name, mark.get("next", 0))

    @property
    def has_trackers(self) -> bool:
        return bool(self._trackers)

    def update(self, done: float = math.inf) -> None:
        """After round `done`. If its evaluation travels with the next round, it waits for that."""
        if done < math.inf and "unscored" in trees.peek(checkpoint_file(self._folder), ["unscored"]):
            done -= 1
        try:
            for number, values in self._points.take(done).items():
                for name, tracker in list(self._trackers.items()):
                    if number >= self._marks[name]["next"]:
                        with self._guarded(name):
                            tracker.log(number, dict(values))
                            self._marks[name]["next"] = number + 1
        finally:
            self._save()

    def finish(self, summary: Mapping[str, Any] | None) -> None:
        for name in list(self._trackers):
            with self._guarded(name):
                self._trackers.pop(name).finish(summary and dict(summary))
                self._marks[name]["finished"] = summary is not None
        if summary is not None:
            self._save()

    def _start(self, name: str, due: int) -> None:
        key = lookup.portable(name)
        try:
            tracker = _class_of(name)()
            wanted = tracker.start(TrackedRun.of(self._folder))
            self._marks[key] = {"next": due if wanted is None else int(wanted), "finished": False}
        except Exception as error:
            self.finish(None)
            fix = "Run `wandb login`, or set WANDB_MODE=offline" if name == "wandb" else "Repair it, or turn it off"
            raise InputError(f"The tracker {key} cannot start: {_told(error)}. {fix}.") from None
        self._trackers[key] = tracker

    @contextmanager
    def _guarded(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if tracker := self._trackers.pop(name, None):
                with suppress(Exception):
                    tracker.finish(None)
            warnings.warn(
                f"The tracker {name} failed in {self._folder}: {_told(error)}. The run goes on without it, and the "
                "same command gives it the rest later.",
                TrackerWarning,
                stacklevel=1,
            )

    def _save(self) -> None:
        files.write_json(self._folder / FILE, {"trackers": self._marks}, durable=False)


def _told(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".rstrip(".")
