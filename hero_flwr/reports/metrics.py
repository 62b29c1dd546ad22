"""Scores in percent, from the rows of scores.csv. A missing score is left out of every mean, never taken as 0."""

import math

import pandas as pd

CONVERGED_WITHIN = 1.0


def continual(scores: pd.DataFrame) -> dict[str, float]:
    """AFA, AF and B10 (HERO, eq. 15 to 19), from the scores at the stages' ends."""
    ends = stage_ends(scores)
    final = ends[ends["stage"] == ends["stage"].max()].set_index(["client", "task"])["score"]
    best = ends.groupby(["client", "task"])["score"].max()
    clients = final.groupby("client").mean().dropna()
    return {
        "afa": float(final.mean()),
        "af": float((best - final).mean()),
        "b10": float(clients.nsmallest(max(1, len(clients) // 10)).mean()),
    }


def stage_ends(scores: pd.DataFrame) -> pd.DataFrame:
    return scores[scores["round"] == scores.groupby("stage")["round"].transform("max")]


def weighted_accuracy(scores: pd.DataFrame, by: str = "round") -> pd.Series:
    """Correct predictions over samples, for each value of the column `by` (HtFLlib's accuracy)."""
    present = scores.dropna(subset="score")
    correct = (present["score"] * present["samples"]).groupby(present[by]).sum()
    return correct / present.groupby(by)["samples"].sum()


def last_and_best(scores: pd.DataFrame) -> dict[str, float]:
    """The headline is the last round. The best round of the last stage is a selection on test data."""
    curve = weighted_accuracy(scores[scores["stage"] == scores["stage"].max()])
    curve = curve[curve.index > 0]
    if curve.empty:
        return dict.fromkeys(("accuracy", "best_accuracy_on_test", "best_round", "converged_round"), math.nan)
    return {
        "accuracy": float(curve.get(scores["round"].max(), math.nan)),
        "best_accuracy_on_test": float(curve.max()),
        "best_round": int(curve.idxmax()),
        "converged_round": int(curve.index[curve >= curve.max() - CONVERGED_WITHIN][0]),
    }


def final_by_client(scores: pd.DataFrame) -> list[float]:
    """Each client's final score, as the mean over its tasks, from worst to best (HERO, eq. 17)."""
    return sorted(scores[scores["round"] == scores["round"].max()].groupby("client")["score"].mean().dropna())


def matrix(scores: pd.DataFrame) -> pd.DataFrame:
    """Stages by tasks. Tasks are placed by when each client met them, so that clients with other orders line up."""
    ends = stage_ends(scores)
    met = ends.groupby(["client", "task"])["stage"].transform("min").rename("met")
    return ends.groupby(["stage", met])["score"].mean().unstack()


def molecule_figures(scores: pd.DataFrame, diagnostics: pd.DataFrame) -> dict[str, float]:
    """What a run with the metric `ap` adds, from the rows of all splits (HERO, N.1).

    The gap is the AP of a participant's own model after a stage's last round less that of the new global model,
    on the participant's test shard of that stage, averaged over participants and stages.
    """
    local, test, official = (scores[scores["split"] == split] for split in ("local", "test", "official"))
    pairs = local.merge(test, on=["round", "client", "task"], suffixes=("_local", "_global"))
    skipped = diagnostics[(diagnostics["name"] == "skipped_assays") & (diagnostics["round"] == scores["round"].max())]
    return {
        "local_global_gap": float((pairs["score_local"] - pairs["score_global"]).mean()),
        "official_ap": float(official["score"].mean()),
        "skipped_assays": int(skipped["value"].sum()),
    }
