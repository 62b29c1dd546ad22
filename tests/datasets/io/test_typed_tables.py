"""Parquet files and Excel workbooks read as the CSV file of the same table does."""

import shutil

import numpy as np
import openpyxl
import pandas as pd
import pytest
from table_support import NAMES, A, N, clean, read, read_file, saved

from hero_flwr.datasets.io import typed_tables
from hero_flwr.errors import InputError

both = pytest.mark.parametrize("form", ["parquet", "xlsx"])
THIRDS = np.arange(N) % 3
MIXED = clean(
    count=pd.array(np.where(THIRDS, THIRDS, None), "Int64"),
    flag=THIRDS == 1,
    ward=pd.Categorical.from_codes(THIRDS, ["east", "north", "süd"]),
    single=np.where(THIRDS, A, np.nan).astype(np.float32),
    ambiguous=1.125 + THIRDS,
)


def identity(data):
    return data.fingerprint, data.class_names, data.feature_names


@both
@pytest.mark.parametrize("index", [False, True])
def test_the_format_changes_nothing(tmp_path, form, index):
    assert identity(read_file(saved(tmp_path, MIXED, form, index=index))) == identity(read(tmp_path, MIXED))


@both
def test_a_zipped_file_is_found(tmp_path, form):
    path = saved(tmp_path, clean(), form)
    archive = shutil.make_archive(tmp_path / "packed", "zip", tmp_path, path.name)
    assert identity(read_file(archive)) == identity(read_file(path))


@both
def test_a_date_is_refused_and_not_read_as_a_number(tmp_path, form):
    with pytest.raises(InputError, match=r"column seen: '2024-03-01.*is not a number"):
        read(tmp_path, clean(seen=pd.Timestamp("2024-03-01")), form)


def test_a_column_of_lists_is_refused_unless_it_is_ignored(tmp_path):
    table = clean(tags=[[1, 2]] * N)
    with pytest.raises(InputError, match="column tags"):
        read(tmp_path, table, "parquet")
    assert read(tmp_path, table, "parquet", ignore=["tags"]).feature_names == ["a", "b"]


@both
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_file_that_is_cut_short_is_refused(tmp_path, form, kept):
    path = saved(tmp_path, clean(), form)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=r"ave it again"):
        read_file(path)


@both
def test_the_size_limit_is_stated(tmp_path, form, monkeypatch):
    monkeypatch.setattr(typed_tables, "MAX_CELLS", 500)
    with pytest.raises(InputError, match="limit of 500 cells"):
        read(tmp_path, clean(), form)


def workbook(path, **sheets):
    with pd.ExcelWriter(path) as book:
        for name, table in sheets.items():
            table.to_excel(book, sheet_name=name, index=False, startrow=2, startcol=1)
            book.sheets[name]["A1"] = "Visits in March"
    return path


def test_the_table_is_found_below_a_title_and_among_other_sheets(tmp_path):
    path = workbook(tmp_path / "book.xlsx", Notes=pd.DataFrame({"by": ["the ward"]}), Data=clean())
    assert identity(read_file(path)) == identity(read(tmp_path, clean()))


def test_two_tables_need_a_choice(tmp_path):
    path = workbook(tmp_path / "book.xlsx", March=clean(), April=clean()[:50])
    with pytest.raises(InputError, match=r"March, April. Name one as dataset\.sheet"):
        read_file(path)
    assert len(read_file(path, sheet="april").y) == 50


@pytest.mark.parametrize(
    ("cell", "value", "message"), [("A5", "=B5*2", "A5, has a formula"), ("C5", "#DIV/0!", "row 5, column label")]
)
def test_a_formula_without_a_result_is_refused(tmp_path, cell, value, message):
    path = saved(tmp_path, clean(label=NAMES), "xlsx")
    book = openpyxl.load_workbook(path)
    book.active[cell] = value
    book.save(path)
    with pytest.raises(InputError, match=message):
        read_file(path)
