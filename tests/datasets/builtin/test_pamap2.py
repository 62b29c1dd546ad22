import numpy as np
import pytest

from hero_flwr import datasets
from hero_flwr.config import DatasetSettings
from hero_flwr.errors import InputError


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HERO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HERO_OFFLINE", "1")


def load(path):
    return datasets.load(DatasetSettings(name="pamap2", path=str(path)))


def write(root, name, activities, signals=1.0):
    rows = np.empty((len(activities), 54))
    rows[:], rows[:, 1], rows[:, 2] = signals, activities, np.nan
    (root / "PAMAP2" / name).parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(root / "PAMAP2" / name, rows, "%.9g")
    return root / "PAMAP2"


def test_windows_labels_and_subjects(tmp_path):
    write(tmp_path, "Protocol/subject105.dat", [24] * 256)
    write(tmp_path, "Protocol/subject108.dat", [0] * 256)
    data = load(write(tmp_path, "Protocol/subject109.dat", np.repeat([12, 0, 3, 17], [384, 128, 128, 256])))
    labels = [data.class_names[label] for label in data.y]
    assert labels == ["ascending stairs", "ascending stairs", "standing", "ironing", "rope jumping"]
    assert (data.x.shape, data.y.tolist(), data.train) == ((5, 9, 3, 256), [8, 8, 3, 11, 0], 4)
    assert (data.client_names, data.clients.tolist()) == (["105", "109"], [1, 1, 1, 1, 0])
    assert "108" in data.notes[0]


def test_columns_are_placed_and_scaled_by_the_subjects_largest_value(tmp_path):
    signals = np.tile(np.arange(54.0), (256, 1))
    signals[7] = np.nan
    write(tmp_path, "Optional/subject101.dat", [9] * 256, -100)
    window = load(write(tmp_path, "Protocol/subject101.dat", [1] * 256, signals)).x[0]
    hand = np.array([4, 5, 6, 10, 11, 12, 13, 14, 15])
    assert window[:, :, 0] == pytest.approx(np.stack([hand, hand + 17, hand + 34], axis=1) / 100)
    assert not window[:, :, 7].any()


def test_refusals(tmp_path):
    root = write(tmp_path, "Protocol/subject101.dat", [1] * 255)
    with pytest.raises(InputError, match="no 256 consecutive rows"):
        load(root)
    (root / "Protocol/subject101.dat").write_text("0 " * 54 + "\n1 2 3")
    with pytest.raises(InputError, match="line 2, is not a row of 54"):
        load(root)
    with pytest.raises(InputError, match="several recordings"):
        load(write(tmp_path, "Copy/subject101.dat", [1]))


def test_real_row(tmp_path, samples):
    row = np.loadtxt(samples / "pamap2/example_row.dat")
    window = load(write(tmp_path, "subject101.dat", [4] * 256, row)).x[0]
    assert window[:, 0, 0].tolist() == [1, 1, 1, -1, 1, -1, 1, -1, -1]
