"""Runs whose settings name the same code, while the code itself differs. They are never averaged together."""

import os
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from hero_flwr.errors import listing

if TYPE_CHECKING:
    from hero_flwr.reports.entries import Entry

SECTIONS = ("method", "model", "dataset")
UNRECORDED = "unrecorded"


def told_apart(entries: Sequence["Entry"]) -> list["Entry"]:
    """Where a name stands for several versions, its entries get a key such as `method.code`, and so separate."""
    marks: dict[Entry, dict[str, str]] = defaultdict(dict)
    for section, versions in _conflicts(entries):
        for version, same in versions.items():
            for entry in same:
                marks[entry][f"{section}.code"] = version
    return [replace(entry, keys=entry.keys | marks[entry]) if entry in marks else entry for entry in entries]


def notes(entries: Sequence["Entry"], out: Path) -> dict[str, list[str]]:
    """What the report says about code, by heading."""

    def folders(same: Sequence["Entry"]) -> str:
        return listing([os.path.relpath(entry.folder, out) for entry in same], 3)

    apart = [
        f"The {section} {same[0].keys[f'{section}.name']} with code={version}: {folders(same)}"
        for section, versions in _conflicts(entries)
        for version, same in versions.items()
    ]
    joined = [
        os.path.relpath(entry.folder, out)
        for section in SECTIONS
        for same in _namesakes(entries, section)
        if _is_one_sweep(same, section)
        for entry in same
        if entry.run and _version(entry, section) == UNRECORDED
    ]
    return {
        "Runs kept apart, as their code differs": apart,
        "Jobs with no record of their code, counted with their sweep's later jobs": list(dict.fromkeys(joined)),
    }


def _conflicts(entries: Sequence["Entry"]) -> Iterator[tuple[str, dict[str, list["Entry"]]]]:
    for section in SECTIONS:
        for same in _namesakes(entries, section):
            versions = defaultdict(list)
            for entry in same:
                versions[_version(entry, section)].append(entry)
            if len(versions) > 1 and not _is_one_sweep(same, section):
                yield section, versions


def _namesakes(entries: Sequence["Entry"], section: str) -> Iterator[list["Entry"]]:
    """The entries that name the same code and files in `section`, if any of them has a digest of that."""

    def names(entry: "Entry") -> Hashable:
        keys = {key: value for key, value in entry.keys.items() if key.startswith(f"{section}.")}
        keys |= {"mods": entry.keys.get("mods")} if section == "method" else {}
        files = (f"{section}.name", "model.weights.", "method.anchors")
        return frozenset(item for item in keys.items() if item[0].startswith(files) or ":" in str(item[1]))

    groups = defaultdict(list)
    for entry in (entry for entry in entries if not entry.is_external):  # those ran none of the named code
        groups[names(entry)].append(entry)
    return (same for same in groups.values() if any(section in (entry.code or ()) for entry in same))


def _version(entry: "Entry", section: str) -> str:
    return (entry.code or {}).get(section, "")[:8] or UNRECORDED


def _is_one_sweep(same: Sequence["Entry"], section: str) -> bool:
    """Whether these are the jobs of one sweep, begun without digests and finished by one version of the code."""
    versions, parents = {_version(entry, section) for entry in same}, {entry.folder.parent for entry in same}
    return len(versions) == 2 and UNRECORDED in versions and [parent.name for parent in parents] == ["jobs"]
