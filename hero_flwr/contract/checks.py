"""The checks. Each returns what it saw, or raises `_Failed` with what to change."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from hero_flwr.config.reading import Keys
from hero_flwr.contract import suspects
from hero_flwr.contract.findings import Finding
from hero_flwr.contract.trials import Outcome, Trials, stream_of
from hero_flwr.engine.common.failures import explain
from hero_flwr.engine.dry_run import dry_run
from hero_flwr.engine.experiment import Experiment
from hero_flwr.errors import InputError, listing
from hero_flwr.methods import method_for
from hero_flwr.streams import Shards
from hero_flwr.user_code import Code

DIGITS_ACCURACY = 60
MARGIN = 5
"""On other data, the points by which a method must beat always giving the commonest answer."""
_CONTINUAL: Keys = {"stream.rounds": 3, "stream.rho": 1.0, "stream.participation": 0.75, "train.replay": 8}
_KEEP = (
    "Keep what must last in the client's `self.state`, or in an attribute of the strategy whose name does not start "
    "with _."
)


class _Failed(Exception):
    pass


class _Skipped(Exception):
    pass


class Contract:
    def __init__(self, given: Keys, folder: Path) -> None:
        """Raises InputError if the method cannot run with these settings at all."""
        self._trials = Trials(given, folder)
        self._experiment = self._trials.experiment({"eval.every": 0}, _CONTINUAL)
        dry_run(self._experiment, folder)

    def findings(self, names: Iterable[str]) -> Iterator[Finding]:
        for name in names:
            check, advice = CHECKS[name]
            try:
                yield Finding(name, "passed", check(self))
            except _Failed as failure:
                yield Finding(name, "failed", str(failure))
            except _Skipped as reason:
                yield Finding(name, "skipped", str(reason))
            except Exception as error:
                cause = explain(error).partition("\nFinished rounds are saved")[0].strip()
                yield Finding(name, "failed", f"{advice}\n{cause}")

    def learns(self) -> str:
        needs = method_for(self._experiment.config.method.name).needs
        usual: Keys = {"stream.rounds": 8, "stream.alpha": 100, "train.epochs": 2}
        usual |= {"model.name": "cnn-bn" if "batch_norm" in needs else "mlp"} if self._trials.on_digits else {}
        usual |= {"stream.train_per_class": 60} if self._experiment.config.stream.train_per_class else {}
        outcome = self._run({"stream.tasks": 1}, usual)
        rows = [row for row in outcome.logs["scores"] if row["split"] == "test" and row["score"]]
        last = [row for row in rows if row["round"] == rows[-1]["round"]]
        score = np.average([float(row["score"]) for row in last], weights=[int(row["samples"]) for row in last])
        least = DIGITS_ACCURACY if self._trials.on_digits else _baseline(outcome.experiment) + MARGIN
        seen = f"It scores {score:.1f} after {last[0]['round']} rounds on one task"
        if score <= least:
            raise _Failed(
                f"{seen}, and should pass {least:.0f}.\nCheck that the loss includes the labels, that `predictor` "
                "returns the model that was trained, and that what `aggregate` makes reaches it. If the method "
                "needs other settings, give them, as in train.lr=0.01 or stream.rounds=20."
            )
        return f"{seen}."

    def resumes(self) -> str:
        if difference := self._reference.difference(self._trials.run(self._experiment, interrupted=True)):
            self._require_repeatable()
            private = suspects.private_attributes(self._code)
            unsaved = f" These attributes are not saved: {listing(private)}." * (bool(private) and not self._globals)
            raise _Failed(
                f"A run that is stopped and resumed differs from an unbroken one: {difference}.\n"
                f"Some state is in no checkpoint.{self._globals}{unsaved} {_KEEP}"
            )
        return "Stopped after every round, it ends with the bits of an unbroken run."

    def ignores_evaluations(self) -> str:
        often = self._trials.run(self._trials.experiment({"eval.every": 1}, _CONTINUAL))
        ends = {row["round"] for row in self._reference.logs["scores"] if row["split"] == "test"}
        scores = [row for row in often.logs["scores"] if row["round"] in ends or row["split"] == "local"]
        often = replace(often, logs=often.logs | {"scores": scores})
        if difference := self._reference.difference(often, ("diagnostics", "scores")):
            self._require_repeatable()
            raise _Failed(
                f"Scoring after every round changes the training: {difference}.\n"
                f"`predictor` or `evaluation_carriers` changes something that training reads.{self._globals} "
                "Let `predictor` write only to its own client, and `evaluation_carriers` to nothing."
            )
        return "Scoring after every round changes nothing."

    def same_on_ray(self) -> str:
        fixed = {"eval.every": 0, "engine.name": "ray", "engine.workers": 1}  # or no round might wait for Ray
        if difference := self._reference.difference(self._run(fixed, _CONTINUAL)):
            self._require_repeatable()
            raise _Failed(
                f"A run on Ray differs from one in a single process: {difference}.\n"
                f"On Ray, the server and the clients share no memory.{self._globals} {_KEEP} Send all else as carriers."
            )
        return "Ray gives the bits of a single process."

    def tiny_shards(self) -> str:
        for drop_last in (False, True):
            fixed = {"stream.clients": 3, "stream.tasks": 1, "train.batch_size": 10, "train.drop_last": drop_last}
            outcome = self._run(fixed, {"stream.alpha": 100}, _with_tiny_shards)
            losses = [row for row in outcome.logs["diagnostics"] if row["name"] == "loss" and row["round"] == "2"]
            trained = {row["client"] for row in losses if float(row["value"])}
            if trained and (idle := sorted({"0", "1", "2"} - trained)):
                raise _Failed(
                    f"With shards of 2, 9 and 11 samples and batches of 10, client {listing(idle)} did not train.\n"
                    "Take batches from `self.batches`, which gives a shard smaller than a batch as one batch."
                )
        return "It trains on shards of 2, 9 and 11 samples."

    def absences(self) -> str:
        self._run({"stream.clients": 10, "stream.participation": 0.3, "stream.alpha": 0.05, "stream.rho": 1.0})
        return "It copes with clients that miss a whole stage, and with classes that no participant has."

    def uneven_streams(self) -> str:
        fixed = {"stream.clients": 3, "stream.tasks": 3, "stream.participation": 0.4, "stream.rho": 1.0}
        usual = {"train.replay": 8} | ({"stream.train_per_class": 8} if self._trials.on_digits else {})
        self._run(fixed | {"stream.skip": 0.2, "stream.slowdown": 1.4}, usual)
        return "It copes with clients that skip tasks and move at different rates."

    def _run(
        self, fixed: Keys, usual: Keys | None = None, change: Callable[[Experiment], Experiment] = lambda same: same
    ) -> Outcome:
        try:
            outcome = self._trials.run(change(self._trials.experiment(fixed, usual)))
        except InputError as error:
            raise _Skipped(f"The method or the data refuses this check's settings.\n{error}") from None
        for row in (row for row in outcome.logs["diagnostics"] if not math.isfinite(float(row["value"]))):
            raise _Failed(f"{row['name']} is not finite in round {row['round']}. Look for a mean over nothing.")
        return outcome

    @cached_property
    def _reference(self) -> Outcome:
        return self._trials.run(self._experiment)

    @cached_property
    def _chance(self) -> str | None:
        """How two runs of the same settings differ."""
        return self._reference.difference(self._trials.run(self._experiment))

    def _require_repeatable(self) -> None:
        if self._chance:
            calls = suspects.unseeded_calls(self._code)
            raise _Failed(
                f"Two runs with one seed differ: {self._chance}.\nSomething random is not seeded."
                + " Or a global outlasts the first run, as it does for a method that is no file."
                * bool(self._code.objects)
                + f" Look at {listing(calls, 4)}." * bool(calls)
                + ' Draw from `self.rng("purpose")`, or inside a hook from the global generator of torch or NumPy.'
            )

    @property
    def _code(self) -> Code:
        return self._experiment.provenance.code if self._experiment.provenance else Code()

    @property
    def _globals(self) -> str:
        changed = self._reference.changed_globals
        return f" Global state changed during the run: {listing(changed, 5)}." * bool(changed)


def _with_tiny_shards(experiment: Experiment) -> Experiment:
    stream = stream_of(experiment)
    kept = [stream.shards["train"].of(client, 0) for client in range(3)]
    kept = [shard[:: max(1, len(shard) // size)][:size] for shard, size in zip(kept, (2, 9, 11), strict=True)]
    train = Shards(np.concatenate(kept), np.array([[len(shard)] for shard in kept]))
    return replace(experiment, stream=replace(stream, shards={**stream.shards, "train": train}))


def _baseline(experiment: Experiment) -> float:
    """The score of always giving the commonest class or, for assays, the AP of guessing."""
    assert experiment.dataset
    labels = experiment.dataset.y[stream_of(experiment).shards["test"].indices]
    if experiment.dataset.inputs.multilabel:
        return 100 * float((labels == 1).sum() / max(1, (labels >= 0).sum()))
    return 100 * float(np.bincount(labels).max()) / len(labels) if len(labels) else math.inf


_STOPS = "The run stops. Correct this first:"
CHECKS: dict[str, tuple[Callable[[Contract], str], str]] = {
    "learns": (Contract.learns, _STOPS),
    "resume": (Contract.resumes, _STOPS),
    "evaluations": (Contract.ignores_evaluations, "The run stops. Mind that `predictor` may come before any training:"),
    "tiny-shards": (
        Contract.tiny_shards,
        "The run stops on tiny shards. Assume no full batch, and no second sample of a class:",
    ),
    "absences": (
        Contract.absences,
        "The run stops when clients and classes are absent. Assume neither that every class has a row, "
        "nor that a client has trained before:",
    ),
    "uneven": (
        Contract.uneven_streams,
        "The run stops on an uneven stream. Count a client's tasks with `self.position`, not with `self.stage`:",
    ),
    "ray": (Contract.same_on_ray, "The run stops on Ray, where the server and the clients share no memory:"),
}
"""By name: the check, and what is said above an error that ends its run."""
