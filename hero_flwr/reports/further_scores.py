"""The columns of results.csv beyond HERO's three scores. A run reports those that its logs allow."""

import math
from typing import TYPE_CHECKING

import pandas as pd

from hero_flwr.reports import class_metrics, metrics, transfer

if TYPE_CHECKING:
    from hero_flwr.reports.runs import Run


def of_split(run: "Run", split: str) -> dict[str, float]:
    scores, settings = run.scores(split), run.config.get("eval", {})
    added = run.added("metrics")
    added = added[added["split"] == split]
    final = added[added["round"] == scores["round"].max()]
    row = transfer.backward(scores) | dict.fromkeys(("balanced_accuracy", "macro_f1"), math.nan)
    if (cells := whole_counts(run, split, "predicted")) is not None:
        row |= class_metrics.of_classes(cells)
    if (bins := whole_counts(run, split, "bin")) is not None:
        row |= class_metrics.auroc(bins)
    if settings.get("future"):
        row["fwt"] = transfer.forward(added[added["metric"] == "future"])
    if settings.get("task_aware"):
        row["afa_task_aware"] = float(final[final["metric"] == "task_aware"]["score"].mean())
    for model in settings.get("models", ()):
        is_the_methods = (model == "global") == (run.method["scored"] == "global")
        rows = scores if is_the_methods else added[(added["model"] == model) & added["metric"].isin(["accuracy", "ap"])]
        rows = rows[rows["round"] == scores["round"].max()]
        row |= {f"afa_{model}_model": float(rows["score"].mean()), f"accuracy_{model}_model": _by_samples(rows)}
    return row | {name: _by_samples(final[final["metric"] == name]) for name in run.own_metrics}


def of_validation(run: "Run") -> dict[str, float]:
    """What a sweep may tune by."""
    if (scores := run.scores("validation")).empty:
        return {}
    row = metrics.continual(scores) | of_split(run, "validation")
    return {f"validation_{name}": value for name, value in row.items()}


def whole_counts(run: "Run", split: str, table: str) -> pd.DataFrame | None:
    """The last round's, unless they lack some samples that were scored, as when a site has withheld its own."""
    counts, scores = run.added("class_counts"), run.scores(split)
    last = scores[scores["round"] == scores["round"].max()]
    cells = counts[(counts["split"] == split) & (counts["table"] == table) & (counts["round"] == last["round"].max())]
    return cells if len(cells) and cells["samples"].sum() == last["samples"].sum() else None


def costs(run: "Run") -> dict[str, float]:
    """Stored bytes are the most that any client held at one time."""
    if not (run.folder / "costs.csv").exists():
        return dict.fromkeys(("stored_bytes", "replay_bytes"), math.nan)
    log = run.added("costs")
    values = {name: rows["value"] for name, rows in log.groupby("name")}
    row = {name: int(values[name].max()) if name in values else 0 for name in ("stored_bytes", "replay_bytes")}
    totals = {"flops": "train_flops", "simulated_seconds": "simulated_seconds"}
    found = row | {column: float(values[name].sum()) for name, column in totals.items() if name in values}
    if run.config.get("network", {}).get("deadline"):
        replies = ((log["name"] == "client_seconds") & (log["phase"] == "train")).sum()
        found["late_share"] = 100 * len(values.get("late", ())) / max(1, int(replies))
    return found


def progress(run: "Run") -> pd.DataFrame:
    """By evaluated round: the score, and what training has cost up to then."""
    table = run.curves["test"].rename("accuracy").to_frame()
    traffic, log = run.table("traffic"), run.added("costs")
    traffic = traffic[traffic["phase"] != "eval"]
    spent = {
        f"bytes_{way}": traffic[traffic["direction"] == way].groupby("round")["serialized_bytes"].sum().cumsum()
        for way in ("up", "down")
    }
    spent["simulated_seconds"] = log[log["name"] == "simulated_seconds"].groupby("round")["value"].sum().cumsum()
    spent["epsilon"] = log[log["name"] == "epsilon"].groupby("round")["value"].max().cummax()
    for name, series in spent.items():
        table[name] = series.astype(float).reindex(table.index, method="ffill") if len(series) else math.nan
    return table


def _by_samples(rows: pd.DataFrame) -> float:
    return float(metrics.weighted_accuracy(rows).mean())
