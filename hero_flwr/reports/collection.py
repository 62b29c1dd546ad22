"""The files of a report of several runs."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hero_flwr import files
from hero_flwr.errors import InputError
from hero_flwr.reports import code_versions, comparisons, contents, markup, model_forms, overview, studies
from hero_flwr.reports.entries import Entry


def render(entries: Sequence[Entry], out: Path) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The content of report.json, and every other file but results.csv by its path."""
    families, runs = studies.arrange(entries), [entry.run for entry in entries if entry.run]
    sections, warnings = contents.sections(families), _warnings(entries, families, out)
    tables = [table for section in sections for table in section.tables]
    made = {
        "report.html": overview.html(sections, runs, warnings).encode(),
        "report.md": overview.markdown(sections, warnings).encode(),
        "tables.tex": markup.latex_document(tables).encode(),
        "paired.csv": files.csv_bytes(comparisons.all_pairs(families)),
    }
    for table in tables:
        forms = {"md": markup.markdown(table).encode(), "csv": markup.csv(table), "tex": markup.latex(table).encode()}
        made |= {f"tables/{table.name}.{suffix}": content for suffix, content in forms.items()}
    for picture in (picture for section in sections for picture in section.pictures):
        made |= {f"figures/{picture.name}.png": picture.png, f"figures/{picture.name}.pdf": picture.pdf}
    details = {
        "runs": [{"folder": os.path.relpath(run.folder, out), **run.recalled} for run in runs],
        "tables": {t.name: {"caption": t.caption, "notes": t.legend, "rows": markup.records(t)} for t in tables},
        "figures": {picture.name: picture.caption for section in sections for picture in section.pictures},
        "left_out": {section.name: section.left_out for section in sections},
        "warnings": warnings,
        "files": list(made),
    }
    return details, made


def remove_stale(out: Path, current: Sequence[str]) -> None:
    """Only tables and figures that the last report listed: anything else there is the user's."""
    with suppress(InputError, TypeError):
        for name in set(files.read(out / "report.json").get("files", ())) - set(current):
            if re.fullmatch(r"(tables|figures)/[a-z0-9-]+\.[a-z]+", name):
                (out / name).unlink(missing_ok=True)


def _warnings(entries: Sequence[Entry], families: Sequence[studies.Family], out: Path) -> dict[str, list[str]]:
    unfinished: dict[Path, str] = {}  # by folder, since a run of no track is in a study of each track
    repeats: dict[Path, str] = {}
    for study in (study for family in families for study in family.studies):
        for row in study.rows:
            for entry in (entry for entry in row.entries if not entry.run):
                place = f"{row.label} on {studies.Column(study, entry.cell).title}, seed {entry.keys['seed']}"
                cause = entry.error.strip().partition("\n")[0]
                unfinished.setdefault(entry.folder, f"{place}: {entry.status}. {cause}".strip())
        repeats |= {entry.folder: os.path.relpath(entry.folder, out) for entry in study.repeats}
    found = {
        f"Jobs without a result ({len(unfinished)})": unfinished,
        f"Runs not counted, as another has their settings and seed ({len(repeats)})": repeats,
    }
    cautions = [text for entry in entries if entry.run for text in entry.run.record.get("warnings", ())]
    sections = {title: list(lines.values()) for title, lines in found.items()} | code_versions.notes(entries, out)
    sections |= model_forms.notes(entries, out)
    return {title: lines for title, lines in (sections | {"Warnings": [*dict.fromkeys(cautions)]}).items() if lines}
