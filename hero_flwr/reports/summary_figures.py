"""Figures of whole runs' results: HERO's figures 1 and 2, and scores against bytes."""

import math
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter

from hero_flwr.reports import canvas, formats, hero_tables, values
from hero_flwr.reports.entries import Entry
from hero_flwr.reports.studies import ANCHORS, NAMES, Column, Study
from hero_flwr.reports.tables import NotApplicable, headings

Styles = Mapping[str, canvas.Style]


def profiles(study: Study, styles: Styles) -> Figure:
    if not study.is_grid or len(set(ANCHORS) & set(study.cells)) < 2:
        raise NotApplicable("it needs two of the settings easy, mild and joint-hard.")
    names = formats.score_names(study.shared["metric"])
    figure, grid = canvas.panels([names["afa"], names["b10"]], "", "Score (%)", side=3.3, sharey=True)
    for axes, key in zip(grid, ("afa", "b10"), strict=True):
        for number, row in enumerate(study.rows):
            found = [values.of(row, cell, key) for cell in ANCHORS]
            shift = min(0.03, 0.3 / len(study.rows)) * (number - (len(study.rows) - 1) / 2)  # so bars do not overlap
            axes.errorbar(
                [position + shift for position in range(len(ANCHORS))],
                [math.nan if value.mean is None else value.mean for value in found],
                [value.deviation or 0 for value in found],
                elinewidth=0.7,
                **styles[row.label],
            )
        axes.set(xticks=range(len(ANCHORS)), xticklabels=[NAMES[cell] for cell in ANCHORS], xlim=(-0.3, 2.3))
        axes.grid(alpha=0.25, axis="y")
    canvas.legend(figure, {row.label: styles[row.label] for row in study.rows})
    return figure


def robustness(study: Study, styles: Styles) -> Figure:
    hero_tables.require_grid(study)
    names = formats.score_names(study.shared["metric"])
    figure, (axes,) = canvas.panels([""], f"{names['afa']}, mean over the grid (%)", "B10 in the worst cell (%)")
    shown = {}
    for row in study.rows:
        mean, worst = hero_tables.grid_mean(study, row, "afa"), hero_tables.worst_cell(study, row, "b10")
        if mean.n and worst.n:
            fall = hero_tables.drop(study, row, "b10").mean or 0
            hollow = {"markerfacecolor": "none"} if mean.incomplete else {}
            shown[row.label + " †" * mean.incomplete] = look = styles[row.label] | hollow | {"markersize": 6}
            axes.plot(mean.mean, worst.mean, alpha=0.8, **look | {"markersize": math.sqrt(25 + 10 * max(0, fall))})
    if not shown:
        raise NotApplicable("no method has a seed in all of its cells.")
    axes.margins(0.12)
    axes.grid(alpha=0.25)
    canvas.legend(figure, shown, linestyle="none")
    return figure


def against_bytes(columns: Sequence[Column], styles: Styles) -> Figure:
    study = columns[0].study
    key = "afa" if study.continual else "accuracy"
    name = formats.score_names(study.shared["metric"])[key]
    metered = [row.label for column in columns for row in column.rows if values.of(row, column.cell, _sent).n]
    if not metered:
        raise NotApplicable("no run's bytes were measured.")
    figure, grid = canvas.panels(headings(columns)[1], "Serialized bytes, up and down", f"{name} (%)", sharey=True)
    for axes, column in zip(grid, columns, strict=True):
        sizes = []
        for row in column.rows:
            sent, score = values.of(row, column.cell, _sent), values.of(row, column.cell, key)
            if sent.mean and score.n:
                look = styles[row.label] | {"markersize": 6}
                axes.errorbar(sent.mean, score.mean, score.deviation or 0, elinewidth=0.7, **look)
                sizes.append(math.log10(sent.mean))
        low, high = math.floor(min(sizes, default=0) - 0.05), math.ceil(max(sizes, default=0) + 0.05)
        axes.set(xscale="log", xlim=(10**low, 10**high))
        axes.set_xticks([10.0**power for power in range(low, high + 1, math.ceil((high - low) / 3))])
        axes.xaxis.set(major_formatter=EngFormatter("B"), minor_formatter=NullFormatter())
        axes.grid(alpha=0.25)
    canvas.legend(figure, {label: styles[label] for label in metered}, linestyle="none")
    return figure


def _sent(entry: Entry) -> float | None:
    if entry.is_external:
        return None
    return float(entry.summary["serialized_bytes_up"] + entry.summary["serialized_bytes_down"])
