import gzip
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hero_flwr import datasets
from hero_flwr.config import DatasetSettings
from hero_flwr.datasets.own.table_numbers import parse_number, parse_plain_column
from hero_flwr.errors import InputError


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HERO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HERO_OFFLINE", "1")


HEADER = ["age", "heart_rate", "sex", "diagnosis"]
ROWS = [[str(30 + n), f"{60 + n}.5", "fm"[n % 3 == 0], ("bénin", "malin")[n % 2]] for n in range(8)]


def text(rows=(HEADER, *ROWS), delimiter=","):
    return "".join(delimiter.join(row) + "\n" for row in rows)


@pytest.fixture
def load(tmp_path):
    def run(content, label="diagnosis", **options):
        path = tmp_path / f"table{len(list(tmp_path.iterdir()))}.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return datasets.load(DatasetSettings(name="table", path=str(path), label=label, **options))

    return run


def identity(data):
    return data.fingerprint, data.class_names, data.feature_names, data.mean, data.std


def test_values_names_and_training_statistics(load):
    data = load("b,a,k,diagnosis,part\n1,10,7,y,train\n9,90,7,x,Test\n3,30,7,x,train\n", split_column="part")
    assert data.x.tolist() == [[10, 1, 7], [30, 3, 7], [90, 9, 7]]
    assert (data.y.tolist(), data.train, data.class_names) == ([1, 0, 0], 2, ["x", "y"])
    assert (data.feature_names, data.mean, data.std) == (["a", "b", "k"], [20, 2, 7], [10, 1, 1])


SAVED = {
    "semicolons and decimal commas": text(delimiter=";").replace(".", ","),
    "quoted decimal commas": text([[f'"{c}"' for c in row] for row in (HEADER, *ROWS)]).replace(".", ","),
    "tabs": text(delimiter="\t"),
    "bom": text().encode("utf-8-sig"),
    "utf-16": text(delimiter="\t").encode("utf-16"),
    "utf-16 without a mark": text().encode("utf-16-le"),
    "cp1252": text().encode("cp1252"),
    "decomposed accents": text().replace("é", "e\u0301"),
    "gzip": gzip.compress(text().encode()),
    "crlf": text().replace("\n", "\r\n"),
    "cr": text().replace("\n", "\r"),
    "blank rows": "\n" + text().replace("\n", "\n,,,\n \n"),
    "titles": "Ward 3; export, May\nlabel,diagnosis\n\n" + text(),
    "header spelling": text([[" Age", "Heart Rate ", "SEX", "Diagnosis"], *ROWS]),
    "empty columns": text().replace("\n", ",,\n"),
    "numpy's header": "# " + text(),
    "sep line": "sep=;\n" + text(delimiter=";"),
    "pandas index": text([["", *HEADER], *([str(n), *row] for n, row in enumerate(ROWS))]),
    "pandas index, saved twice": text([["Unnamed: 0", *HEADER], *([str(n), *r] for n, r in enumerate(ROWS))]),
    "R row names": text([HEADER, *([str(n), *row] for n, row in enumerate(ROWS, 1))]),
    "identifier": text([["Patient ID", *HEADER], *([f"P{n}", *row] for n, row in enumerate(ROWS))]),
    "column order": text([row[::-1] for row in (HEADER, *ROWS)]),
    "spaces": text([[f'"{c}"' for c in row] for row in (HEADER, *ROWS)], " , "),
    "category spelling": text().replace(",f,", ",F.,", 1).replace(",m,", ",ｍ,", 1),
    "comment, rule, second header, total": text(
        [HEADER, ["---"] * 4, *ROWS[:3], ["# checked"], HEADER, *ROWS[3:], ["Total", "512", "", ""]]
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_the_way_a_file_is_saved_changes_nothing(load, form):
    expected = load(text())
    assert expected.feature_names == ["age", "heart_rate", "sex=f", "sex=m"]
    assert identity(load(SAVED[form])) == identity(expected)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a;y\n1,234;x\n", {}, r"row 2, column a: '1,234'.*dataset.decimal=comma"),
        ("a;y\n1.234;x\n", {}, r"row 2, column a: '1.234'.*dataset.decimal"),
        ("a;y\n1.5;x\n2,5;x\n", {}, r"row 3, column a: '2,5' does not fit.*row 2"),
        ("a,y\n1,x\n\n<5,x\n", {}, r"row 4, column a: '<5' is not a number.*missing_markers"),
        ("a,y\n5 kg,x\n6 kg,x\n", {}, r"row 2, column a: '5 kg' is not a number"),
        ("a,y\n2024-01-02,x\n", {}, r"'2024-01-02'.*dataset.ignore=\[a\]"),
        ("a,y\ninf,x\n", {}, "'inf' is not a number"),
        ("a,y\n1e99,x\n", {}, "too large"),
        ("a,y\n1,x\n2,\n", {}, r"row 3, column y: the empty cell gives no label"),
        ("a,y\n1,x\n2,5,x\n", {}, r"row 3, has 3 cells.*skip_rows=\[3\]"),
        ("a,b,y\n1,2,x\n1,2", {}, "row 3, has 2 cells"),
        ('a,y\n1,"x\n2,z\n', {}, "row 2.*quotation mark"),
        ("a,A,y\n1,2,x\n", {}, "2 columns named a"),
        ("a,,y\n1,2,x\n", {}, "row 2, column 2: '2' is in a column without a name"),
        ("a,y\n1,cat\n2,cat\n3,Cat\n", {}, "row 4, column y: 'Cat'.*'cat' in row 2.*similar_names"),
        ("a;b\n1,5;2,5\n1,5;2,5\n", {}, "no such column; row 1 holds a, b"),
        ("1,2,x\n3,4,z\n", {}, "no such column; row 1 holds 1, 2, x"),
        ("age,y\n1,x\n", {"ignore": "agee"}, "dataset.ignore names agee.*Did you mean age"),
        ("a,y\n1,x\n", {"features": "a,y"}, "lists the label"),
        ("a,y\n1,x\n", {"client_column": "Y"}, "another role"),
        ("y\nx\n", {}, "no column left"),
        ("a,y,s\n1,x,later\n", {"split_column": "s"}, "row 2, column s: 'later' is not a split"),
        ("a,y\n1,x\nNA,x\n", {"missing": "error"}, "row 3, column a: 'NA' is missing"),
        ("a,y\nNA,x\n", {"missing": "drop"}, "Every row"),
        ("a,y\nq,x\n", {"categories": {"a": ["f", "m"]}}, "row 2, column a: 'q' is not in"),
        ("a,y\n" + "".join(f"name{n},x\n" for n in range(12)), {}, "12 different texts"),
        ("a,y\n" + "".join(f"1,{n}.5\n" for n in range(30)), {}, "not classes"),
        ("a,y\n1,опухоль\n".encode("cp1251"), {}, "line 2.*dataset.encoding"),
        ("a,y\n1,x\n", {"encoding": "hex"}, "not a text encoding"),
        ("a,y\n1,x\n", {"delimiter": "ab"}, "dataset.delimiter"),
        (b"PK\x03\x04 and so on", {}, "workbook"),
        ("a,y\n", {}, "no rows"),
        ("", {}, "is empty"),
    ],
)
def test_an_unclear_file_is_refused_with_the_place_and_the_fix(load, content, options, message):
    with pytest.raises(InputError, match=message):
        load(content, label="y", **options)


