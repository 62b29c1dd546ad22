"""Scores of how learning carries over between tasks, in percent. Each follows every client's own order of tasks."""

import pandas as pd

from hero_flwr.reports.metrics import stage_ends


def backward(scores: pd.DataFrame) -> dict[str, float]:
    """BWT (Lopez-Paz and Ranzato, 2017) and the average incremental accuracy (Rebuffi et al., 2017).

    A client is done with a task at the stage before it meets its next, and with its last task at the run's end.
    """
    ends = stage_ends(scores)
    last = ends["stage"].max()
    met = ends.groupby(["client", "task"])["stage"].min().sort_values()
    done = (met.groupby("client").shift(-1) - 1).fillna(last).rename("done").reset_index()
    rows = ends.merge(done, on=["client", "task"])
    learned, final = (rows[rows["stage"] == at].set_index(["client", "task"])["score"] for at in (rows["done"], last))
    earlier = done[done["done"] < last].set_index(["client", "task"]).index
    steps = rows.merge(done[["client", "done"]].rename(columns={"done": "stage"}), on=["client", "stage"])
    return {
        "bwt": float((final - learned).reindex(earlier).mean()),
        "aia": float(steps.groupby(["client", "stage"])["score"].mean().groupby("client").mean().mean()),
    }


def forward(future: pd.DataFrame) -> float:
    """FWT, from the rows of metrics.csv in which a task is scored just before a client learns it."""
    by_task = future.set_index(["client", "task"])
    untrained = by_task["model"] == "untrained"
    return float((by_task[~untrained]["score"] - by_task[untrained]["score"]).mean())
