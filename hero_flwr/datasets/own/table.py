"""A user's table: one sample in each row, and its class in one column."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hero_flwr.datasets.base import Dataset, Reader, Source
from hero_flwr.datasets.io.listings import files_of_kind, only_file
from hero_flwr.datasets.io.typed_tables import EXCEL, PARQUET
from hero_flwr.datasets.names import natural_sorted, numbered, plain, trimmed
from hero_flwr.datasets.own.table_features import Features, categories_of, encoding, missing_markers, read_features
from hero_flwr.datasets.own.table_groups import hold_out_groups, require_one_side
from hero_flwr.datasets.own.table_identifiers import is_identifier, running_numbers, shared_people
from hero_flwr.datasets.own.table_images import image_samples
from hero_flwr.datasets.own.table_labels import AS_WRITTEN, doubtful_classes, placeholders, require_classes
from hero_flwr.datasets.own.table_leaks import label_copies
from hero_flwr.datasets.own.table_multilabel import copies_of_labels, label_matrix, listed_classes
from hero_flwr.datasets.own.table_options import SheetOptions, TableOptions
from hero_flwr.datasets.own.table_sheet import Sheet, read_sheet
from hero_flwr.datasets.own.table_texts import text_samples
from hero_flwr.datasets.own.table_totals import without_totals
from hero_flwr.datasets.splits import SPLIT_WORDS, hold_out, moments, named_split, rarest_label, train_first
from hero_flwr.errors import InputError, listing

_ROLES = ("label", "client_column", "domain_column", "group_column", "split_column")
ENDINGS = tuple(f".{kind}{packed}" for kind in ("csv", "tsv", "tab") for packed in ("", ".gz"))
_WHOLE = re.compile(r"(-?[0-9]+)[.,]0+")


def read(source: Source) -> Dataset:
    options: TableOptions = source.options
    notes: list[str] = []
    sheet = samples_only(read_sheet(table_file(source), options, notes), options, notes)
    return from_sheet(sheet, options, notes, source=source)


def table_file(source: Source) -> Path:
    """In a folder or an archive, a text file goes before a Parquet file or a workbook."""
    is_typed = not files_of_kind(source, ENDINGS) and files_of_kind(source, PARQUET + EXCEL)
    return only_file(source, PARQUET + EXCEL if is_typed else ENDINGS)


def samples_only(sheet: Sheet, options: TableOptions, notes: list[str]) -> Sheet:
    is_checked = options.safeguards and options.has_features and not options.keep_totals
    return without_totals(sheet, notes) if is_checked else sheet


def from_sheet(
    sheet: Sheet,
    options: TableOptions,
    notes: list[str],
    columns_as: Sequence[str] = (),
    whole: Sheet | None = None,
    source: Source | None = None,
) -> Dataset:
    """`columns_as` orders the features. `whole` has the rows that `stream.indices` counts, if `sheet` lacks some.

    Texts and images need the `source`.
    """
    whole, roles = whole or sheet, roles_of(sheet, options)
    columns = feature_columns(sheet, roles, options, notes)
    columns = sorted(columns, key=columns_as.index) if columns_as and options.has_features else columns
    sheet = _with_roles(sheet, roles, options, notes)
    if options.safeguards and not options.labels_as_written and "label" in roles:
        require_classes(sheet, roles["label"])
    offsets: dict[str, float] = {}
    by_column: dict[str, Features] = {}
    if options.has_features:
        by_column = read_features(sheet, columns, options, notes, offsets if options.safeguards else None)
    else:
        sheet = _with_samples(sheet, columns, options, notes)
    sheet, features = _with_values(sheet, by_column, options, notes)
    (y, class_names), (clients, client_names), (domains, domain_names), (groups, _) = (
        numbered(unify_spellings(sheet, roles[role], options, notes)) if role in roles else (None, [])
        for role in _ROLES[:4]
    )
    if y is None:
        y, class_names = label_matrix(sheet, options, notes)
    elif len(class_names) > max(20, len(y) / 2) and not options.labels_as_written:
        raise InputError(
            f"{sheet.path}, column {roles['label']}, has {len(class_names):,} different values in {len(y):,} "
            "rows, so they are not classes, and regression is not supported. Name another dataset.label, "
            f"or group the values. If each is a class, set {AS_WRITTEN}."
            + "".join(f" {hint}" for hint in listed_classes(class_names))
        )
    elif lone := [repr(class_names[label]) for label in np.flatnonzero(np.bincount(y) == 1)]:
        notes.append(f"Classes with a single row, which may be typing errors: {listing(lone)}.")
    is_test = given_split(sheet, roles.get("split_column"), notes)
    counted = _counted_rows(whole, sheet, roles.get("split_column"), is_test)
    strata = rarest_label(y) if options.is_multilabel else y
    if is_test is None and groups is None:
        is_test = hold_out(options.test_share, notes, strata, clients, domains)
    elif is_test is None and groups is not None:
        is_test = hold_out_groups(options.test_share, notes, groups, strata, clients, domains)
    assert is_test is not None
    keys = {name: list(group) for name, group in by_column.items()}
    if options.is_multilabel:
        warnings = copies_of_labels(keys, features, y, class_names)
    else:
        warnings = label_copies(keys, features, y, roles["label"])
        if not options.labels_as_written:
            warnings += doubtful_classes(roles["label"], class_names, y) + listed_classes(class_names)
    if options.features is None:
        warnings += running_numbers(sheet, by_column)
    if groups is None:
        warnings += shared_people(sheet, [name for name in sheet.columns if name not in roles.values()], is_test)
    else:
        require_one_side(sheet, roles["group_column"], groups, is_test)
    notes += _unused_columns(sheet, [*columns, *roles.values(), *label_columns(sheet, options)], options)
    order, train = train_first(is_test)
    if options.has_features:
        x = np.stack([_filled(values[order], train) for values in features.values()], axis=1)
        gaps = np.stack([np.isnan(values[order]) for values in features.values()], axis=1)
        samples = Dataset(
            x,
            y[order],
            train,
            class_names,
            "table",
            *moments(x[:train]),
            feature_names=list(features),
            offsets=[offsets.get(name, 0.0) for name in features] if offsets else (),
            encodings=[encoding(sheet, name, group, offsets.get(name, 0)) for name, group in by_column.items()],
            columns=[{"name": name, "categories": categories_of(name, group)} for name, group in by_column.items()],
            filled=gaps if gaps.any() else None,
        )
    else:
        assert source is not None
        make = text_samples if options.text_column else image_samples
        samples = make(source, sheet, columns, y, class_names, is_test, notes)
    sample_of = {sheet.rows[at]: sample for sample, at in enumerate(order.tolist())}
    return replace(
        samples,
        domains=None if domains is None else domains[order],
        domain_names=domain_names,
        clients=None if clients is None else clients[order],
        client_names=client_names,
        notes=notes,
        warnings=[*warnings, *samples.warnings],
        positions=np.array([sample_of.get(row, -1) for row in counted]),
        groups=None if groups is None else groups[order],
        encodings=[
            *samples.encodings,
            *(f"{name}: labels of 0 or 1" for name in label_columns(sheet, options) if options.is_multilabel),
            *(f"{name}: each row's {role.removesuffix('_column')}" for role, name in roles.items()),
        ],
    )


def _unused_columns(sheet: Sheet, used: Sequence[str], options: TableOptions) -> list[str]:
    """Notes on the columns that the user's own settings leave out."""
    ignored = {sheet.column("dataset.ignore", name) for name in options.ignore}.difference(used)
    is_listed = options.features is not None or not options.has_features
    unlisted = sheet.columns.keys() - ignored - set(used) if is_listed else set()
    cause = "dataset.features does not list them" if options.has_features else "a model sees only the text or the image"
    reasons = {"by dataset.ignore": ignored, f"because {cause}": unlisted}
    return [f"Columns left out {why}: {listing(natural_sorted(names), 30)}." for why, names in reasons.items() if names]


