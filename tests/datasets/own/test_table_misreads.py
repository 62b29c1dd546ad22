"""Tables that would train to a wrong or flattering score, and their honest lookalikes."""

import numpy as np
import pandas as pd
import pytest
import torch
from table_support import NAMES, SMALL, A, B, N, Y, clean, given, read, read_file, saved

import hero_flwr
from hero_flwr import files
from hero_flwr.errors import InputError

pytestmark = pytest.mark.usefixtures("no_pages")
both = pytest.mark.parametrize("form", ["csv", "frame"])
SCATTERED = np.random.default_rng(1).choice(900_000, N, replace=False) + 100_000
SPELLINGS = ["PatientID", "patientid", "MRN", "Patient No.", "record_number", "SubjectKey", "ID Number", "Fallnummer"]
SPELLINGS += ["ClaimID", "icustayid", "USUBJID", "SEQN", "index", "Case #", "N° dossier", "患者编号", "idPaciente"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, SCATTERED) for name in SPELLINGS),
        ("anything", 5000 + np.arange(N)),
        ("anything", 5000 + 10 * np.arange(N)),
        ("anything", [f"AB-{number}" for number in SCATTERED]),
        ("X", 1 + np.arange(N)),
        ("PatientID", [f"{number:,}" for number in SCATTERED]),
        ("PatientId", SCATTERED + 0.5 * (np.arange(N) == 7)),
        ("PatientID", 1.0 * (SCATTERED[np.arange(N) // 4])),
    ],
)
def test_an_identifier_is_left_out_with_a_note(tmp_path, name, values):
    data = read(tmp_path, clean(**{name: values}))
    assert data.feature_names == ["a", "b"]
    assert any("identifiers" in note for note in data.notes)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, SCATTERED) for name in ("income", "amount_paid", "uric_acid", "bid", "lipid")),
        ("year", 1800 + np.arange(N)),
        ("covid", Y[::-1] * (A > 1)),
        ("number_of_visits", np.arange(N) % 13),
        ("visit_no", np.arange(N) % 13),
        ("PT", 10 + np.arange(N) % 13),
        ("cost_per_patient", 10 + np.arange(N) % 13),
        ("animal", [f"species {'abcdefghijklm'[at % 13]}" for at in range(N)]),
        ("stamp", 1_700_000_000 + 86_400 * np.arange(N)),
    ],
)
def test_a_real_feature_is_read_as_without_safeguards(tmp_path, name, values):
    path = saved(tmp_path, clean(**{name: values}))
    assert read_file(path).fingerprint == read_file(path, safeguards=False).fingerprint
    assert not any("group_column" in warning for warning in read_file(path).warnings)


@both
def test_listing_an_identifier_keeps_it(tmp_path, form):
    table = clean(ClaimID=SCATTERED)
    assert read(tmp_path, table, form).feature_names == ["a", "b"]
    assert read(tmp_path, table, form, features=["a", "ClaimID"]).feature_names == ["a", "claimid"]


@pytest.mark.parametrize(
    "values",
    [Y, np.where(Y, "M", "B"), 7 * (np.arange(N) % 20), Y + np.abs(A) / 100, np.where(Y, 1, np.nan)],
    ids=["code", "abbreviation", "finer code", "threshold", "missing for one class"],
)
def test_a_column_that_determines_the_label_is_named(tmp_path, values):
    (warning,) = read(tmp_path, clean(leak=values)).warnings
    assert "Column leak determines the label" in warning
    assert not read(tmp_path, clean(leak=values), ignore=["leak"]).warnings


@both
def test_a_one_hot_copy_of_the_label_is_named(tmp_path, form):
    y = np.arange(N) % 3
    (warning,) = read(tmp_path, clean(label=y, **{f"is{k}": 1 * (y == k) for k in range(3)}), form).warnings
    assert "dataset.ignore=[is0,is1,is2]" in warning


def test_a_strong_predictor_gives_no_warning(tmp_path):
    assert not read(tmp_path, clean(test=np.where(np.arange(N) % 25, Y, 1 - Y), amount=SCATTERED)).warnings


