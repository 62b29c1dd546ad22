"""The score against bytes, simulated time and ε. A colour is a method, and a mark or a dash is a condition."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, NullFormatter, NullLocator

from hero_flwr.reports import budgets, canvas, conditions, formats, values
from hero_flwr.reports.runs import Run
from hero_flwr.reports.studies import Column, Row, group
from hero_flwr.reports.tables import lines_of
from hero_flwr.reports.trade_offs import PLAIN, Comparison

Styles = Mapping[str, canvas.Style]
_OF_BYTES = ("codec.", "privacy.secure_sum")
_OF_EPSILON = ("privacy.epsilon=", "privacy.noise=")


class Panel(NamedTuple):
    kind: str
    x: str
    columns: Sequence[Column]
    draw: Callable[[Any, Comparison, Sequence[Column], Styles], dict[str, canvas.Style]]
    """Returns the look of each condition that it drew."""
    caption: str


def panels(one: Comparison) -> list[Panel]:
    """Each shows the conditions that bear on its axis. None are drawn without such a condition."""
    timed, private = ([c for c in one.columns if _measures(c, key)] for key in ("simulated_seconds", "epsilon"))
    is_coded = any(key.startswith(_OF_BYTES) for column in one.columns for key in conditions.of(column.study.agreed))
    metered = [column for column in one.columns if _measures(column, "serialized_bytes_up")]
    found = []
    if metered and (is_coded or timed or private):
        columns = _preferred(one, metered, _OF_BYTES)
        x = "Bytes of training, up and down" if _codes_downloads(columns) else "Bytes uploaded in training"
        found.append(
            Panel("bytes", x, columns, _bytes, "the serialized bytes of a whole run's training, summed over clients")
        )
    if timed:
        columns = _preferred(one, timed, ("network.", *_OF_BYTES))
        found.append(Panel("time", "Simulated time (s)", columns, _time, "simulated time, round by round"))
    if private:
        plain = [column for column in one.columns if column not in private and one.varies_only(column, ())]
        columns = [*private, *plain[: len(plain) == 1]]
        found.append(Panel("epsilon", "Privacy budget ε", columns, _epsilon, "the ε that a whole run spent"))
    return found


def draw(one: Comparison, chosen: Sequence[Panel], styles: Styles) -> tuple[Figure, str]:
    """The figure and its caption."""
    name = formats.score_names(one.columns[0].study.shared["metric"])["accuracy"]
    figure, grid = canvas.panels([""] * len(chosen), "", f"{name} (%)", side=3.4)
    lines = 0
    for axes, panel in zip(grid, chosen, strict=True):
        axes.set(xscale="log", xlabel=panel.x, ylabel=f"{name} (%)")
        axes.grid(alpha=0.25)
        looks = panel.draw(axes, one, panel.columns, styles)
        labels = [canvas.text(label, 36) for label in _told_apart(list(looks))]
        if len(one.columns) > 1 and any(labels):
            handles = [Line2D([], [], color="0.3", **look) for look in looks.values()]
            columns = 2 if len(labels) > 2 and max(map(len, labels)) < 19 else 1
            place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.2, "ncols": columns}
            axes.legend(handles, labels, frameon=False, fontsize=8, columnspacing=1, **place)
            lines = max(lines, math.ceil(sum(1 + label.count("\n") for label in labels) / columns))
    figure.set_figheight(3.1 + 0.17 * lines)
    rows = lines_of([column for panel in chosen for column in panel.columns])
    metered = {row.label: styles[row.label] for row in rows if not row.entries[0].is_external}
    canvas.legend(figure, metered, marker="", linestyle="-", linewidth=3)
    caption = f"{name} on {one.title} against {'; against '.join(panel.caption for panel in chosen)}."
    if any(len(row.finished(column.cell)) > 1 for column in one.columns for row in column.rows):
        caption += " Points are means over seeds, and bars one standard deviation."
    runs = [run for panel in chosen for column in panel.columns for run in column.runs]
    return figure, " ".join([caption, *budgets.privacy(runs)])


def _told_apart(labels: Sequence[str]) -> list[str]:
    """Without the training settings that all have. The table of conditions states those."""
    parts = [label.split(", ") for label in labels]
    common = {part for part in (parts or [[]])[0] if part.startswith("train.") and all(part in own for own in parts)}
    return [", ".join(part for part in own if part not in common) or PLAIN for own in parts]


def _bytes(axes: Any, one: Comparison, columns: Sequence[Column], styles: Styles) -> dict[str, canvas.Style]:
    ways = ["bytes_up", *["bytes_down"] * _codes_downloads(columns)]
    looks, points = _looks(one, columns, linestyle="none"), []
    for column in columns:
        for row in (row for row in column.rows if not row.entries[0].is_external):
            sent = _mean(column, row, lambda run: run.progress[ways].sum(axis=1)).iloc[-1]
            if sent > 0 and (score := values.of(row, column.cell, "accuracy")).n:
                look = looks[one.label(column)] | {"color": styles[row.label]["color"]}
                axes.errorbar(sent, score.mean, score.deviation or 0, elinewidth=0.7, **look)
                points.append((sent, score.mean, row.label))
    for label, own in group(sorted(points), lambda point: point[2]).items():
        axes.plot([x for x, *_ in own], [y for _, y, _ in own], color=styles[label]["color"], linewidth=0.8, alpha=0.6)
    _ticks(axes, EngFormatter("B"))
    return looks


def _time(axes: Any, one: Comparison, columns: Sequence[Column], styles: Styles) -> dict[str, canvas.Style]:
    looks = _looks(one, columns, linewidth=1.3)
    for column in columns:
        for row in (row for row in column.rows if values.of(row, column.cell, "simulated_seconds").n):
            seconds = _mean(column, row, lambda run: run.progress["simulated_seconds"])
            scores = _mean(column, row, lambda run: run.progress["accuracy"])[seconds > 0]
            if len(scores):
                look = looks[one.label(column)] | {"color": styles[row.label]["color"]}
                axes.plot(seconds[scores.index].to_numpy(), scores.to_numpy(), markevery=[len(scores) - 1], **look)
                spread = values.of(row, column.cell, "accuracy").deviation or 0
                axes.errorbar(seconds.iloc[-1], scores.iloc[-1], spread, elinewidth=0.7, color=look["color"])
    _ticks(axes, FuncFormatter(lambda value, _: f"{value:,g}"))
    return looks


def _epsilon(axes: Any, one: Comparison, columns: Sequence[Column], styles: Styles) -> dict[str, canvas.Style]:
    """A line joins the runs that differ only in ε. The runs without privacy stand apart, at ∞."""
    points, plain = [], []
    for column in columns:
        rest = [part for part in one.own(column) if part.startswith(conditions.SECTIONS)]
        for row in column.rows:
            score, spent = (values.of(row, column.cell, key) for key in ("accuracy", "epsilon"))
            if score.n and spent.mean:
                unit = row.finished(column.cell)[0].summary.get("privacy_unit")
                line = ", ".join([f"ε for one {unit}", *(part for part in rest if not part.startswith(_OF_EPSILON))])
                points.append((spent.mean, score, row.label, line))
            elif score.n and not _measures(column, "epsilon") and not row.entries[0].is_external:
                plain.append((score, row.label))
    looks = {line: _look(number) for number, line in enumerate(dict.fromkeys(point[3] for point in points))}
    for (label, line), own in group(sorted(points, key=lambda point: point[0]), lambda point: point[2:]).items():
        means, spreads = [point[1].mean for point in own], [point[1].deviation or 0 for point in own]
        look = looks[line] | {"color": styles[label]["color"], "linewidth": 1.3}
        axes.errorbar([point[0] for point in own], means, spreads, elinewidth=0.7, **look)
    ticks = sorted({float(f"{point[0]:.2g}") for point in points}) or [1.0]
    step = max(2, (ticks[-1] / ticks[0]) ** 0.25)
    for score, label in plain:
        look = {"color": styles[label]["color"], "marker": "*", "markersize": 8}
        axes.errorbar(ticks[-1] * step, score.mean, score.deviation or 0, elinewidth=0.7, **look)
    spaced = ticks[:1]
    for tick in ticks:
        spaced += [tick] * (tick >= spaced[-1] * step**0.5)
    axes.set_xticks(spaced + [ticks[-1] * step] * bool(plain), [*(f"{tick:g}" for tick in spaced), *"∞" * bool(plain)])
    axes.xaxis.set_minor_locator(NullLocator())
    return looks | ({"without privacy": {"marker": "*", "markersize": 8, "linestyle": "none"}} if plain else {})


def _ticks(axes: Any, formatter: Any) -> None:
    low, high = axes.get_xlim()
    steps = (1,) if high / low > 100 else (1, 3) if high / low > 12 else (1, 2, 5)
    axes.xaxis.set(major_locator=LogLocator(subs=steps, numticks=6), major_formatter=formatter)
    axes.xaxis.set_minor_formatter(NullFormatter())


def _mean(column: Column, row: Row, series: Callable[[Run], pd.Series]) -> pd.Series:
    return pd.concat([series(entry.run) for entry in row.finished(column.cell) if entry.run], axis=1).mean(axis=1)


def _look(number: int) -> canvas.Style:
    dashes = ("-", "--", ":", "-.")[number % 4]
    return {"marker": "os^DvPX<>p"[number % 10], "markersize": 5.5, "linestyle": dashes}


def _looks(one: Comparison, columns: Sequence[Column], **changes: Any) -> dict[str, canvas.Style]:
    return {one.label(column): _look(number) | changes for number, column in enumerate(columns)}


def _preferred(one: Comparison, columns: list[Column], prefixes: tuple[str, ...]) -> list[Column]:
    return [column for column in columns if one.varies_only(column, prefixes)] or columns


def _codes_downloads(columns: Sequence[Column]) -> bool:
    return any(column.study.agreed.get("codec.down") for column in columns)


def _measures(column: Column, key: str) -> bool:
    return any(run.recalled["summary"].get(key) for run in column.runs)