def roles_of(sheet: Sheet, options: TableOptions) -> dict[str, str]:
    """Multi-label data has no column with the role `label`."""
    roles = _ROLES[1:] if options.is_multilabel else _ROLES
    return {role: sheet.column(f"dataset.{role}", wanted) for role in roles if (wanted := getattr(options, role))}


def label_columns(sheet: Sheet, options: TableOptions) -> list[str]:
    return [sheet.column("dataset.label", name) for name in options.labels]


def _counted_rows(whole: Sheet, kept: Sheet, split: str | None, is_test: np.ndarray | None) -> Sequence[int]:
    """The rows that `stream.indices` counts: all but those of a test split, even if they are left out later."""
    if split is None or is_test is None:
        return whole.rows
    test = SPLIT_WORDS[kept.columns[split][int(is_test.argmax())].casefold()]
    cells = zip(whole.rows, whole.columns[split], strict=True)
    return [row for row, cell in cells if SPLIT_WORDS.get(cell.casefold()) != test]


def feature_columns(sheet: Sheet, roles: dict[str, str], options: TableOptions, notes: list[str]) -> list[str]:
    """In the order of their names, so that sites agree whatever the order in their files."""
    labels = set(label_columns(sheet, options))
    key, wanted = (
        ("image_column", [options.image_column]) if options.image_column else ("text_column", options.text_column)
    )
    samples = list(dict.fromkeys(sheet.column(f"dataset.{key}", name) for name in wanted))
    if twice := labels & {*samples, *(name for role, name in roles.items() if role != "label")}:
        raise InputError(f"Column {min(twice)} is dataset.label and has another role too. Keep one.")
    if samples:
        return samples
    ignored = {sheet.column("dataset.ignore", name) for name in options.ignore}
    if options.features is not None:
        names = {sheet.column("dataset.features", name) for name in options.features} - ignored
        if labels & names:
            raise InputError(f"dataset.features lists the label, {min(labels & names)}. Remove it.")
    else:
        names = sheet.columns.keys() - ignored - labels - set(roles.values())
        declared = {sheet.column("dataset.categories", name) for name in options.categories}
        found = [name for name in names - declared if options.safeguards and is_identifier(sheet, name)]
        if identifiers := natural_sorted([*found, *(name for name in names if name.rpartition("_")[2] == "id")]):
            notes.append(f"Columns left out as identifiers: {listing(identifiers)}. dataset.features keeps them.")
        names -= set(identifiers)
    if not names:
        raise InputError(
            f"{sheet.path} has no column left to learn from, once identifiers are left out. "
            "Check dataset.features, dataset.ignore and dataset.delimiter."
        )
    return natural_sorted(names)


