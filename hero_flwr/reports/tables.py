"""A table as data, before it is Markdown, CSV, LaTeX or HTML."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from hero_flwr.reports import budgets, formats, values, weighting
from hero_flwr.reports.studies import Column, Row, group
from hero_flwr.reports.values import Value

HIGHER, LOWER = 1, -1
SPREAD = "mean ± standard deviation over seeds"
ONE_SEED = "one seed"


class NotApplicable(Exception):
    """Why the runs cannot give a table or a figure."""


@dataclass(frozen=True)
class Head:
    title: str
    group: str = ""
    """A heading above it, which neighbours may share."""
    direction: int = 0
    """HIGHER or LOWER is better; with 0, no best is marked."""
    digits: int = 2
    signed: bool = False
    unit: str = ""
    """B, FLOP or s. People read each value in the multiple that suits it, and no best is marked."""

    @property
    def text(self) -> str:
        return self.title + {HIGHER: " ↑", LOWER: " ↓", 0: ""}[self.direction]

    @property
    def name(self) -> str:
        return f"{self.group} {self.title}".strip()


@dataclass
class Table:
    caption: str
    heads: list[Head]
    rows: list[list[str | Value]]
    notes: list[str] = field(default_factory=list)
    about: Sequence[str] = ()
    """The setting that it shows, or the first of several, for its name."""
    name: str = ""
    """The stem of its files."""
    kind: str = ""
    groups: Sequence[str] = ()
    """For each row, the heading that it stands under."""
    group_title: str = "Group"
    ours: Sequence[bool] = ()

    def __post_init__(self) -> None:
        if all(cell.deviation is None for cell in self.cells):
            self.caption = self.caption.replace(SPREAD, ONE_SEED)

    @property
    def breaks(self) -> dict[int, str]:
        """The rows that begin a group, each with its heading."""
        return {i: title for i, title in enumerate(self.groups) if title and (i == 0 or title != self.groups[i - 1])}

    @property
    def numeric(self) -> list[bool]:
        return [any(isinstance(row[i], Value) for row in self.rows) for i in range(len(self.heads))]

    @property
    def cells(self) -> list[Value]:
        return [cell for row in self.rows for cell in row if isinstance(cell, Value)]

    def texts(self) -> list[list[tuple[str, bool]]]:
        """Each cell as people read it, and whether it is the best. One with fewer seeds than the rest says so."""
        most = max((cell.n for cell in self.cells), default=0) if self.heads[-1].title == "Seeds" else 0
        return [[_text(cell, head, most) for cell, head in zip(row, self.heads, strict=True)] for row in self.rows]

    @property
    def legend(self) -> str:
        cells = self.cells
        keys = {
            "Bold is the best of a column.": any(cell.best for cell in cells),
            "A dash is a missing value.": any(cell.mean is None and not cell.status for cell in cells),
            "† Incomplete, as some cells or methods have no result; never counted as best.": any(
                cell.incomplete for cell in cells
            ),
        }
        return " ".join([*self.notes, *(text for text, needed in keys.items() if needed)])


def _text(cell: str | Value, head: Head, most: int) -> tuple[str, bool]:
    if isinstance(cell, str):
        return cell, False
    if cell.mean is None:
        return cell.status or "–", False

    unit, size = formats.scale(cell.mean, head.unit) if head.unit else ("", 1)
    digits = 0 if unit == "B" else head.digits

    def number(value: float) -> str:
        return f"{value / size:{'+' * head.signed}z.{digits}f}".replace("-", "−")

    text = number(cell.mean)
    if cell.interval:
        low, high = cell.interval
        text += f" [{number(low)}, {number(high)}]" + "*" * (low > 0 or high < 0)
    elif cell.deviation is not None and (not unit or round(cell.deviation / size, digits)):
        text += f" ± {cell.deviation / size:.{digits}f}"
    text += f" {unit}" * bool(unit)
    return text + "†" * cell.incomplete + f" (n={cell.n})" * (0 < cell.n < most), cell.best


def seeds(cells: Sequence[str | Value]) -> str:
    counts = [cell.n for cell in cells if isinstance(cell, Value) and cell.n] or [0]
    return str(max(counts)) if min(counts) == max(counts) else f"{min(counts)}–{max(counts)}"


def by_method(
    caption: str,
    rows: Sequence[Row],
    columns: Sequence[tuple[Head, Callable[[Row], Value]]],
    notes: Sequence[str] = (),
    about: Sequence[str] = (),
) -> Table:
    """A line for each method, with the best of each column marked and the number of seeds at the end."""
    filled = []
    for head, value_of in columns:
        found = [value_of(row) for row in rows]
        contest = head.direction and not head.unit and len({value.mean for value in found} - {None}) > 1
        best = values.leaders(found, rows, head.direction) if contest else []
        filled.append([replace(value, best=position in best) for position, value in enumerate(found)])
    lines: list[list[str | Value]] = [
        [row.label, *cells, seeds(cells)] for row, *cells in zip(rows, *filled, strict=True)
    ]
    heads = [Head("Method"), *(head for head, _ in columns), Head("Seeds")]
    groups, ours = [row.heading for row in rows], [row.ours for row in rows]
    return Table(caption, heads, lines, list(notes), about, groups=groups, ours=ours)


def in_column(column: Column, score: values.Score) -> Callable[[Row], Value]:
    """For a table across studies, whose lines stand for the rows of one label."""
    own = {row.label: row for row in column.study.rows}
    return lambda row: values.of(own[row.label], column.cell, score) if row.label in own else Value()


def lines_of(columns: Sequence[Column]) -> list[Row]:
    rows = {row.label: row for column in columns for row in column.study.rows}
    return sorted(rows.values(), key=lambda row: (row.rank, row.upper_bound))


def headings(columns: Sequence[Column]) -> tuple[str, list[str]]:
    """What the columns have in common, for the caption, and the rest, for each one's heading."""
    if len(columns) == 1:
        return columns[0].title, [""]
    common = [part for part in columns[0].parts if all(part in column.parts for column in columns)]
    own = [", ".join(part for part in column.parts if part not in common) or "Other" for column in columns]
    return ", ".join([columns[0].study.subject, *common]), own


def caveats(columns: Sequence[Column]) -> list[str]:
    """What a reader must know before comparing the rows of these columns."""
    studies = group(columns, lambda column: column.study)
    said = group((s for s in studies if s.unequal()), lambda study: study.unequal()[0])
    notes = [
        note if len(same) == len(studies) else f"{'; '.join(study.title for study in same)}: {note}"
        for note, same in said.items()
    ]
    notes += weighting.mixed(row for column in columns for row in column.rows)
    gaps = {
        row.label: None
        for column in columns
        for row in column.rows
        if any(entry.summary["missing_scores"] for entry in row.finished(column.cell))
    }
    if outside := {row.label: None for column in columns for row in column.rows if row.entries[0].is_external}:
        notes.append(
            f"Trained and scored outside hero_flwr: {', '.join(outside)}. "
            "A model or a setting that was not stated may differ from the other rows'."
        )
    notes += [f"Some clients' scores are missing, and left out, for {', '.join(gaps)}."] * bool(gaps)
    notes += budgets.tuning(row for column in columns for row in column.rows)
    runs = [run for column in columns for run in column.runs]
    return notes + budgets.secure_sums(runs) + budgets.privacy(runs)


def score_heads(metric: str, above: str = "") -> dict[str, Head]:
    """HERO's three scores, by their columns in results.csv."""
    names = formats.score_names(metric)
    return {key: Head(names[key], above, LOWER if key == "af" else HIGHER) for key in ("afa", "af", "b10")}
