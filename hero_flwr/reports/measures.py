"""How a column of results.csv is headed, and what it means."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from hero_flwr.reports import formats
from hero_flwr.reports.runs import Run
from hero_flwr.reports.tables import HIGHER, LOWER, Head


class Measure(NamedTuple):
    title: str
    direction: int = HIGHER
    unit: str = ""
    meaning: str = ""
    digits: int = 0
    """If it is not in percent, the least decimal places that it needs."""


AUROC_TOLERANCE = 0.005
SCORES = {
    "bwt": Measure("BWT", meaning="BWT is backward transfer: an earlier task's final score less that after its stage."),
    "fwt": Measure("FWT", meaning="FWT is forward transfer, with the task known, against the untrained model."),
    "aia": Measure("AIA", meaning="AIA is the average incremental accuracy: the mean over the ends of all stages."),
    "balanced_accuracy": Measure("Balanced accuracy"),
    "macro_f1": Measure("Macro-F1"),
    "auroc": Measure("AUROC", digits=3),
    "afa_task_aware": Measure("AFA, task known"),
    "afa_local_model": Measure("AFA, local model"),
    "afa_global_model": Measure("AFA, global model"),
    "accuracy_local_model": Measure("Accuracy, local model"),
    "accuracy_global_model": Measure("Accuracy, global model"),
}
COSTS = {
    "serialized_bytes_up": Measure("Upload", LOWER, "B", "Upload is all that clients sent, with headers and scores."),
    "serialized_bytes_down": Measure("Download", LOWER, "B", "Download includes what was sent for evaluation."),
    "stored_bytes": Measure("Stored", LOWER, "B", "Stored is the most that any client kept between rounds."),
    "replay_bytes": Measure("Replay memory", LOWER, "B"),
    "train_flops": Measure("Training", LOWER, "FLOP"),
    "simulated_seconds": Measure("Simulated time", LOWER, "s"),
    "late_share": Measure("Late replies (%)", 0),
}
_OTHERS = {
    "epsilon": Measure("ε", 0, digits=2),
    "global_accuracy": Measure("Global test"),
    "validation_accuracy": Measure("Validation"),
    "best_accuracy_on_test": Measure("Best on test"),
    "majority_baseline": Measure("Majority baseline", 0),
    "wall_seconds": Measure("Wall time", LOWER, "s"),
    **{
        f"{level}_bytes_{way}": Measure(f"{level.capitalize()} {way}", LOWER, "B")
        for level in ("payload", "wire")
        for way in ("up", "down")
    },
    "payload_bytes_up": Measure("Payload up", LOWER, "B", "Payload up is the arrays that all clients sent in a run."),
}
_OF_SEVERAL_TASKS = ("bwt", "fwt", "aia", "afa_task_aware", "afa_local_model", "afa_global_model")


def of(key: str, run: Run) -> Measure:
    """`run` is one that has the column, and so knows which way a user's own metric points."""
    names = formats.score_names(run.recalled["summary"]["metric"])
    if key in names:
        meanings = {
            "afa": f"{names['afa']} is the final score, averaged over clients and tasks.",
            "af": f"{names['af']} is the fall from each task's best score.",
            "b10": "B10 is the mean of the worst tenth of clients.",
        }
        return Measure(names[key], LOWER if key == "af" else HIGHER, meaning=meanings.get(key, ""))
    return (SCORES | COSTS | _OTHERS).get(key) or Measure(key, run.direction(key), digits=3)


def head(key: str, run: Run, digits: int = 2) -> Head:
    measure = of(key, run)
    return Head(measure.title, direction=measure.direction, digits=max(digits, measure.digits), unit=measure.unit)


def own(runs: Iterable[Run]) -> list[str]:
    return list(dict.fromkeys(name for run in runs for name in run.own_metrics))


def further_scores(runs: Iterable[Run], continual: bool) -> list[str]:
    """The scores beyond HERO's three that suit these runs."""
    return [key for key in SCORES if continual or key not in _OF_SEVERAL_TASKS] + own(runs)


def notes(heads: Mapping[str, Head], runs: Sequence[Run]) -> list[str]:
    """What a reader needs to know of these columns, under the titles that they have."""
    found = {key: of(key, run) for key in heads if (run := holder(key, runs))}
    percent = [key for key in found if key in (*SCORES, *formats.score_names("accuracy")) and not found[key].digits]
    others = [heads[key].title for key in found if found[key].digits and key != "epsilon"]
    unit = f"Scores{' other than ' + ', '.join(others) if others else ''} are in percent."
    said = [one.meaning.replace(one.title, heads[key].title, 1) for key, one in found.items() if one.meaning]
    error = max((run.recalled["summary"].get("auroc_error") or 0 for run in runs if "auroc" in heads), default=0)
    said += [f"AUROC comes from binned scores, and may be off by up to {error:.3f}."] * (error > AUROC_TOLERANCE)
    return [unit] * bool(percent) + said


def holder(key: str, runs: Sequence[Run]) -> Run | None:
    """The first run that has a number in this column."""
    return next((run for run in runs if type(run.recalled["summary"].get(key)) in (int, float)), None)