@pytest.mark.parametrize(
    "labels",
    [
        17.5 + np.arange(N) % 11,
        [f"{17 + at % 11},5" for at in range(N)],
        [f"{at % 11}.5 kg" for at in range(N)],
        [f"{at % 11}.5" if at % 20 else "not done" for at in range(N)],
        (50 + 8 * A).round(),
        np.random.default_rng(0).binomial(14, 0.5, N) - 1,
        A,
    ],
)
def test_a_measured_label_is_refused_unless_it_is_meant(tmp_path, labels):
    with pytest.raises(InputError, match=r"regression is not supported.*dataset.labels_as_written=true"):
        read(tmp_path, clean(label=labels))
    assert len(read(tmp_path, clean(label=labels), labels_as_written=True).class_names) == len(set(labels))


@pytest.mark.parametrize("labels", [A, (50 + 8 * A).astype(int)])
def test_a_measured_label_in_a_dataframe_is_refused(tmp_path, labels):
    with pytest.raises(InputError, match="egression is not supported"):
        read(tmp_path, clean(label=labels), "frame")


@pytest.mark.parametrize(
    "labels", [np.arange(N) % 26, 101 + np.arange(N) % 20, np.arange(N) % 5 / 2, np.where(Y, "+", "-"), 2 * Y - 1]
)
def test_numbered_classes_grades_and_signs_are_classes(tmp_path, labels):
    assert len(read(tmp_path, clean(label=labels)).class_names) == len(set(labels))


@both
@pytest.mark.parametrize("marker", [".", "-", "#DIV/0!", "#WERT!", "(blank)", "-999"])
def test_a_placeholder_is_a_missing_label(tmp_path, form, marker):
    table = clean(label=np.where(np.arange(N) % 20 == 7, marker, NAMES))
    with pytest.raises(InputError, match=f"row {9 if form == 'csv' else 7}, column label"):
        read(tmp_path, table, form)
    dropped = read(tmp_path, table, form, missing="drop")
    assert (dropped.class_names, len(dropped.y)) == (["benign", "malignant"], 190)
    assert marker in read(tmp_path, table, form, labels_as_written=True).class_names


def test_a_small_class_with_a_doubtful_name_is_pointed_out(tmp_path):
    (warning,) = read(tmp_path, clean(label=np.where(np.arange(N) % 20, NAMES, "Unknown"))).warnings
    assert "'Unknown' in 10 rows" in warning


def with_totals(table, summary=pd.DataFrame.sum, **words):
    blocks = [table[start : start + 50] for start in range(0, N, 50)]
    rows = [pd.DataFrame([{**summary(block[["a", "b"]]).round(3), **words}]) for block in blocks]
    return pd.concat([part for pair in zip(blocks, rows, strict=True) for part in pair], ignore_index=True)


@both
@pytest.mark.parametrize(
    ("summary", "words"),
    [
        (pd.DataFrame.sum, {"label": "Subtotal"}),
        (pd.DataFrame.sum, {"label": "Zwischensumme"}),
        (pd.DataFrame.sum, {"ward": "North Total"}),
        (pd.DataFrame.mean, {"label": "Average"}),
    ],
)
def test_subtotals_are_left_out(tmp_path, form, summary, words):
    table = clean(ward="north")
    data = read(tmp_path, with_totals(table, summary, **words), form)
    assert data.fingerprint == read(tmp_path, table, form).fingerprint
    assert any("subtotals" in note for note in data.notes)


def test_a_total_that_does_not_add_up_is_refused_with_its_rows(tmp_path):
    table = with_totals(clean(), lambda block: 2 * block.sum(), label="Subtotal")
    with pytest.raises(InputError, match=r"skip_rows=\[52,103,154,205\]"):
        read(tmp_path, table)
    assert "Subtotal" in read(tmp_path, table, keep_totals=True).class_names


def test_total_may_be_a_class(tmp_path):
    data = read(tmp_path, clean(label=np.where(Y, "total", "subtotal")))
    assert (len(data.y), data.class_names, data.warnings) == (N, ["subtotal", "total"], [])


@pytest.mark.parametrize(("labels", "named"), [(Y, "0"), (NAMES, "benign")])
@pytest.mark.parametrize("form", ["csv", "xlsx"])
def test_a_table_without_a_header_keeps_its_first_row(tmp_path, labels, named, form):
    path = saved(tmp_path, clean(label=labels), form, header=False)
    for label in (named, "2"):
        with pytest.raises(InputError, match=r"dataset\.header=false"):
            read_file(path, label=label)
    assert read_file(path, label="2", header=False).fingerprint == read(tmp_path, clean(label=labels)).fingerprint