@pytest.mark.parametrize(
    ("content", "options", "values"),
    [
        ("a;y\n1,234;x\n", {"decimal": "comma"}, [1.234]),
        ("a;y\n1,234;x\n", {"decimal": "point"}, [1234]),
        ("a;y\n1.234;x\n0,5;x\n", {}, [1234, 0.5]),
        ("a,y\n1.234,x\n", {}, [1.234]),
        ("a  y\n−1  x\n", {"delimiter": "space"}, [-1]),
        ("a,y\nkg,\n4,x\n", {"skip_rows": 2}, [4]),
        ("a,y\nYes,x\nFALSE,x\n", {}, [1, 0]),
        ("a,y\n2,x\n-999.0,x\n4,x\n", {"missing_markers": [-999]}, [2, 3, 4]),
        ("a,y\n2,x\n?,x\n4,\n5,x\n", {"missing": "drop"}, [2, 5]),
        ("a,id,y\n2,7,x\n", {"features": "id"}, [7]),
        ("a,y\n1,опухоль\n".encode("cp1251"), {"encoding": "cp1251"}, [1]),
    ],
)
def test_options_settle_what_is_unclear(load, content, options, values):
    assert load(content, label="y", test_share=0, **options).x.ravel().tolist() == pytest.approx(values)


def test_gaps_are_filled_from_training_rows_and_reported(load):
    data = load("a,y,s\n2,x,train\n,x,train\n4,x,train\n99,x,test\nNA,x,test\n", label="y", split_column="s")
    assert data.x.ravel().tolist() == [2, 3, 4, 99, 3]
    assert "2 of 5 in a" in data.notes[0]


