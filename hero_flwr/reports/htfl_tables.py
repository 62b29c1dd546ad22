"""HtFLlib's tables: accuracy, convergence and costs. Their columns are the studies and cells of one dataset."""

from collections.abc import Callable, Sequence
from functools import partial

from hero_flwr.reports import budgets, formats, metrics, values
from hero_flwr.reports.entries import Entry
from hero_flwr.reports.studies import Column, Family, Row, group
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
)
from hero_flwr.reports.values import Value

MOST_COLUMNS = 6


def accuracy(family: Family) -> list[Table]:
    """Tables 1, 2, 4 and 7 to 11, but of the last round."""
    name = formats.score_names(family.metric)["accuracy"]
    tables = []
    for columns in _parts(family.columns):
        table = _across(columns, "accuracy", Head(name, direction=HIGHER), f"{name} (%) after the last round")
        if len(columns) > 1 and len({_apart_from_model(column) for column in columns}) == 1:
            _add_spread(table)
        tables.append(table)
    return tables


def best_accuracy(family: Family) -> list[Table]:
    """The same tables as the paper prints them."""
    name = formats.score_names(family.metric)["accuracy"]
    what = f"{name} (%) of the best round, selected on test data,"
    head = Head("Best on test", direction=HIGHER)
    return [_across(columns, _if_curve("best_accuracy_on_test"), head, what) for columns in _parts(_curved(family))]


def convergence(family: Family) -> list[Table]:
    """The rounds in table 3, which the paper does not define."""
    note = (
        f"A run has converged in the first scored round within {metrics.CONVERGED_WITHIN:g} point of its best, which is"
        " selected on test data. A method that learns little converges early, so no best is marked."
    )
    return [
        _across(columns, _if_curve("converged_round"), Head("Rounds", digits=1), "Rounds to converge", note)
        for columns in _parts(_curved(family))
    ]


def global_test(family: Family) -> list[Table]:
    """Table 6."""
    name, tables = formats.score_names(family.metric)["accuracy"], []

    def gain(entry: Entry) -> float | None:
        before, after = entry.summary["global_accuracy_before"], entry.summary["global_accuracy"]
        return None if before is None or after is None else after - before

    scores: dict[Head, values.Score] = {
        Head("Pretrained"): "global_accuracy_before",
        Head("Last round", direction=HIGHER): "global_accuracy",
        Head("Gain", direction=HIGHER, signed=True): gain,
    }
    for column in family.featured:
        filled = [(head, in_column(column, score)) for head, score in scores.items()]
        if filled := [(head, value) for head, value in filled if any(value(row).n for row in column.rows)]:
            caption = f"{name} (%) on the global test set of {column.title}: {SPREAD}."
            tables.append(by_method(caption, column.study.rows, filled, caveats([column]), column.parts))
    if not tables:
        raise NotApplicable("no run has eval.global_test=true.")
    return tables


def per_round(entry: Entry, direction: str, unit: int = 2**20, evaluation: bool = False) -> float | None:
    """Payload over all clients, for training or for evaluation. What precedes round 1 is in neither."""
    assert entry.run
    if entry.is_external:
        return None
    total = sum(
        row["payload_bytes"]
        for row in entry.run.recalled["carriers"]
        if row["direction"] == direction
        and row["phase"] not in ("describe", "pretrain")
        and (row["phase"] == "eval") == evaluation
    )
    stages = int(entry.summary["tasks"] * entry.summary.get("slowdown", 1) + 0.5)
    return float(total / (stages * entry.summary["rounds"] * unit))


def costs(family: Family) -> list[Table]:
    """Table 5."""
    tables = []
    for column in family.featured:
        largest = max(per_round(entry, "down") or 0 for row in column.rows for entry in row.finished(column.cell))
        name, unit = ("MiB", 2**20) if largest >= 10 else ("KiB", 2**10)
        sent, spent = f"Communication ({name})", "Computation (s)"
        scores: dict[Head, values.Score] = {
            Head("Up", sent, LOWER): partial(per_round, direction="up", unit=unit),
            Head("Down", sent, LOWER): partial(per_round, direction="down", unit=unit),
            Head("Down, to evaluate", sent): partial(per_round, direction="down", unit=unit, evaluation=True),
            Head("Client", spent, LOWER, 3): "client_seconds_per_round",
            Head("Server", spent, LOWER, 3): "server_seconds_per_round",
        }
        note = (
            "Communication is payload, summed over clients, with the exchanges at a stage's ends spread over its "
            "rounds. Times leave out rounds of warm-up, such as the first, "
            "and compare only between runs on one idle machine."
        )
        filled = [(head, in_column(column, score)) for head, score in scores.items()]
        caption = f"Costs of a round on {column.title}: {SPREAD}."
        tables.append(
            by_method(caption, column.study.rows, filled, [note, *budgets.privacy(column.runs)], column.parts)
        )
    return tables


def has_curve(entry: Entry) -> bool:
    return entry.run is not None and len(entry.run.recalled["accuracy_by_round"].keys() - {"0"}) > 1


def _if_curve(key: str) -> values.Score:
    return lambda entry: entry.summary[key] if has_curve(entry) else None


def _curved(family: Family) -> list[Column]:
    columns = [column for column in family.columns if any(map(has_curve, column.study.entries))]
    if not columns:
        raise NotApplicable("only the last round was scored. Set eval.every=1.")
    return columns


def _across(columns: Sequence[Column], score: values.Score, head: Head, what: str, *notes: str) -> Table:
    subject, titles = headings(columns)
    filled: list[tuple[Head, Callable[[Row], Value]]] = [
        (Head(head.title, title, head.direction, head.digits), in_column(column, score))
        for column, title in zip(columns, titles, strict=True)
    ]
    caption = f"{what} on {subject}: {SPREAD}."
    return by_method(caption, lines_of(columns), filled, [*notes, *caveats(columns)], columns[0].parts)


def _apart_from_model(column: Column) -> tuple[str, ...]:
    model = column.study.agreed.get("model.name")
    return tuple(part for part in column.parts if part != model and not part.startswith("model."))


def _parts(columns: Sequence[Column]) -> list[Sequence[Column]]:
    """Columns that differ only in the model share a table. The rest follow, a page's width at a time."""
    by_model = list(group(columns, _apart_from_model).values())
    rest = [same[0] for same in by_model if len(same) == 1]
    parts = [part for same in by_model if len(same) > 1 for part in formats.evenly(same, MOST_COLUMNS + 2)]
    return parts + formats.evenly(rest, MOST_COLUMNS)


def _add_spread(table: Table) -> None:
    """Table 2's Δ."""
    table.heads.insert(-1, Head("Δ"))
    table.notes.insert(0, "Δ is the largest difference between a row's means.")
    for line in table.rows:
        means = [cell.mean for cell in line if isinstance(cell, Value) and cell.mean is not None]
        spread = Value(max(means) - min(means), incomplete=len(means) < len(line) - 2) if len(means) > 1 else Value()
        line.insert(-1, spread)
