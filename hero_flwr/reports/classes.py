"""Results by class: recall, and confusion matrices."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from hero_flwr.reports import budgets, canvas, formats, values
from hero_flwr.reports.runs import Run
from hero_flwr.reports.studies import Column
from hero_flwr.reports.tables import SPREAD, Head, NotApplicable, Table, seeds
from hero_flwr.reports.values import Value

MOST_LINES, MOST_METHODS, MOST_PANELS, MOST_LARGE_PANELS = 40, 8, 12, 4
MOST_NAMED, MOST_NUMBERED = 120, 12
"""Classes, up to which each has its name on the axes, and up to which each cell has its number."""
SHARES = "Each row is a true class, in percent of its test samples."


def recall(counts: pd.DataFrame) -> pd.Series:
    """In percent, of the classes that have test samples."""
    samples = counts.sum(axis=1)
    return (100 * pd.Series(np.diag(counts), counts.index) / samples)[samples.to_numpy() > 0]


def lines(counts: pd.DataFrame) -> list[dict[str, Any]]:
    """For each class with test samples: its recall, and its commonest wrong prediction."""
    found = []
    for number, (name, row) in enumerate(zip(counts.index, counts.to_numpy(), strict=True)):
        if samples := int(row.sum()):
            wrong = np.where(np.arange(len(row)) == number, 0, row)
            mistake = f"{counts.columns[wrong.argmax()]} ({wrong.max()} of {samples})" if wrong.any() else ""
            found.append({"name": name, "samples": samples, "recall": 100 * row[number] / samples, "mistake": mistake})
    return found


def recall_tables(column: Column) -> list[Table]:
    recalls = {label: pd.concat(map(recall, found), axis=1) for label, found in _counted(column).items()}
    names = list(dict.fromkeys(name for table in recalls.values() for name in table.index))
    tables, notes = [], ["All clients' test samples count.", *budgets.privacy(column.runs)]
    for labels in formats.evenly(list(recalls), MOST_METHODS):
        for part in formats.evenly(names, MOST_LINES):
            rows: list[list[str | Value]] = []
            for name in part:
                cells = [values.over(recalls[label].reindex([name]).iloc[0].dropna().tolist()) for label in labels]
                rows.append([str(name), *cells, seeds(cells)])
            caption = f"Recall (%) of each class after the last round on {column.title}: {SPREAD}."
            heads = [Head("Class"), *(Head(label, digits=1) for label in labels), Head("Seeds")]
            tables.append(Table(caption, heads, rows, notes, column.parts))
    return tables


def of_methods(column: Column) -> tuple[Figure, str]:
    """The figure and its caption."""
    counted = _counted(column)
    ours = [row.label for row in column.rows if row.ours and row.label in counted]
    is_large = max(len(counts) for found in counted.values() for counts in found) > MOST_LINES
    kept = list(dict.fromkeys([*ours, *counted]))[: MOST_LARGE_PANELS if is_large else MOST_PANELS]
    summed = {label: _sum(found) for label, found in counted.items() if label in kept}
    caption = f"Confusion after the last round on {column.title}, over all clients"
    caption += " and seeds" * any(len(found) > 1 for found in counted.values()) + f". {SHARES}"
    return matrices(summed), caption + f" It shows {len(kept)} of {len(counted)} methods." * (len(kept) < len(counted))


def matrices(counts: dict[str, pd.DataFrame]) -> Figure:
    """A panel grows with the classes, so that each keeps its name."""
    size = max(map(len, counts.values()))
    side = min(11.0, max(3.6 if len(counts) == 1 else 2.5, 0.11 * size + 0.8))
    across = len(formats.evenly(list(counts), max(1, int(11 / side)))[0])
    figure, grid = canvas.panels(list(counts), "Predicted class", "True class", across=across, side=side)
    margin = 0.07 * max(len(_short(name)) for table in counts.values() for name in table.index)
    figure.set_size_inches(across * (side + margin) + 1, math.ceil(len(counts) / across) * (side + margin + 0.2) + 0.2)
    for axes, table in zip(grid, counts.values(), strict=True):
        shares = 100 * table.to_numpy(float) / np.maximum(1, table.to_numpy().sum(axis=1, keepdims=True))
        image = axes.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 100), interpolation="none")
        _name_classes(axes, [_short(name) for name in table.index], side)
        for row, column in np.argwhere(shares >= 0.5) if len(table) <= MOST_NUMBERED else ():
            look = {
                "color": "white" if shares[row, column] > 40 else "black",
                "fontsize": min(8, 24 * side / len(table)),
            }
            axes.text(column, row, f"{shares[row, column]:.0f}", ha="center", va="center", **look)
    bar = {"label": "Share of the true class (%)", "ticks": [0, 5, 25, 50, 100]}
    figure.colorbar(image, ax=grid, shrink=min(0.8, 3 / figure.get_figheight()), **bar)
    return figure


def _name_classes(axes: Any, names: Sequence[str], side: float) -> None:
    step = math.ceil(len(names) / MOST_NAMED)
    ticks, labels = range(0, len(names), step), [canvas.text(name) for name in names[::step]]
    points = min(8, 60 * side / len(labels))
    is_wide = max(map(len, labels)) * len(labels) > 12 * side
    axes.set_xticks(ticks, labels, fontsize=points, rotation=90 * is_wide)
    axes.set_yticks(ticks, labels, fontsize=points)
    axes.tick_params(length=1.5, pad=2)
    axes.spines[:].set_visible(True)


def _short(name: object) -> str:
    return text if len(text := " ".join(str(name).split())) <= 18 else f"{text[:17]}…"


def _counted(column: Column) -> dict[str, list[pd.DataFrame]]:
    runs = {row.label: [entry.run for entry in row.finished(column.cell) if entry.run] for row in column.rows}
    found = {label: [counts for run in same if (counts := of_run(run)) is not None] for label, same in runs.items()}
    if not any(found.values()):
        raise NotApplicable("no run's logs hold counts by class.")
    return {label: same for label, same in found.items() if same}


def of_run(run: Run) -> pd.DataFrame | None:
    """Classes of one name stay apart."""
    if (counts := run.confusion) is None:
        return None
    names = [str(name) for name in counts.index]
    names = [f"{name} ({i})" if names.count(name) > 1 else name for i, name in enumerate(names)]
    return pd.DataFrame(counts.to_numpy(), names, names)


def _sum(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    names = list(dict.fromkeys(name for table in tables for name in table.index))
    return reduce(pd.DataFrame.add, (table.reindex(index=names, columns=names, fill_value=0) for table in tables))
