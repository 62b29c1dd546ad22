"""HERO's tables. Each takes the studies of continual streams, or raises NotApplicable."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

from hero_flwr.reports import formats, values
from hero_flwr.reports.studies import (
    ALPHA_HARD,
    ANCHORS,
    EASY,
    JOINT_HARD,
    NAMES,
    RHO_HARD,
    Cell,
    Column,
    Family,
    Row,
    Study,
    group,
)
from hero_flwr.reports.tables import (
    HIGHER,
    LOWER,
    SPREAD,
    Head,
    NotApplicable,
    Table,
    by_method,
    caveats,
    headings,
    in_column,
    lines_of,
    score_heads,
    seeds,
)
from hero_flwr.reports.values import Value


def anchors(study: Study) -> Table:
    """Tables 1 and 2."""
    return _named_settings(study, ANCHORS, "Anchor settings")


def single_axis(study: Study) -> Table:
    """Tables 17 and 18."""
    return _named_settings(study, (ALPHA_HARD, RHO_HARD), "Single-axis settings")


def _named_settings(study: Study, cells: Sequence[Cell], what: str) -> Table:
    require_grid(study)
    if not set(cells) & set(study.cells):
        raise NotApplicable(f"no run has one of its settings. {_defined(cells)}")
    table = _scores([Column(study, cell) for cell in cells], what)
    table.notes.insert(0, _defined(cells))
    return table


def other_scores(family: Family) -> list[Table]:
    """Every cell that the two tables above do not hold (appendix M), and table 4, whose columns are studies."""
    rest = [column for column in family.columns if not (column.study.is_grid and column.cell in NAMES)]
    runs = group(rest, lambda column: column.study if column.study.is_grid else None).values()
    return [_scores(part, "Scores", part[0].parts) for columns in runs for part in formats.evenly(columns, 3)]


def _scores(columns: Sequence[Column], what: str, about: Sequence[str] = ()) -> Table:
    subject, above = headings(columns)
    filled = [
        (head, in_column(column, key))
        for column, heading in zip(columns, above, strict=True)
        for key, head in score_heads(column.study.shared["metric"], heading).items()
    ]
    caption = f"{what} on {subject}: {SPREAD}, in percent."
    return by_method(caption, lines_of(columns), filled, caveats(columns), about)


def grid_mean(study: Study, row: Row, key: str) -> Value:
    cells = _covered(study, row)
    return values.over(map(fmean, values.by_seed(row, cells, key)), incomplete=cells != study.grid)


def worst_cell(study: Study, row: Row, key: str) -> Value:
    found = [value for cell in study.grid if (value := values.of(row, cell, key)).n]
    worst = min(found, key=lambda value: value.mean or 0, default=Value())
    return replace(worst, incomplete=0 < len(found) < len(study.grid))


def drop(study: Study, row: Row, key: str) -> Value:
    return values.change(row, JOINT_HARD, EASY, key)


def robustness(study: Study) -> Table:
    """Table 3."""
    require_grid(study)
    names, kinds = _names(study), (("Avg. {}", grid_mean, HIGHER), ("Worst {}", worst_cell, HIGHER))
    columns: list[tuple[Head, Callable[[Row], Value]]] = [
        (Head(title.format(names[key]), direction=direction), partial(function, study, key=key))
        for key in ("afa", "b10")
        for title, function, direction in (*kinds, ("{} drop", drop, LOWER))
    ]
    alphas, rhos = (", ".join(dict.fromkeys(f"{cell[axis]:g}" for cell in study.grid)) for axis in (0, 1))
    notes = [
        f"The grid is α = {alphas} by ρ = {rhos}. Avg. is the mean over its cells, worst is the lowest cell, and drop "
        "is the fall from easy to joint-hard."
    ]
    table = by_method(f"Full-grid robustness on {study.title}: {SPREAD}.", study.rows, columns, notes)
    table.heads.insert(-1, Head("Cells"))
    for line, row in zip(table.rows, study.rows, strict=True):
        line.insert(-1, f"{len(_covered(study, row))}/{len(study.grid)}")
    return table


def construction(study: Study) -> Table:
    """Table 5. Skew does not depend on ρ, nor order on α, so a seed's draw of either counts once."""
    finished = [entry for entry in study.entries if entry.run]
    if not finished:
        raise NotApplicable("no run has finished.")

    def checks(axis: int, keys: Sequence[str]) -> list[list[str | Value]]:
        lines: list[list[str | Value]] = []
        for level in sorted({cell[axis] for cell in study.cells}, reverse=axis == 0):
            streams = {e.run.stream["seed"]: e.summary for e in finished if e.run and e.cell[axis] == level}
            lines.append([f"{level:g}", *(values.over(one[key] for one in streams.values()) for key in keys)])
        return lines

    pairs = itertools.zip_longest(checks(0, ["h_stat"]), checks(1, ["psi_pair", "psi_ref"]))
    lines = [[*(skew or [""] * 2), *(order or [""] * 3)] for skew, order in pairs]
    titles = ("α", "Client skew", "ρ", "Pairwise order mismatch", "Reference-order mismatch", "Seeds")
    return Table(
        f"Construction checks on {study.title}: {SPREAD}.",
        [Head(title, digits=3) for title in titles],
        [[*line, seeds(line)] for line in lines],
        ["Skew is the Jensen-Shannon divergence between clients, in nats. Mismatch is normalised Kendall distance."],
    )


