"""The arguments and the output that commands have in common."""

import sys
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hero_flwr import files
from hero_flwr.config.reading import Keys, parse_overrides
from hero_flwr.errors import InputError, RunError

MOST_WARNINGS = 6
Arguments = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[CONFIG] [KEY=VALUE]...",
        help="A YAML file or a preset, then settings that beat it.",
        show_default=False,
    ),
]
SavedStream = Annotated[Path | None, typer.Option("--stream", help="Reuse a stream that `hero stream` saved.")]
Fresh = Annotated[bool, typer.Option("--fresh", help="Set the old results aside, and start again.")]
StartFrom = Annotated[
    Path | None, typer.Option("--from", metavar="RUN_DIR", help="Start from the state of this finished run.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def split(arguments: Sequence[str] | None) -> tuple[str | None, Keys]:
    """CONFIG, if the first argument is one, and the overrides."""
    rest = list(arguments or ())
    config = rest.pop(0) if rest and ("=" not in rest[0] or Path(rest[0]).is_file()) else None
    keys = parse_overrides(rest)
    for key in keys.keys() & {
        "out",
        "stream",
        "config",
        "progress",
        "kit",
        "detach",
        "dry_run",
        "fresh",
        "from",
        "start_from",
        "only",
        "skip",
        "shard",
        "shards",
        "slurm",
        "estimate",
        "tables",
    }:
        option = f" Use --{key}." if key in ("out", "stream", "fresh", "from", "shard", "slurm", "estimate") else ""
        raise InputError(f"{key} is not a setting.{option}")
    return config, keys


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], numbers_from: int | None = None) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, column in enumerate(columns):
        is_number = numbers_from is not None and position >= numbers_from
        table.add_column(column, justify="right" if is_number else "left", no_wrap=is_number or position == 0)
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    console = Console()
    (console if console.is_terminal else Console(width=160)).print(table)


def print_results(rows: Sequence[Mapping[str, Any]], report: Path, folders: Sequence[str] = ()) -> None:
    """`folders` has one for each row. They are shown if nothing else tells the rows apart."""
    from hero_flwr.reports.formats import number, score_names, size, title

    def cells(row: Mapping[str, Any], keys: Iterable[str]) -> list[str]:
        scores = [number(row.get(key)) for key in keys]
        name = textwrap.fill(title(row), 48, break_long_words=False, break_on_hyphens=False)  # conditions make it long
        return [
            name,
            *([row["folder"]] if is_ambiguous else []),
            *scores,
            size(row["payload_bytes_up"]),
            size(row["payload_bytes_down"]),
        ]

    if is_ambiguous := bool(folders) and len(set(map(title, rows))) < len(rows):
        rows = [{**row, "folder": folder} for row, folder in zip(rows, folders, strict=True)]
    for metric in dict.fromkeys(row["metric"] for row in rows):
        chosen = [row for row in rows if row["metric"] == metric]
        names = {"afa": "AFA", "af": "AF", "b10": "B10", "accuracy": score_names(metric)["accuracy"]}
        if any(row.get("majority_baseline") for row in chosen):
            names["majority_baseline"] = "Majority"
        if any(row.get("epsilon") is not None for row in chosen):
            names["epsilon"] = "Epsilon"
        heads = ["Method", *["Run"] * is_ambiguous, *names.values(), "Up", "Down"]
        print_table(heads, (cells(row, names) for row in chosen), numbers_from=1 + is_ambiguous)
    if any(row.get("epsilon") is not None for row in rows):
        notes = "\n".join(_privacy_notes(report.parent))
        print("\n" + notes.replace("ε", "epsilon").replace("δ", "delta"))  # not every terminal has Greek
    print(f"\nReport: {report.absolute()}")


def _privacy_notes(folder: Path) -> list[str]:
    """`folder` is a run's or a report's."""
    from hero_flwr.reports import budgets
    from hero_flwr.reports.runs import Run

    if (folder / "run.json").exists():
        return budgets.privacy([Run(folder)])
    return list(files.read(folder / "report.json")["privacy"])


def print_warnings(report: Path) -> None:
    """What the report in this folder says above its tables."""
    for title, lines in files.read(report / "report.json")["warnings"].items():
        print(f"{title}:", *lines[:MOST_WARNINGS], *["..."] * (len(lines) > MOST_WARNINGS), sep="\n  ", file=sys.stderr)


@contextmanager
def interrupted(
    message: str = "Interrupted. Finished rounds are saved, and the same command resumes.",
) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise RunError(message) from None
