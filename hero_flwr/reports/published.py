"""The papers' figures beside ours, for runs that have every setting that the paper states."""

import re
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

from hero_flwr.config.sections import UNRELIABLE
from hero_flwr.reports import conditions, formats, htfl_tables, runs, values
from hero_flwr.reports.entries import Entry
from hero_flwr.reports.studies import Family
from hero_flwr.reports.tables import Head, NotApplicable, Table, seeds
from hero_flwr.reports.values import Value

_COSTS: dict[str, values.Score] = {way: partial(htfl_tables.per_round, direction=way) for way in ("up", "down")}


@cache
def figures() -> dict[str, Any]:
    return runs.read(Path(__file__).with_name("published.yaml"))


def matches(entry: Entry, block: Mapping[str, Any]) -> bool:
    """The number of samples tells a dataset from a part of it under the same name. The papers have no conditions."""
    known = figures()
    if entry.run is None or entry.is_external or re.sub("[^a-z0-9]", "", entry.data.lower()) != block["data"]:
        return False
    if entry.keys.get("train.replay_bytes") or conditions.of(entry.keys):
        return False
    if any(entry.keys.get(f"stream.{key}") for key in UNRELIABLE):
        return False
    if entry.keys["train.replay"] and entry.keys["method.name"] not in known["may_replay"]:
        return False
    wanted = known["protocols"][block["protocol"]] | block["settings"]
    held = sum(entry.run.audit.get("samples", {}).values())
    return held >= known["samples"][block["data"]] and all(entry.keys.get(key) == wanted[key] for key in wanted)


def beside(family: Family) -> list[Table]:
    names = formats.score_names(family.metric) | {"up": "Up (MiB)", "down": "Down (MiB)"}
    names["best_accuracy_on_test"] = "Best round, selected on test data"
    tables = []
    for column in family.columns:
        for block in figures()["tables"]:
            lines: list[list[str | Value]] = []
            for row in column.rows:
                theirs = block["methods"].get(row.keys["method.name"])
                if theirs and all(matches(entry, block) for entry in row.finished(column.cell)):
                    ours = [values.of(row, column.cell, _COSTS.get(key, key)) for key in block["scores"]]
                    pairs = zip(ours, (Value(*figure) for figure in theirs), strict=True)
                    lines.append([row.label, *(value for pair in pairs for value in pair), seeds(ours)])
            if lines:
                heads = [Head(title, names[key]) for key in block["scores"] for title in ("Ours", "Published")]
                caption = f"Ours beside {block['paper']}'s table {block['table']} on {column.title}."
                note = figures()["notes"][block["paper"]]
                about = [*column.parts, f"table {block['table']}"]
                tables.append(Table(caption, [Head("Method"), *heads, Head("Seeds")], lines, [note], about))
    if not tables:
        raise NotApplicable("no run has the dataset, method and settings of a paper's table.")
    return tables
