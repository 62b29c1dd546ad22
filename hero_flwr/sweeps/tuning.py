"""Choosing a job's hyperparameters from its trials' validation scores."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from hero_flwr import files, streams
from hero_flwr.errors import InputError, RunError
from hero_flwr.sweeps.jobs import Candidate, SweepJob

METRIC = "validation_accuracy"
_DIVERGED = re.compile("training diverged|is not finite")


def require_unseen_test_data(jobs: Sequence[SweepJob], root: Path) -> None:
    """A stream that draws its test samples from a pool gives them to training under another seed."""
    pairs = {
        (job.stream_folder, trial.stream_folder): job
        for job in jobs
        if not job.tuned
        for trial in job.trials
        if trial.fingerprint == job.fingerprint
    }
    for (own, tried), job in pairs.items():
        test, shards = streams.load(root / own).shards["test"], streams.load(root / tried).shards
        if any(np.isin(test.indices, shards[split].indices).any() for split in ("train", "validation")):
            raise InputError(
                f"The tuning trials of {job.title} would train or be scored on its test samples, which the stream "
                "draws from a pool. Set tune_on.seed=null, and take keys that change the partition out of tune_on."
            )


def choose(job: SweepJob, root: Path) -> None:
    """Once its trials have ended, give the job the best candidate. Of equals, the first wins."""
    assert job.tuning
    scored = [(candidate, _score(candidate, root)) for candidate in job.tuning.candidates]
    usable = [(candidate, score) for candidate, score in scored if score is not None]
    if not usable:
        error = next(trial.error or "" for trial in job.trials if trial.status == "failed").partition("\n")[0]
        if "diverged" not in error:
            raise RunError(f"Every tuning trial failed, the first with: {error}")
        raise RunError("Every tuning trial diverged. Change the range.")
    best = max(usable, key=lambda pair: pair[1])[0]
    records = {
        key: {
            "range": list(values),
            "choice": best.choice[key],
            "metric": METRIC,
            "on": dict(job.tuning.on),
            "trials": [{**candidate.choice, METRIC: score} for candidate, score in scored],
        }
        for key, values in job.tuning.ranges.items()
    }
    _adopt(job, records)


def recall(job: SweepJob, root: Path) -> None:
    """A job that has begun keeps the choice that it began with."""
    if job.tuning and (root / job.folder / "config.yaml").exists():
        card = root / job.folder / "method.yaml"
        try:
            entries = files.read(card)["hyperparameters"]
            _adopt(job, {key: entries[key]["tuned"] for key in job.tuning.ranges})
        except (KeyError, TypeError, StopIteration):
            raise InputError(f"{card} lacks the tuned choice. Restore it, or delete that job's folder.") from None


def _adopt(job: SweepJob, records: dict[str, Any]) -> None:
    assert job.tuning
    choice = {key: record["choice"] for key, record in records.items()}
    chosen = next(candidate.config for candidate in job.tuning.candidates if candidate.choice == choice)
    job.config = job.config.model_copy(update={"method": chosen.method, "train": chosen.train})
    job.tuned = records


def _score(candidate: Candidate, root: Path) -> float | None:
    """None if it diverged. Any other failure says nothing about the values, so no choice is made without them."""
    from hero_flwr.reports.runs import Run

    failed = [trial for trial in candidate.trials if trial.status == "failed"]
    for trial in failed:
        if not _DIVERGED.search(trial.error or ""):
            raise RunError(f"Its tuning trial in {trial.folder} failed: {trial.error}")
    if failed:
        return None
    scores = [Run(root / trial.folder).recalled["summary"][METRIC] for trial in candidate.trials]
    if None in scores:
        raise RunError("A tuning trial has no validation sample. Raise tune_on.stream.validation.")
    return fmean(scores)