def test_a_row_without_any_value_is_left_out(load):
    data = load("a,b,y\n-,-,-\n1,,x\n3,4,x\n", label="y", test_share=0)
    assert (data.x.tolist(), data.class_names) == ([[1, 4], [3, 4]], ["x"])
    assert "every feature: 2" in data.notes[0]


@pytest.mark.parametrize(("cell", "note"), [("2,943", "a decimal comma"), ("2.943", "a thousands separator")])
def test_a_number_settled_by_another_column_is_pointed_out(load, cell, note):
    assert f"column b: '{cell}' is read with {note}" in load(f"a;b;y\n0,5;{cell};x\n", label="y").notes[0]


def test_sites_agree_on_features_through_categories(load):
    options = {"label": "y", "categories": {"Sex": ["M", "F"]}, "test_share": 0}
    first, second = load("sex,age,y\nf,1,x\n", **options), load("y,AGE,Sex\nz,,m\n", **options)
    assert first.feature_names == second.feature_names == ["age", "sex=f", "sex=m"]
    assert (first.x.tolist(), second.x.tolist()) == ([[1, 1, 0]], [[0, 0, 1]])


@pytest.mark.parametrize(
    ("labels", "options", "names"),
    [
        (["10.0", "2.0"], {}, ["2", "10"]),
        (["Stage 10", "stage\xa02"], {}, ["stage 2", "Stage 10"]),
        (["cat", "Cat", "cat", "cat."], {"similar_names": "merge"}, ["cat"]),
        (["a", "A"], {"similar_names": "keep"}, ["A", "a"]),
        (["None", "-", "+"], {}, ["+", "-", "None"]),
    ],
)
def test_class_names(load, labels, options, names):
    content = "a,y\n" + "".join(f"1,{label}\n" for label in labels)
    assert load(content, label="y", **options).class_names == names


def test_a_client_has_the_same_split_in_its_own_file(load):
    rows = [[str(n), "xz"[n % 2], ("NA", "EU", "EU")[n % 3], "old"] for n in range(48)]
    header, options = ["a", "y", "site", "era"], {"client_column": "site", "domain_column": "era"}
    both = load(text([header, *rows]), label="y", **options)
    alone = load(text([header, *rows[::3]]), label="y", **options)
    assert (both.client_names, both.domain_names, both.train) == (["EU", "NA"], ["old"], 36)
    assert both.x[36:][both.clients[36:] == 1].tolist() == alone.x[alone.train :].tolist()


def test_a_folder_or_archive_must_hold_one_table(tmp_path, load):
    folder = tmp_path / "data"
    folder.mkdir()
    with zipfile.ZipFile(folder / "export.zip", "w") as archive:
        archive.writestr("ward/ALL.CSV", text())
    chosen = DatasetSettings(name="table", path=str(folder), label="diagnosis")
    assert identity(datasets.load(chosen)) == identity(load(text()))
    for name in ("a.csv", "b.csv"):
        (folder / name).write_text(text(), "utf-8")
    with pytest.raises(InputError, match=r"a\.csv, b\.csv\. Name one"):
        datasets.load(chosen)


@settings(derandomize=True, database=None, max_examples=60, deadline=None)
@given(st.integers(-(10**12), 10**12), st.sampled_from(["", ",", " ", "\xa0", "'"]))
def test_a_number_reads_the_same_in_each_notation(cents, group):
    written = f"{cents / 100:,.2f}".replace(",", group)
    assert parse_number(written, "point") == cents / 100
    assert parse_number(written.translate(str.maketrans(".,", ",.")), "comma") == cents / 100


@settings(derandomize=True, database=None, max_examples=200, deadline=None)
@given(st.lists(st.text("012.,-+e|", max_size=5), min_size=1, max_size=2), st.sampled_from(["point", "comma"]))
def test_the_fast_path_agrees_with_the_slow_one(cells, decimal):
    quick = parse_plain_column(cells, decimal)
    assert quick is None or quick.tolist() == [parse_number(cell, decimal) for cell in cells]


def test_any_text_gives_finite_data_or_an_explanation(load):
    @settings(derandomize=True, database=None, max_examples=80, deadline=None)
    @given(st.lists(st.lists(st.text('01.,;"-e#é \n', max_size=3), min_size=2, max_size=3), max_size=3))
    def check(rows):
        try:
            data = load(text([["a", "y"], *rows]), label="y")
        except InputError as error:
            assert ".csv" in str(error)
        else:
            assert np.isfinite(data.x).all()

    check()