def _with_roles(sheet: Sheet, roles: dict[str, str], options: TableOptions, notes: list[str]) -> Sheet:
    """The rows that have a label, and a client, a domain and a split where those are asked for."""
    for role, name in roles.items():
        markers = missing_markers(options) if role == "label" else {""}  # a site may well be called NA
        cells, is_checked = sheet.columns[name], options.safeguards and not options.labels_as_written
        absent = {cell for cell in set(cells) if plain(cell) in markers}
        doubtful = placeholders(cells) - absent if role == "label" and is_checked else set()
        if doubtful and options.missing == "mean":
            sheet = _without(sheet, _blank_rows(sheet, cells, doubtful, markers), "every feature", notes)
            cells = sheet.columns[name]
        absent |= doubtful
        gaps = np.array([cell in absent for cell in cells])
        if gaps.any() and options.missing != "drop":
            index = int(gaps.argmax())
            raise sheet.error(
                name,
                index,
                f"gives no {role.removesuffix('_column')}. Fill it in, or leave out the row with "
                f"dataset.skip_rows=[{sheet.rows[index]}], "
                "or every incomplete row with dataset.missing=drop."
                + f" If it is a class, set {AS_WRITTEN}."
                * (cells[index] in doubtful),
            )
        sheet = _without(sheet, gaps, name, notes)
    return sheet


def _with_samples(sheet: Sheet, columns: list[str], options: TableOptions, notes: list[str]) -> Sheet:
    """The rows that have a text or an image."""
    gaps = np.array([not any(cells) for cells in zip(*(sheet.columns[name] for name in columns), strict=True)])
    if gaps.any() and options.missing == "error":
        raise sheet.error(columns[0], int(gaps.argmax()), "gives no sample. Fill it in, or set dataset.missing=drop.")
    return _without(sheet, gaps, listing(columns), notes)


def _blank_rows(sheet: Sheet, labels: Sequence[str], doubtful: set[str], markers: set[str]) -> np.ndarray:
    """A mask of the rows such as `-,-,-`, whose label is `doubtful` and whose other cells say nothing either."""
    blank = np.array([cell in doubtful for cell in labels])
    for at in np.flatnonzero(blank).tolist():
        row = (cells[at] for cells in sheet.columns.values())
        blank[at] = all(cell in doubtful or plain(cell) in markers for cell in row)
    return blank


