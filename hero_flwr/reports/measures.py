"""How a column of results.csv is headed, and what it means."""

from collections.abc import Iterable
from typing import NamedTuple

from hero_flwr.reports import formats
from hero_flwr.reports.runs import Run
from hero_flwr.reports.tables import HIGHER, LOWER, Head


class Measure(NamedTuple):
    title: str
    direction: int = HIGHER
    unit: str = ""
    meaning: str = ""


SCORES = {
    "bwt": Measure("BWT", meaning="BWT is backward transfer: an earlier task's final score less that after its stage."),
    "fwt": Measure("FWT", meaning="FWT is forward transfer, with the task known, against the untrained model."),
    "aia": Measure("AIA", meaning="AIA is the average incremental accuracy: the mean over the ends of all stages."),
    "balanced_accuracy": Measure("Balanced accuracy"),
    "macro_f1": Measure("Macro-F1"),
    "auroc": Measure("AUROC"),
    "afa_task_aware": Measure("AFA, task known"),
    "afa_local_model": Measure("AFA, local model"),
    "afa_global_model": Measure("AFA, global model"),
    "accuracy_local_model": Measure("Accuracy, local model"),
    "accuracy_global_model": Measure("Accuracy, global model"),
}
COSTS = {
    "serialized_bytes_up": Measure("Upload", LOWER, "B", "Upload is the serialized bytes that all clients sent."),
    "serialized_bytes_down": Measure("Download", LOWER, "B", "Download includes what was sent for evaluation."),
    "stored_bytes": Measure("Stored", LOWER, "B", "Stored is the most that any client kept between rounds."),
    "replay_bytes": Measure("Replay memory", LOWER, "B"),
    "train_flops": Measure("Training", LOWER, "FLOP"),
    "simulated_seconds": Measure("Simulated time", LOWER, "s"),
}
_OTHERS = {
    "epsilon": Measure("ε", 0),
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
    return (SCORES | COSTS | _OTHERS).get(key) or Measure(key, direction(key, run))


def direction(key: str, run: Run) -> int:
    return 0


def head(key: str, run: Run) -> Head:
    measure = of(key, run)
    return Head(measure.title, direction=measure.direction, unit=measure.unit)


def own(runs: Iterable[Run]) -> list[str]:
    return []


def further_scores(runs: Iterable[Run], continual: bool) -> list[str]:
    """The scores beyond HERO's three that suit these runs."""
    return [key for key in SCORES if continual or key not in _OF_SEVERAL_TASKS] + own(runs)