def effects(study: Study) -> Table:
    """Table 6."""
    harder = [cell for cell in NAMES if cell != EASY]
    _require_easy_and(study, harder)
    rows, notes = _pool(study)
    lines: list[list[str | Value]] = []
    for cell in harder:
        changes = [[values.change(row, EASY, cell, key) for row in rows] for key in _changes(study)]
        present = [change for change in changes[0] if change.n]
        means = [values.over((one.mean for one in column), len(present) < len(rows)) for column in changes]
        lines.append([NAMES[cell], *(replace(mean, n=0) for mean in means), str(len(present)), seeds(present)])
    return Table(
        f"Effect signatures on {study.title}: change from the easy setting, mean ± standard deviation over methods.",
        [Head("Setting"), *_changes(study).values(), Head("Methods"), Head("Seeds")],
        lines,
        [_defined(list(NAMES)), *notes],
    )


def best_methods(study: Study) -> Table:
    """Table 7, with the single-axis settings if they were run."""
    require_grid(study)
    if sum(row.competes for row in study.rows) < 2:
        raise NotApplicable("it needs two methods.")
    heads, lines = score_heads(study.shared["metric"]), []
    for cell in [cell for cell in NAMES if cell in study.cells] or study.cells:
        line: list[str | Value] = [study.cell_name(cell)]
        for key, head in heads.items():
            found = [values.of(row, cell, key) for row in study.rows]
            best = values.leaders(found, study.rows, head.direction)
            absent = any(not value.n and row.competes for value, row in zip(found, study.rows, strict=True))
            names = " = ".join(study.rows[position].label for position in best)
            line += [names, replace(found[best[0]], incomplete=absent)] if best else ["", Value()]
        lines.append([*line, seeds(line)])
    pairs = [Head(title, f"Best {head.title}") for head in heads.values() for title in ("Method", "Score")]
    caption = f"Best method in each setting on {study.title}, with its score: {SPREAD}."
    notes = ["An upper bound does not compete."] * any(row.upper_bound for row in study.rows)
    notes += ["An approximation does not compete."] * any(not (row.competes or row.upper_bound) for row in study.rows)
    return Table(caption, [Head("Setting"), *pairs, Head("Seeds")], lines, notes)