def _with_values(
    sheet: Sheet, by_column: dict[str, Features], options: TableOptions, notes: list[str]
) -> tuple[Sheet, Features]:
    features = {name: values for group in by_column.values() for name, values in group.items()}
    gaps = {name: np.isnan(next(iter(group.values()))) for name, group in by_column.items()}
    gaps = {name: mask for name, mask in gaps.items() if mask.any()}
    if not gaps:
        return sheet, features
    if options.missing == "error":
        name, mask = next(iter(gaps.items()))
        others = f" So are values in {listing(list(gaps)[1:], 30)}." * (len(gaps) > 1)
        fix = "Fill it in, or set dataset.missing=mean or drop."
        raise sheet.error(name, int(mask.argmax()), f"is missing.{others} {fix}")
    if options.missing == "mean":
        if len(gaps) == len(by_column) > 1 and (blank := np.logical_and.reduce(list(gaps.values()))).any():
            kept = {name: {key: values[~blank] for key, values in group.items()} for name, group in by_column.items()}
            return _with_values(_without(sheet, blank, "every feature", notes), kept, options, notes)
        counts = listing([f"{mask.sum():,} of {len(mask):,} in {name}" for name, mask in gaps.items()])
        notes.append(f"Missing values are filled with the training mean (dataset.missing): {counts}.")
        return sheet, features
    incomplete = np.logical_or.reduce(list(gaps.values()))
    sheet = _without(sheet, incomplete, listing(list(gaps)), notes)
    return sheet, {name: values[~incomplete] for name, values in features.items()}


def _without(sheet: Sheet, gaps: np.ndarray, columns: str, notes: list[str]) -> Sheet:
    if gaps.all():
        raise InputError(f"Every row of {sheet.path} lacks a value in {columns}. Fill them in, or use other columns.")
    if not gaps.any():
        return sheet
    notes.append(f"Rows left out for a missing value in {columns}: {listing(np.array(sheet.rows)[gaps].tolist())}.")
    return sheet.only((~gaps).tolist())


def _filled(values: np.ndarray, train: int) -> np.ndarray:
    known = values[:train][~np.isnan(values[:train])]
    return np.where(np.isnan(values), np.float32(known.mean(dtype=np.float64) if len(known) else 0), values)


def unify_spellings(sheet: Sheet, name: str, options: SheetOptions, notes: list[str]) -> list[str]:
    """The cells of a column of classes, clients or domains, with one spelling for each."""
    cells = list(map(trimmed, sheet.columns[name]))
    counts = Counter(cells)
    spelling = {cell: cell for cell in counts}
    whole = {cell: match[1] if (match := _WHOLE.fullmatch(cell)) else cell for cell in counts}
    if all(cell.lstrip("-").isdecimal() for cell in whole.values()) and len(set(whole.values())) == len(whole):
        spelling = whole  # exports write 1 as 1.0
    alike = defaultdict(list)
    for cell, _ in counts.most_common() if options.similar_names != "keep" else ():
        alike[plain(whole[cell]).replace(" ", "")].append(cell)
    for usual, *others in alike.values():
        if others and options.similar_names == "error":
            raise sheet.error(
                name,
                cells.index(others[0]),
                f"is nearly the same as {usual!r} in row {sheet.rows[cells.index(usual)]}. Spell them alike, "
                "or set dataset.similar_names=merge or keep.",
            )
        if others:
            notes.append(f"In column {name}, {listing(others)} is read as {usual}.")
            spelling |= dict.fromkeys(others, usual)
    return [spelling[cell] for cell in cells]


def given_split(sheet: Sheet, name: str | None, notes: list[str]) -> np.ndarray | None:
    if name is None:
        return None
    for index, cell in enumerate(sheet.columns[name]):
        if cell.casefold() not in SPLIT_WORDS:
            raise sheet.error(name, index, "is not a split. Write train, val or test.")
    return named_split(sheet.columns[name], notes)


READERS = [
    Reader(
        "table",
        read,
        "Your own CSV, TSV, Parquet or Excel file; dataset.label names the column of classes",
        "table",
        "a CSV, TSV, Parquet or .xlsx file",
        options=TableOptions,
        version=4,
        earlier={"safeguards": False},
    )
]