def test_numbers_may_name_columns(tmp_path):
    assert len(read(tmp_path, clean().set_axis([0, 1, 2], axis=1), label="2").y) == N
    assert len(read(tmp_path, clean().set_axis([2020, 2021, "label"], axis=1)).y) == N


@both
@pytest.mark.parametrize("start", [1_700_000_000, -(10**10), 1_700_000_000 * 10**3, 1_700_000_000 * 10**9])
def test_large_numbers_keep_their_differences(tmp_path, form, start):
    steps = np.arange(N) % 7
    data = read(tmp_path, clean(when=start + steps), form)
    assert data.x[data.positions, 2].tolist() == steps.tolist()
    assert data.offsets == [0, 0, start]


@both
def test_a_model_learns_from_large_numbers_and_its_export_takes_them(tmp_path, form):
    seconds = 1_700_000_000 + 20 * Y + np.arange(N) % 9
    table = pd.DataFrame({"seconds": seconds, "label": NAMES})
    result = hero_flwr.run(SMALL, stream__alpha=100, out=tmp_path / "run", **given(tmp_path, table, form))
    assert result.afa == 100
    hero_flwr.export(result.folder, out=tmp_path / "models")
    assert files.read(tmp_path / "models" / "manifest.json")["inputs"]["dtype"] == "float64"
    model = torch.export.load(tmp_path / "models" / "client-0.pt2").module()
    assert model(torch.tensor(seconds[:, None], dtype=torch.float64)).argmax(1).tolist() == Y.tolist()


@both
def test_all_bad_columns_are_listed_at_once(tmp_path, form):
    table = clean(dose=[f"{value} mg" for value in B], seen=pd.Timestamp("2024-03-01"), level=["<5", "7"] * (N // 2))
    with pytest.raises(InputError, match="3 columns cannot be read") as refusal:
        read(tmp_path, table, form)
    assert all(f"column {name}" in str(refusal.value) for name in ("dose", "seen", "level"))
    assert read(tmp_path, table, form, ignore=["dose", "seen", "level"]).feature_names == ["a", "b"]


@both
@pytest.mark.parametrize(
    "bands",
    [
        ["18-24", "25-34", "35+"],
        ["<18", "18 to 64", "65 and over"],
        ["[0-10)", "[10-20)", "[20-30)"],
        ["$0–$9,999", "$10,000–$49,999", "$50,000+"],
        ["0", "1", "2+"],
        ["1st", "2nd", "3rd"],
        ["20s", "30s", "40s"],
        ["0-6 months", "6-12 months", "1-2 years"],
        ["< 1 year", "2 years", "10+ years"],
        ["0-50k", "50-100k", "100-150k"],
        ["1_good", "2_fair", "3_poor"],
        ["1. never", "2 - often", "3: always"],
        ["1", "2a", "2b"],
        ["4wd", "front", "rear"],
    ],
)
def test_bands_are_categories(tmp_path, form, bands):
    data = read(tmp_path, clean(band=np.array(bands)[np.arange(N) % 3]), form)
    assert sorted(data.feature_names) == sorted(["a", "b", *(f"band={band}" for band in bands)])


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01", "2024-02"],
        ["<5", "7"],
        ["1.5", "2-3"],
        ["5 mg", "10 mg"],
        ["9-May", "10-14"],
        ["7a", "7"],
        ["9:30 am", "1:15 pm"],
    ],
)
def test_dates_limits_and_units_are_no_bands(tmp_path, cells):
    with pytest.raises(InputError, match="is not a number"):
        read(tmp_path, clean(odd=cells * (N // 2)))


def test_each_column_is_accounted_for(tmp_path):
    thirds = np.arange(N) % 3
    table = clean(MRN=SCATTERED, sex=np.where(thirds, "f", "m"), smoker=np.where(thirds, "no", "yes"))
    data = read(tmp_path, table.assign(when=1_700_000_000 + thirds), ignore=["b"])
    assert data.encodings == [
        "a: a number, standardised",
        "sex: 2 categories, one feature for each (f, m)",
        "smoker: yes or no, as 1 or 0",
        "when: a number, less 1700000000, standardised",
        "label: each row's label",
    ]
    assert {
        "Columns left out as identifiers: mrn. dataset.features keeps them.",
        "Columns left out by dataset.ignore: b.",
    } <= set(data.notes)
