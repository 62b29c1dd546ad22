import numpy as np
import pandas as pd
import pytest
import torch
from reader_support import SHORT, load, trained
from sklearn.metrics import average_precision_score
from table_support import read_file, saved

import hero_flwr
from hero_flwr import datasets
from hero_flwr.errors import InputError

LABELS = ["fever", "cough"]
RNG = np.random.default_rng(0)
Y = RNG.integers(0, 2, (240, 2))
X = RNG.normal(2 * Y, 1).round(3)
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "fever": Y[:, 0], "cough": Y[:, 1]})


def read(folder, frame, label=LABELS, form="csv", **options):
    return read_file(saved(folder, frame, form), label=label, **options)


def test_the_score_is_the_ap_of_the_exported_model(tmp_path, no_pages):
    frame = FRAME.assign(part=["train"] * 160 + ["test"] * 80, cough=FRAME["cough"].where(FRAME.index % 5 > 0))
    dataset = {"name": "table", "path": str(saved(tmp_path, frame)), "label": LABELS, "split_column": "part"}
    folder, row = trained(tmp_path / "run", dataset, stream__clients=1)
    model = torch.export.load(hero_flwr.export(folder, tmp_path / "models") / "client-0.pt2").module()
    scores, known = model(torch.tensor(X[160:], dtype=torch.float32)).detach().numpy(), np.arange(80) % 5 > 0
    each = [
        average_precision_score(Y[160:, 0], scores[:, 0]),
        average_precision_score(Y[160:, 1][known], scores[known, 1]),
    ]
    assert row["afa"] == pytest.approx(100 * np.mean(each), abs=0.01) and row["afa"] > 80


@pytest.mark.parametrize(
    ("no", "yes", "form"), [("No", "Yes", "csv"), (0.0, 1.0, "csv"), (False, True, "xlsx"), (False, True, "parquet")]
)
def test_spellings_of_a_label(tmp_path, no, yes, form):
    frame = FRAME.assign(**{name: FRAME[name].map({0: no, 1: yes}) for name in LABELS})
    data = read(tmp_path, frame, form=form, test_share=0)
    assert np.array_equal(data.y, Y) and list(data.feature_names) == ["a", "b"] and list(data.class_names) == LABELS


@pytest.mark.parametrize(("separator", "joined"), [("|", "|".join), (",", str), (" ", " ".join)])
def test_one_column_that_lists_labels(tmp_path, separator, joined):
    cells = [joined([name for name, has in zip(LABELS, row, strict=True) if has]) for row in Y]
    data = read(tmp_path, FRAME[["a", "b"]].assign(found=cells), "found", label_separator=separator, test_share=0)
    assert list(data.class_names) == ["cough", "fever"] and np.array_equal(data.y, Y[:, ::-1])


def test_a_list_taken_for_a_class_draws_a_warning(tmp_path):
    frame = FRAME[["a", "b"]].assign(found=["fever", "cough", "fever|cough"] * 80)
    assert "dataset.label_separator" in read(tmp_path, frame, "found").warnings[0]


def test_a_copy_of_one_label_draws_a_warning(tmp_path):
    (warning,) = read(tmp_path, FRAME.assign(code=7 * Y[:, 1])).warnings
    assert "code determines the label, cough" in warning


def test_a_rare_label_reaches_both_splits_and_groups_stay_whole(tmp_path):
    frame = FRAME.assign(cough=(FRAME.index % 80 == 0).astype(int), person=FRAME.index // 2)
    data = read(tmp_path, frame, ignore=["person"])
    assert data.y[data.train :, 1].sum() == 1
    data = read(tmp_path, frame, group_column="person")
    assert not {*data.groups[: data.train]} & {*data.groups[data.train :]}


@pytest.mark.parametrize(
    "arguments",
    [
        {"dataset": FRAME, "label": LABELS},
        {"dataset": (FRAME[["a", "b"]], FRAME[LABELS])},
        {"dataset": (FRAME[["a", "b"]], Y)},
        {"dataset": (X, Y)},
        {"dataset": torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y).float())},
    ],
)
def test_from_python(arguments):
    data = datasets.load(hero_flwr.stream(SHORT, **arguments, dataset__test_share=0.25).dataset)
    assert data.inputs.metric == "ap" and np.array_equal(data.y[data.positions], Y)
    assert np.allclose(data.x[data.positions], X)


def test_nan_in_an_array_is_a_missing_label(tmp_path):
    np.savez(tmp_path / "set.npz", x=X[:2], y=[[1, np.nan], [0, 1]], class_names=LABELS)
    data = load("npz", tmp_path / "set.npz", test_share=0)
    assert data.y.tolist() == [[1, -1], [0, 1]] and list(data.class_names) == LABELS


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"cough": np.where(Y[:, 1], "1", "")}, {}, "no 0 at all"),
        ({"cough": 2 * Y[:, 1] - 1}, {}, "'-1' is not 0, 1"),
        ({"cough": 0, "fever": 0}, {}, "No row .* has a 1"),
        ({}, {"label": ["fever", "Fever"]}, "twice"),
        ({}, {"label": []}, "empty list"),
        ({}, {"label": "fever,cough"}, r"dataset\.label=\[fever,cough\]"),
        ({}, {"features": ["a", "cough"]}, "lists the label, cough"),
        ({}, {"client_column": "cough"}, "another role"),
    ],
)
def test_refusals(tmp_path, changes, options, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, FRAME.assign(**changes), **options)


@pytest.mark.parametrize("overrides", [{"method": "fedproto"}, {"stream.scenario": "class-il"}])
def test_what_needs_classes_is_refused(tmp_path, overrides):
    with pytest.raises(InputError, match="multi-label"):
        trained(tmp_path / "run", (X, Y), **overrides)
