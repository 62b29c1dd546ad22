"""Every reader of a user's labels refuses a measured quantity, and calls it regression."""

import json

import numpy as np
import pandas as pd
import pytest
from reader_support import SHORT, load, picture
from table_support import read

import hero_flwr
from hero_flwr import datasets
from hero_flwr.config import DatasetSettings
from hero_flwr.errors import InputError

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3))
MEASURED = RNG.normal(50, 12, 200).round(2)
AGES = MEASURED.round().astype(int)


def refused():
    return pytest.raises(InputError, match=r"(?i)regression (is|are) not supported")


def arrays(folder, x, y, **options):
    np.savez(folder / "set.npz", x=x, y=y)
    return load("npz", folder / "set.npz", **options)


@pytest.mark.parametrize("y", [MEASURED, AGES, AGES.astype(float), MEASURED.astype(str), X])
def test_arrays(tmp_path, y):
    with refused():
        arrays(tmp_path, X, y)
    with refused():
        hero_flwr.stream(SHORT, dataset=(X, y))


def test_arrays_that_are_meant_as_classes(tmp_path):
    grades = arrays(tmp_path, X, np.arange(200) % 3 / 2, labels_as_written=True)
    assert sorted(grades.class_names) == ["0", "0.5", "1"]
    assert not arrays(tmp_path, X, np.arange(200) % 50).warnings
    assert "regression" in arrays(tmp_path, np.zeros((200, 8, 8), np.uint8), AGES).warnings[0]


def test_a_run_that_took_ages_for_classes_finds_its_data(tmp_path):
    fingerprint = arrays(tmp_path, X, AGES, labels_as_written=True).fingerprint
    settings = DatasetSettings(name="npz", path=str(tmp_path / "set.npz"))
    assert datasets.load_recorded(settings, fingerprint).fingerprint == fingerprint


@pytest.mark.parametrize("x", [X.tolist(), ["some words"] * 200])
def test_leaf(tmp_path, x):
    (tmp_path / "all.json").write_text(json.dumps({"user_data": {"a": {"x": x, "y": MEASURED.tolist()}}}))
    with refused():
        load("leaf", tmp_path)


@pytest.mark.parametrize("form", ["csv", "frame"])
@pytest.mark.parametrize("options", [{"text_column": "x"}, {"image_column": "x"}, {"label": ["label", "x"]}])
def test_tables(tmp_path, form, options):
    with refused():
        frame = pd.DataFrame({"a": X[:, 0], "x": AGES, "label": MEASURED})
        if form == "frame":
            hero_flwr.stream(SHORT, dataset={"name": frame, "label": "label", **options})
        else:
            read(tmp_path, frame, **options)


def test_folders_named_by_a_measurement(tmp_path):
    for value in MEASURED[:30]:
        picture(tmp_path / str(value) / "0.png", 0)
    with refused():
        load("folder", tmp_path, size=8)
    assert len(load("folder", tmp_path, size=8, labels_as_written=True).class_names) == 30


@pytest.mark.parametrize("options", [{}, {"assays": "solubility"}])
def test_smiles(tmp_path, options):
    pd.DataFrame({"smiles": "CCO", "solubility": MEASURED}).to_csv(tmp_path / "esol.csv", index=False)
    with refused():
        load("smiles", tmp_path / "esol.csv", **options)


def test_pfllib(tmp_path):
    for split in ("train", "test"):
        (tmp_path / split).mkdir()
        np.savez(tmp_path / split / "0.npz", data={"x": X, "y": MEASURED})
    with refused():
        load("pfllib", tmp_path)


def test_a_reader_of_ones_own():
    with refused():
        datasets.Dataset(X, MEASURED, 100, ["value"], "table").check("mine")