def sensitivity(study: Study) -> Table:
    """Table 19."""
    cells = (ALPHA_HARD, RHO_HARD)
    _require_easy_and(study, cells)
    columns: list[tuple[Head, Callable[[Row], Value]]] = [
        (
            replace(head, group=NAMES[cell], direction=LOWER if key == "af" else HIGHER),
            partial(values.change, start=EASY, end=cell, score=key),
        )
        for cell in cells
        for key, head in _changes(study).items()
    ]
    caption = f"Sensitivity on {study.title}: change from the easy setting, {SPREAD}."
    return by_method(caption, study.rows, columns, [_defined([EASY, *cells])])


def sanity(study: Study) -> Table:
    """Table 14. The paper does not say what its deviations are over, so each line does."""
    require_grid(study)
    (rows, notes), names = _pool(study), _names(study)
    afa = {(row, cell): values.of(row, cell, "afa") for row in rows for cell in study.grid}
    means = [[mean for row in rows if (mean := afa[row, cell].mean) is not None] for cell in study.grid]
    gaps = [values.of(row, cell, lambda entry: _gap(entry.summary["afa"], entry.summary["b10"])) for row, cell in afa]
    holes = any(not value.n for value in afa.values())
    checks: dict[str, tuple[str, list[float | None]]] = {
        "Method-separation {afa} gap": ("cells", [max(one) - min(one) if len(one) > 1 else None for one in means]),
        "Easy-to-joint {afa} drop": ("methods", [drop(study, row, "afa").mean for row in rows]),
        "Mean {afa} seed deviation": ("method-cell pairs", [value.deviation for value in afa.values()]),
        "Mean {afa}–{b10} gap": ("method-cell pairs", [value.mean for value in gaps]),
    }
    lines: list[list[str | Value]] = []
    for title, (units, numbers) in checks.items():
        value = values.over(numbers, None in numbers or (holes and units == "cells"))
        lines.append([title.format(**names), replace(value, n=0), f"{value.n} {units}", seeds(list(afa.values()))])
    return Table(
        f"Sanity checks on {study.title}: mean ± standard deviation.",
        [Head("Check"), Head("Value"), Head("Over"), Head("Seeds")],
        lines,
        ["The separation gap is the best method less the worst in a cell.", *notes],
    )


def require_grid(study: Study) -> None:
    if not study.is_grid:
        raise NotApplicable("it needs runs at more than one (α, ρ).")


def _require_easy_and(study: Study, others: Sequence[Cell]) -> None:
    require_grid(study)
    if EASY not in study.cells or not set(others) & set(study.cells):
        raise NotApplicable(f"it needs the easy setting and a harder one. {_defined([EASY, *others])}")


def _pool(study: Study) -> tuple[list[Row], list[str]]:
    """The rows that a mean over methods takes: those that compete, but no method with several budgets or versions."""
    if not any(row.competes for row in study.rows):
        raise NotApplicable("it would average over upper bounds and approximations alone.")
    rows = []
    for planned in group((row for row in study.rows if row.competes), lambda row: row.title).values():
        variants = [row for row in planned if _covered(study, row)] or planned[:1]
        budgets = {frozenset(item for item in row.keys.items() if item[0][:7] != "method.") for row in variants}
        rows += variants * (len(budgets) == 1)
    if not rows:
        raise NotApplicable("it would average over several budgets or versions of a method. Report one of each.")
    omitted = ", ".join(row.label for row in study.rows if row not in rows)
    return rows, [f"Left out, as upper bounds, approximations or variants of one method: {omitted}."] * bool(omitted)


def _covered(study: Study, row: Row) -> list[Cell]:
    return [cell for cell in study.grid if row.finished(cell)]


def _gap(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None else first - second


def _names(study: Study) -> dict[str, str]:
    return formats.score_names(study.shared["metric"])


def _changes(study: Study) -> dict[str, Head]:
    return {key: Head(f"Δ{_names(study)[key]}", signed=True) for key in ("afa", "af", "b10")}


def _defined(cells: Sequence[Cell]) -> str:
    text = ", ".join(f"{NAMES[cell].lower()} is (α={cell[0]:g}, ρ={cell[1]:g})" for cell in cells)
    return f"{text[0].upper()}{text[1:]}."
