"""The arguments of a function of `hero_flwr.flower`, in a form that reaches Flower's workers."""

import shlex
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hero_flwr import user_code
from hero_flwr.api.arguments import Folder, path, settings
from hero_flwr.api.objects import Objects
from hero_flwr.config.reading import Keys, Source, gather, parse_overrides
from hero_flwr.engine.common.folder import default_folder
from hero_flwr.engine.experiment import Experiment, prepare, resolve_method

MOST_PREPARED = 4
_prepared: dict[tuple[str, str], Experiment] = {}
"""A worker gets the setup anew with each message, and must not read the data each time."""


@dataclass(frozen=True)
class Setup:
    keys: Keys
    stream: Path | None
    objects: list[user_code.Code]
    out: Path | None
    fresh: bool
    base: Path
    """The working directory in which it was made. A default run folder lies below it."""
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def of(cls, config: Source, overrides: Mapping[str, Any], out: Folder | None, fresh: bool) -> "Setup":
        """It checks the settings, and leaves the data unread: `flwr run` imports the apps in every worker."""
        objects = Objects(config, overrides)
        with objects.pinned():
            keys, stream = settings(objects.config, objects.overrides)
            resolve_method(keys)
        folders = (None if folder is None else path(folder).absolute() for folder in (stream, out))
        return cls(keys, next(folders), list(objects.codes.values()), next(folders), fresh, Path.cwd())

    def under(self, run_config: Mapping[str, Any]) -> "Setup":
        """With the `overrides`, `out` and `fresh` of a Flower run's config, where it has them."""
        keys = gather(self.keys, parse_overrides(shlex.split(str(run_config.get("overrides", "")))))
        out = self.base / str(run_config["out"]) if run_config.get("out") else self.out
        return replace(self, keys=keys, out=out, fresh=self.fresh or run_config.get("fresh") is True)

    @contextmanager
    def pinned(self) -> Iterator[None]:
        with ExitStack() as stack:
            for code in self.objects:
                stack.enter_context(user_code.pinned(code))
            yield

    @property
    def experiment(self) -> Experiment:
        resumes = None if self.fresh else self.out
        key = (self.token, repr([self.keys, resumes]))
        if key not in _prepared:
            with self.pinned():
                _prepared[key] = prepare(self.keys, self.stream, resumes)
            while len(_prepared) > MOST_PREPARED:
                del _prepared[next(iter(_prepared))]
        return _prepared[key]

    @property
    def folder(self) -> Path:
        return self.out or self.base / default_folder(self.experiment)
