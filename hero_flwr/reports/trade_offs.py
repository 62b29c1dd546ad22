"""Methods under several conditions on the same streams: their scores, and what reaching a target costs."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from hero_flwr.reports import budgets, conditions, final_tables, formats, values
from hero_flwr.reports.entries import Entry
from hero_flwr.reports.layout import Layout
from hero_flwr.reports.runs import Run
from hero_flwr.reports.studies import STREAM, Column, Family, Row, differing, group
from hero_flwr.reports.tables import (
    LOWER,
    SPREAD,
    Head,
    NotApplicable,
    Table,
    caveats,
    in_column,
    lines_of,
    seeds,
)
from hero_flwr.reports.values import Value

DEFAULT_TARGET = 0.9
"""Of the best final score."""
MOST_METHODS, MOST_LINES = 6, 24
_SPENT = {
    "round": Head("Rounds", direction=LOWER, digits=1),
    "bytes_up": Head("Upload", direction=LOWER, unit="B"),
    "bytes_down": Head("Download", direction=LOWER, unit="B"),
    "simulated_seconds": Head("Simulated time", direction=LOWER, unit="s"),
}

PLAIN = "no further condition"


@dataclass(frozen=True)
class Comparison:
    """Columns that share their streams and their model."""

    columns: list[Column]

    @cached_property
    def parts(self) -> list[str]:
        return [part for part in self.columns[0].parts if all(part in column.parts for column in self.columns)]

    @property
    def title(self) -> str:
        return ", ".join([self.columns[0].study.subject, *self.parts])

    @property
    def about(self) -> list[str]:
        """For file names, which stay as they are when a sweep gains conditions."""
        return [part for part in self.parts if not part.startswith(conditions.SECTIONS)]

    @property
    def runs(self) -> list[Run]:
        return [run for column in self.columns for run in column.runs]

    def own(self, column: Column) -> list[str]:
        return [part for part in column.parts if part not in self.parts]

    def label(self, column: Column) -> str:
        return ", ".join(self.own(column)) or PLAIN

    def varies_only(self, column: Column, prefixes: tuple[str, ...]) -> bool:
        """Whether each condition that sets this column apart begins with one of `prefixes`."""
        own = (part for part in self.own(column) if conditions.is_condition(part.partition("=")[0]))
        return all(part.startswith(prefixes) for part in own)


def comparisons(family: Family) -> list[Comparison]:
    """Without conditions, each column stands alone. The columns with the fewest come first."""

    def place(column: Column) -> object:
        keys = column.study.agreed
        stream = {key: keys[key] for key in keys if key.startswith((*STREAM, "model.name")) and keys[key] is not None}
        return column.cell, frozenset(stream.items())

    found = []
    for same in group(family.featured, place).values():
        least = min(len(conditions.of(column.study.agreed)) for column in same)
        same.sort(key=lambda column: len(conditions.of(column.study.agreed)) > least)
        has_conditions = any(conditions.of(column.study.agreed) for column in same)
        found += [Comparison(same)] if has_conditions else [Comparison([column]) for column in same]
    return found


def by_condition(family: Family, layout: Layout) -> list[Table]:
    """A line for each condition, and a column for each method."""
    tables = []
    for one in (one for one in comparisons(family) if len(one.columns) > 1):
        key = final_tables.headline(one.columns[0])
        name = layout.names.get(key, formats.score_names(family.metric)[key])
        for rows in formats.evenly(lines_of(one.columns), MOST_METHODS):
            cells = [[in_column(column, key)(row) for row in rows] for column in one.columns]
            heads = [Head(row.label, digits=layout.digits) for row in rows]
            lines: list[list[str | Value]] = [
                [one.label(column), *line, seeds(line)] for column, line in zip(one.columns, cells, strict=True)
            ]
            caption = f"{name} (%) under each condition on {one.title}: {SPREAD}."
            notes = [*_changed(one), *caveats(one.columns)]
            tables.append(Table(caption, [Head("Condition"), *heads, Head("Seeds")], lines, notes, one.about))
    if not tables:
        raise NotApplicable("it needs runs under several conditions, such as codecs, on the same streams.")
    return tables


def _changed(one: Comparison) -> list[str]:
    """A sentence on the settings that change along with the condition, and that no label shows."""
    shown = {part for column in one.columns for part in column.parts}
    found = []
    for label, rows in group((row for column in one.columns for row in column.rows), lambda row: row.label).items():
        keys = [key for key in differing([row.keys for row in rows]) if not conditions.is_condition(key)]
        stated = [(key, row.keys[key]) for key in keys for row in rows if row.keys.get(key) is not None]
        unshown = dict.fromkeys(key for key, value in stated if formats.setting(key, value) not in shown)
        found += [f"{', '.join(unshown)} for {label}"] * bool(unshown)
    return [f"Settings also differ between conditions: {'; '.join(found)}."] * bool(found)


def to_target(family: Family, layout: Layout) -> list[Table]:
    def is_tracked(run: Run) -> bool:
        return not run.is_external and bool(layout.target or run.config["eval"]["every"])

    tables = [table for one in comparisons(family) if any(map(is_tracked, one.runs)) for table in _target(one, layout)]
    if not tables:
        raise NotApplicable("it needs scores between the ends of stages. Set eval.every=1.")
    return tables


def _target(one: Comparison, layout: Layout) -> list[Table]:
    rows = [(column, row) for column in one.columns for row in column.rows if not row.entries[0].is_external]
    rivals = [(column, row) for column, row in rows if row.competes] or rows
    best = max(values.of(row, column.cell, "accuracy").mean or 0 for column, row in rivals)
    target = layout.target or math.floor(DEFAULT_TARGET * best)
    is_timed = any(run.recalled["summary"].get("simulated_seconds") for run in one.runs)
    spent = {key: head for key, head in _SPENT.items() if is_timed or key != "simulated_seconds"}
    name = formats.score_names(one.columns[0].study.shared["metric"])["accuracy"].replace("Accuracy", "accuracy")
    stage = " of the last stage" * one.columns[0].study.continual
    notes = [
        f"The target is {DEFAULT_TARGET:.0%} of the best method's final test score, rounded down."
        * (not layout.target),
        f"Costs are counted up to the first scored round{stage} that reaches the target, without evaluation.",
        *budgets.privacy(one.runs),
    ]
    tables = []
    for part in formats.evenly(rows, MOST_LINES):
        lines: list[list[str | Value]] = [
            [row.label, *_costs(column, row, target, spent), str(len(row.finished(column.cell)))]
            for column, row in part
        ]
        groups = [one.label(column) if len(one.columns) > 1 else row.heading for column, row in part]
        table = Table(
            f"Costs of reaching {target:g}% {name} on {one.title}: {SPREAD}.",
            [Head("Method"), *spent.values(), Head("Seeds")],
            lines,
            [note for note in notes if note],
            one.about,
            groups=groups,
            group_title="Condition" if len(one.columns) > 1 else "Group",
            ours=[row.ours for _, row in part],
        )
        if any(len(row.finished(column.cell)) > 1 for column, row in part):
            table.notes.append("A row has costs only if every seed reached the target.")
        tables.append(table)
    return tables


def _costs(column: Column, row: Row, target: float, spent: Collection[str]) -> list[Value]:
    """A mean over only the seeds that got there would flatter the method, so there is none."""
    found = [_arrival(entry, target) for entry in row.finished(column.cell)]
    reached = [one for one in found if one is not None]
    if len(reached) < len(found):
        status = f"reached in {len(reached)} of {len(found)}" if reached else "not reached"
        return [Value(status=status)] * len(spent)
    return [values.over(None if math.isnan(one[key]) else float(one[key]) for one in reached) for key in spent]


def _arrival(entry: Entry, target: float) -> pd.Series | None:
    """Earlier stages do not count: their scores are of fewer tasks."""
    assert entry.run
    scores, progress = entry.run.scores(), entry.run.progress
    first = scores[scores["stage"] == scores["stage"].max()]["round"].min()
    enough = progress[(progress.index >= max(1, first)) & (progress["accuracy"] >= target - 1e-9)]
    return enough.assign(round=enough.index).iloc[0] if len(enough) else None
