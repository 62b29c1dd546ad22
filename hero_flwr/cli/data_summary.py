"""The output of `hero data`."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from hero_flwr.cli.shared import print_table

MOST_ROWS = 100
_OVERVIEW = ("train", "test", "classes", "modality", "shape", "clients", "domains", "fingerprint")


def print_summary(facts: Mapping[str, Any]) -> None:
    """`facts` come from `hero_flwr.data`. Warnings go to standard error, as they do in a run."""
    rows = [(key, facts[key]) for key in _OVERVIEW]
    if facts["vocabulary"]:
        rows.append(("vocabulary", facts["vocabulary"]))
    if facts["majority_baseline"] is not None:
        rows.append(("majority baseline", f"{facts['majority_baseline']:.2f}%"))
    print_table(["Dataset", facts["name"]], rows)
    features = facts["encodings"] or facts["features"]
    lines = features.items() if isinstance(features, Mapping) else features
    described = [[line] if isinstance(line, str) else line for line in lines]
    _section(["Feature", "Encoding"][: max(map(len, described), default=0)], described)
    classes = ["Label", "Positive in train", "Positive in test"] if facts["multilabel"] else ["Class", "Train", "Test"]
    for columns, key in (
        (classes, "class_counts"),
        (["Client", "Train", "Test"], "client_counts"),
        (["Domain", "Train", "Test"], "domain_counts"),
    ):
        _section(columns, [(row["name"], row["train"], row["test"]) for row in facts[key]], numbers_from=1)
    if facts["notes"]:
        print("", *facts["notes"], sep="\n", flush=True)
    for text in facts["warnings"]:
        print(f"Warning: {text}", file=sys.stderr)


def _section(columns: Sequence[str], rows: Sequence[Sequence[object]], numbers_from: int | None = None) -> None:
    if rows:
        print()
        print_table(columns, rows[:MOST_ROWS], numbers_from)
    if len(rows) > MOST_ROWS:
        print(f"There are {len(rows) - MOST_ROWS:,} more. --json lists them all.")
