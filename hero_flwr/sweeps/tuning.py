"""Choosing a job's hyperparameters from its trials' validation scores."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from hero_flwr import files, streams
from hero_flwr.config import Config
from hero_flwr.config.evaluation import BUILT_IN_METRICS, CLASS_METRICS
from hero_flwr.datasets import Dataset
from hero_flwr.errors import InputError, RunError, suggest
from hero_flwr.sweeps.jobs import Candidate, SweepJob

METRIC = "validation_accuracy"
METRICS = (*BUILT_IN_METRICS, "afa_task_aware")
"""A run with a validation split has each as `validation_<name>`, and so it has those of `eval.metrics`."""
_DIVERGED = re.compile("training diverged|is not finite")


def has_diverged(error: str) -> bool:
    return bool(_DIVERGED.search(error))


def require_known(metric: str, trial: Config) -> None:
    known = [*METRICS, *trial.eval.own_metrics]
    if metric not in known:
        raise InputError(
            f"tune_on.metric={metric} is no metric of the validation split. {suggest(metric, known)} "
            "One of your own goes by its function's name, once it is in eval.metrics."
        )
    if metric == "afa_task_aware" and not trial.eval.task_aware:
        raise InputError("tune_on.metric=afa_task_aware needs eval.task_aware=true. Set that too.")


def require_measurable(job: SweepJob, dataset: Dataset) -> None:
    """Once the data has been read: whether the trials will have the metric."""
    if job.tuning is None:
        return
    metric, classes, lack = job.tuning.metric, len(dataset.class_names), ""
    if metric in ("af", "bwt") and job.trials[0].config.stream.stages < 2:
        lack = "two tasks, and the trials have one"
    elif metric in CLASS_METRICS and dataset.inputs.multilabel:
        lack = "one label for each sample, and this data has several"
    elif metric == "auroc" and classes != 2:
        lack = f"two classes, and this data has {classes}"
    if lack:
        raise InputError(
            f"tune_on.metric={metric} needs {lack}. Choose another metric.\nThis is in the job {job.title}."
        )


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
    from hero_flwr.reports.runs import Run

    assert job.tuning
    column = f"validation_{job.tuning.metric}"
    scored = [(candidate, _score(candidate, root, column)) for candidate in job.tuning.candidates]
    usable = [(candidate, score) for candidate, score in scored if score is not None]
    if not usable:
        error = next(trial.error or "" for trial in job.trials if trial.status == "failed").partition("\n")[0]
        if "diverged" not in error:
            raise RunError(f"Every tuning trial failed, the first with: {error}")
        raise RunError("Every tuning trial diverged. Change the range.")
    first = usable[0][0].trials[0]
    sign = 1 if column == METRIC else Run(root / first.folder).direction(job.tuning.metric)
    best = max(usable, key=lambda pair: sign * pair[1])[0]
    budget = {
        "trials": len(job.trials),
        "candidates": len(scored),
        "seeds": len(best.trials),
        "rounds": first.rounds,
        "metric": column,
    }
    records = {
        key: {
            "range": list(values),
            "choice": best.choice[key],
            "metric": column,
            "budget": dict(budget),
            "on": {name: value for name, value in job.tuning.on.items() if name != "metric"},
            "trials": [{**candidate.choice, column: score} for candidate, score in scored],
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


def _score(candidate: Candidate, root: Path, column: str) -> float | None:
    """None if it diverged. Any other failure says nothing about the values, so no choice is made without them."""
    from hero_flwr.reports.runs import Run

    failed = [trial for trial in candidate.trials if trial.status == "failed"]
    for trial in failed:
        if not has_diverged(trial.error or ""):
            raise RunError(f"Its tuning trial in {trial.folder} failed: {trial.error}")
    if failed:
        return None
    scores = [Run(root / trial.folder).recalled["summary"].get(column) for trial in candidate.trials]
    if None in scores:
        raise RunError(
            f"A tuning trial has no validation sample that gives {column}. Raise tune_on.stream.validation, "
            "or choose another tune_on.metric."
        )
    return fmean(scores)
