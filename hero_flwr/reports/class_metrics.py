"""Scores of all clients' samples taken together, from the rows of class_counts.csv."""

import math

import pandas as pd


def confusion(cells: pd.DataFrame) -> pd.DataFrame:
    """True classes by predicted ones, over the classes that occur as either."""
    classes = sorted({*cells["label"], *cells["column"]})
    table = cells.pivot_table("samples", "label", "column", "sum", fill_value=0)
    return table.reindex(index=classes, columns=classes, fill_value=0)


def of_classes(cells: pd.DataFrame) -> dict[str, float]:
    """In percent, and as scikit-learn defines them: the mean recall, and the mean F1 of the classes that occur."""
    true, predicted = (cells.groupby(side)["samples"].sum() for side in ("label", "column"))
    hits = cells[cells["label"] == cells["column"]].groupby("label")["samples"].sum()
    return {
        "balanced_accuracy": 100 * float(hits.div(true, fill_value=0).mean()),
        "macro_f1": 200 * float(hits.div(true.add(predicted, fill_value=0), fill_value=0).mean()),
    }


def auroc(bins: pd.DataFrame) -> dict[str, float]:
    """From 0 to 1. A pair of samples within one bin counts half, and `auroc_error` is the most that this can cost."""
    table = bins.pivot_table("samples", "column", "label", "sum", fill_value=0).reindex(columns=[0, 1], fill_value=0)
    negative, positive = table[0].astype(float), table[1].astype(float)
    pairs = negative.sum() * positive.sum() or math.nan
    undecided = float((positive * negative).sum() / 2 / pairs)
    return {"auroc": float((positive * negative.cumsum()).sum() / pairs) - undecided, "auroc_error": undecided}
