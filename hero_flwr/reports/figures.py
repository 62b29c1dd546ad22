"""Figures, drawn without pyplot so that no window or global state is involved."""

import io
import math
import warnings
from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hero_flwr.reports import metrics
from hero_flwr.reports.runs import Run

MOST_RUNS = 12
"""More lines than this cannot be told apart, so figures show the first runs only."""
Labelled = Sequence[tuple[str, Run]]


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="png", dpi=130, metadata={"Software": None})
    return buffer.getvalue()


def _text(label: str) -> str:
    return label.replace("$", r"\$")


def _axes(x: str, y: str) -> tuple[Figure, Any]:
    figure = Figure(figsize=(5.6, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x, ylabel=y, ylim=(0, 102))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure, axes


def _legend(figure: Figure, axes: Any, runs: Labelled) -> None:
    figure.legend(
        axes.lines,
        [_text(label) for label, _ in runs],
        loc="outside upper center",
        ncols=min(3, len(runs)),
        frameon=False,
    )


def learning_curves(runs: Labelled) -> Figure:
    figure, axes = _axes("Round", "Accuracy on the tasks met so far (%)")
    for _, run in runs:
        curve = metrics.weighted_accuracy(run.scores())
        axes.plot(curve.index, curve.to_numpy(), marker="o" if len(curve) < 30 else None, markersize=4)
    _legend(figure, axes, runs)
    return figure


def client_scores(runs: Labelled) -> Figure:
    figure, axes = _axes("Clients, from worst to best", "Final accuracy, mean over tasks (%)")
    for _, run in runs:
        scores = run.scores()
        final = scores[scores["round"] == scores["round"].max()].groupby("client")["score"].mean().dropna()
        axes.plot(range(1, len(final) + 1), sorted(final), marker="o" if len(final) < 50 else None, markersize=4)
    _legend(figure, axes, runs)
    return figure


def accuracy_matrices(runs: Labelled) -> Figure:
    """Tasks are placed by when each client met them, so that clients with different orders line up."""
    columns = min(4, len(runs))
    figure = Figure(figsize=(2.7 * columns + 0.9, 2.8 * math.ceil(len(runs) / columns)), layout="constrained")
    for number, (label, run) in enumerate(runs, 1):
        ends = metrics.stage_ends(run.scores())
        met = ends.groupby(["client", "task"])["stage"].transform("min").rename("met")
        matrix = ends.groupby(["stage", met])["score"].mean().unstack().to_numpy(float)
        axes = figure.add_subplot(math.ceil(len(runs) / columns), columns, number)
        image = axes.imshow(matrix, vmin=0, vmax=100)
        axes.set(title=_text(label), xlabel="Task met in stage", ylabel="After stage")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.colorbar(image, ax=figure.axes, label="Accuracy (%)")
    return figure
