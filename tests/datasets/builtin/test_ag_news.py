import numpy as np
import pytest

from hero_flwr import datasets
from hero_flwr.config import DatasetSettings
from hero_flwr.datasets.builtin.ag_news import tokenize
from hero_flwr.errors import InputError


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HERO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HERO_OFFLINE", "1")


def load(path, **options):
    return datasets.load(DatasetSettings(name="ag-news", path=str(path), **options))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "news").mkdir()
    return tmp_path / "news"


def test_tokens():
    assert tokenize('It\'s "U.S.":<br />big;win!') == ["it", "'", "s", "u", ".", "s", ".", "big", "win", "!"]


def test_ids_come_from_training_words_and_only_padding_is_zero(folder):
    (folder / "train.csv").write_text('Class Index,Title,Description\n"2","Goal","goal <pad> at last"\n')
    (folder / "test.csv").write_text('"4","New","goal"\n')
    data = load(folder, length=5)
    assert data.feature_names == ["<pad>", "<unk>", "<cls>", "goal", "at", "last"]
    assert data.x.tolist() == [[2, 3, 3, 1, 4], [2, 1, 3, 0, 0]]
    assert (data.y.tolist(), data.train, data.vocabulary) == ([1, 3], 1, 32_000)
    assert load(folder, vocabulary=4).x.max() == 3


def test_missing_and_foreign_files(folder):
    with pytest.raises(InputError, match=r"no train\.csv or test\.csv"):
        load(folder)
    (folder / "train.csv").write_text('"1","a","b"\n"0","a","b"\n')
    with pytest.raises(InputError, match="row 2, starts with '0'"):
        load(folder)


def test_real_test_file_alone(samples):
    data = load(samples / "ag_news")
    assert (data.x.shape, data.x.dtype) == ((7600, 200), np.int32)
    assert np.bincount(data.y[data.train :]).tolist() == [475] * 4
    assert "Only test.csv" in data.notes[0]
    assert (np.diff((data.x == 0).astype(int)) >= 0).all()
