"""Runs that name the same model and built it in different forms. They are never averaged together."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from hero_flwr.errors import listing

if TYPE_CHECKING:
    from hero_flwr.reports.entries import Entry

_NAMES = ("model.name", "model.clients.", "model.auxiliary")


def told_apart(entries: Sequence["Entry"]) -> list["Entry"]:
    """Where the form matters and differs, entries get the key `model.form`, and so separate."""
    forms = {entry: form for versions in _conflicts(entries) for form, same in versions.items() for entry in same}
    return [replace(e, keys=e.keys | {"model.form": forms[e]}) if e in forms else e for e in entries]


def notes(entries: Sequence["Entry"], out: Path) -> dict[str, list[str]]:
    return {
        "Runs kept apart, as form 1 of a model tops a classifier with a second head and sends frozen parameters": [
            f"The model {same[0].keys['model.name']} with form={form}: "
            + listing([os.path.relpath(entry.folder, out) for entry in same], 3)
            for versions in _conflicts(entries)
            for form, same in versions.items()
        ]
    }


def _conflicts(entries: Sequence["Entry"]) -> Iterator[dict[int, list["Entry"]]]:
    """Only a run of the newer form can tell whether the form matters for its models."""
    groups: dict[object, dict[int, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in (entry for entry in entries if not entry.is_external):
        names = frozenset(item for item in entry.keys.items() if item[0].startswith(_NAMES))
        groups[names][entry.run.record.get("model_form", 1) if entry.run else 2].append(entry)
    for versions in groups.values():
        runs = [entry.run for same in versions.values() for entry in same if entry.run]
        if len(versions) > 1 and any(run.record.get("model_form_matters") for run in runs):
            yield versions
