"""Small runs of one method, each with the user's files imported anew, as in a new process."""

import csv
import itertools
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from hero_flwr import trees, user_code
from hero_flwr.config.reading import Keys
from hero_flwr.contract import suspects
from hero_flwr.engine import provenance, runner
from hero_flwr.engine.backends import inprocess, simulation
from hero_flwr.engine.client.state import ClientState, state_folder
from hero_flwr.engine.common.job import Job
from hero_flwr.engine.experiment import Experiment, prepare
from hero_flwr.engine.server.journal import read_checkpoint
from hero_flwr.engine.server.link import Runtime
from hero_flwr.errors import HeroWarning
from hero_flwr.streams import Stream

Rows = list[dict[str, str]]
_BASE: Keys = {"stream.clients": 4, "stream.tasks": 2, "stream.rounds": 2, "train.epochs": 1}
_ON_DIGITS: Keys = {"model.name": "hero_flwr.contract.model:with_batch_norm"}


@dataclass(frozen=True)
class Outcome:
    experiment: Experiment
    logs: dict[str, Rows]
    states: dict[str, bytes]
    """Each attribute of the strategy and each entry of a client's state, under the words that name it."""
    changed_globals: list[str]

    def difference(self, other: "Outcome", logs: tuple[str, ...] = ("diagnostics", "scores", "traffic")) -> str | None:
        """The first thing in which two runs differ."""
        for log in logs:
            for ours, theirs in itertools.zip_longest(self.logs[log], other.logs[log]):
                if ours != theirs:
                    row = ours or theirs
                    who = "the server" if row["client"] == "server" else f"client {row['client']}"
                    return f"{who} has another {row.get('name', log.removesuffix('s'))} in round {row['round']}"
        names = (name for name in self.states | other.states if self.states.get(name) != other.states.get(name))
        return next((f"{name} ends with another value" for name in names), None)


class _Stop(BaseException):
    """Passes every handler, as a kill does."""


class Trials:
    def __init__(self, given: Keys, folder: Path) -> None:
        self.given, self._folders = given, (folder / str(number) for number in itertools.count())
        self.on_digits = given.get("dataset.name", "digits") == "digits"

    def experiment(self, fixed: Keys, usual: Keys | None = None) -> Experiment:
        """The user's settings beat the `usual` ones of a check, and yield to those that it needs `fixed`."""
        base = _BASE | (_ON_DIGITS if self.on_digits else {}) | (usual or {})
        forced = {"engine.name": "inprocess", "engine.deterministic": True} | fixed
        experiment = prepare(base | self.given | forced)
        if experiment.dataset and not experiment.dataset.inputs.multilabel:
            experiment = prepare({"stream.train_per_class": 16} | base | self.given | forced)
        return replace(experiment, provenance=provenance.capture(experiment.config))

    def run(self, experiment: Experiment, interrupted: bool = False) -> Outcome:
        """`interrupted` stops it after every round, and resumes it."""
        assert experiment.provenance
        folder, code = next(self._folders), experiment.provenance.code
        engine = simulation.run if experiment.config.engine.name == "ray" else inprocess.run
        while True:
            user_code.forget(code)
            try:
                with (
                    warnings.catch_warnings(action="ignore", category=HeroWarning),
                    runner.opened(experiment, folder) as job,
                ):
                    before = suspects.module_state(code)
                    engine(job, Runtime(progress=_stopping() if interrupted else lambda *_: None))
                    changed = [name for name, value in suspects.module_state(code).items() if before.get(name) != value]
                    logs = {name: _rows(folder / f"{name}.csv") for name in ("scores", "traffic", "diagnostics")}
                    return Outcome(experiment, logs, dict(_states(job)), changed)
            except _Stop:
                continue


def stream_of(experiment: Experiment) -> Stream:
    assert experiment.stream
    return experiment.stream


def _stopping() -> Callable[[int, int, float | None], None]:
    """Progress is told once before the first round, and then after each."""
    calls = itertools.count()

    def progress(done: int, total: int, accuracy: float | None) -> None:
        if next(calls) and done < total:
            raise _Stop

    return progress


def _rows(path: Path) -> Rows:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _states(job: Job) -> Iterator[tuple[str, bytes]]:
    checkpoint = read_checkpoint(job.folder)
    assert checkpoint
    for name, value in checkpoint["strategy"].items():
        yield f"the strategy's attribute {name}", trees.dumps(value)
    for client, version in checkpoint["ledger"]["versions"].items():
        for name, value in ClientState(state_folder(job.folder / "state", job.id, client), version).items():
            yield f"state[{name!r}] of client {client}", trees.dumps(value)
