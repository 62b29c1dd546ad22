import numpy as np
import pytest

from hero_flwr import datasets
from hero_flwr.config import DatasetSettings
from hero_flwr.datasets.builtin.har import SIGNALS
from hero_flwr.errors import InputError


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HERO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HERO_OFFLINE", "1")


def load(path):
    return datasets.load(DatasetSettings(name="har", path=str(path)))


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "UCI HAR Dataset"
    for split, subject in (("train", 10), ("test", 2)):
        (root / split / "Inertial Signals").mkdir(parents=True)
        (root / split / f"y_{split}.txt").write_text("1\n6\n")
        (root / split / f"subject_{split}.txt").write_text(f"{subject}\n{subject}\n")
        for number, signal in enumerate(SIGNALS):
            row = "".join(f"  {1000 * number + step:.7e}" for step in range(128))
            (root / split / "Inertial Signals" / f"{signal}_{split}.txt").write_text(f"{row}\r\n" * 2)
    return root


def test_each_channel_is_one_signal_in_time(folder):
    data = load(folder)
    assert np.array_equal(data.x[3, :, 0], np.add.outer(1000 * np.arange(9), np.arange(128)))
    assert (data.y.tolist(), data.train) == ([0, 5, 0, 5], 2)
    assert (data.client_names, data.clients.tolist()) == (["2", "10"], [1, 1, 0, 0])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("y_test.txt", "1\n7\n", "row 2: 7 is not an activity"),
        ("y_test.txt", "", "line 1, is not a row"),
        ("subject_test.txt", "1\n", "has 1 rows, but y_test.txt has 2"),
        ("Inertial Signals/body_acc_x_test.txt", "1 " * 128 + "\n1 2", "line 2, is not a row of 128"),
    ],
)
def test_damaged_files(folder, name, content, message):
    (folder / "test" / name).write_text(content)
    with pytest.raises(InputError, match=message):
        load(folder)


def test_real_archive(samples):
    data = load(samples / "uci_har")
    assert (data.x.shape, data.train, len(data.client_names)) == ((2520, 9, 1, 128), 1764, 30)
    assert np.array_equal(data.x[0, :, 0, 64:], data.x[1, :, 0, :64])  # windows overlap by half
