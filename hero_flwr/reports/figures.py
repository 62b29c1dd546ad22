"""Figures of the scores within runs: over rounds, over clients, and over stages and tasks."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import AutoLocator

from hero_flwr.reports import canvas, formats, metrics
from hero_flwr.reports.canvas import png
from hero_flwr.reports.runs import Run

__all__ = ["accuracy_matrices", "client_panels", "client_scores", "curve_panels", "learning_curves", "matrices", "png"]

MOST_RUNS = 12
"""More lines than this cannot be told apart, so a page of single runs draws the first only."""
Labelled = Sequence[tuple[str, Run]]


class Series(NamedTuple):
    """A method's runs, which differ only in the seed."""

    label: str
    style: canvas.Style
    runs: Sequence[Run]


Panels = Sequence[tuple[str, Sequence[Series]]]


def learning_curves(runs: Labelled) -> Figure:
    return curve_panels([("", _single(runs))])


def against_time(runs: Labelled) -> Figure:
    def curve(run: Run) -> pd.Series:
        return run.progress.fillna({"simulated_seconds": 0}).groupby("simulated_seconds")["accuracy"].last()

    figure = _lines([("", _single(runs))], curve, "Simulated time (s)", f"{_score(_single(runs))} (%)")
    figure.axes[0].xaxis.set_major_locator(AutoLocator())
    return figure


def client_scores(runs: Labelled) -> Figure:
    return client_panels([("", _single(runs))])


def accuracy_matrices(runs: Labelled) -> Figure:
    return matrices(_single(runs))


def curve_panels(panels: Panels) -> Figure:
    def curve(run: Run) -> pd.Series:
        points = run.recalled["accuracy_by_round"]
        return pd.Series(list(points.values()), map(int, points), dtype=float)

    return _lines(panels, curve, "Round", f"{_score(panels[0][1])} (%)")


def client_panels(panels: Panels) -> Figure:
    def ranked(run: Run) -> pd.Series:
        scores = metrics.final_by_client(run.scores())
        return pd.Series(scores, range(1, len(scores) + 1), dtype=float)

    return _lines(panels, ranked, "Clients, worst to best", f"{_score(panels[0][1])} at the end (%)")


def matrices(methods: Sequence[Series]) -> Figure:
    across = len(formats.evenly(methods, 5)[0])
    titles = [series.label for series in methods]
    figure, grid = canvas.panels(titles, "Task met in stage", "After stage", across=across, side=1.7)
    figure.set_figwidth(max(3.8, 1.6 * across + 1.2))
    top = 100 if _score(methods) == "Accuracy" else None
    means = [pd.concat(metrics.matrix(run.scores()) for run in one.runs).groupby(level=0).mean() for one in methods]
    for axes, mean in zip(grid, means, strict=True):
        image = axes.imshow(mean.to_numpy(float), vmin=0, vmax=top or max(one.max().max() for one in means))
        canvas.whole_ticks(axes.xaxis, axes.yaxis)
    figure.colorbar(image, ax=grid, label=f"{_score(methods)} (%)", shrink=0.85)
    return figure


def _single(runs: Labelled) -> list[Series]:
    return [Series(label, canvas.style(number), [run]) for number, (label, run) in enumerate(runs)]


def _score(methods: Sequence[Series]) -> str:
    return formats.score_names(methods[0].runs[0].recalled["summary"]["metric"])["accuracy"]


def _lines(panels: Panels, points: Callable[[Run], pd.Series], x: str, y: str) -> Figure:
    """The mean over seeds, in a band of one standard deviation."""
    figure, grid = canvas.panels([title for title, _ in panels], x, y, sharey=True)
    for axes, (_, methods) in zip(grid, panels, strict=True):
        for series in methods:
            _line(axes, pd.concat(map(points, series.runs), axis=1).sort_index(), series.style)
        axes.grid(alpha=0.25)
        canvas.whole_ticks(axes.xaxis)
    grid[0].set_ylim(0, 102 if y.startswith("Accuracy") else None)
    canvas.legend(figure, {series.label: series.style for _, methods in panels for series in methods})
    return figure


def _line(axes: Any, seeds: pd.DataFrame, style: canvas.Style) -> None:
    mean = seeds.mean(axis=1)
    axes.plot(mean.index, mean.to_numpy(), markevery=max(1, len(mean) // 10), **style)
    if seeds.shape[1] > 1:
        spread = seeds.std(axis=1)
        axes.fill_between(mean.index, mean - spread, mean + spread, color=style["color"], alpha=0.13, linewidth=0)
