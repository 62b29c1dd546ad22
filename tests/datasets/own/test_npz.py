import numpy as np
import pytest

from hero_flwr import datasets
from hero_flwr.config import DatasetSettings
from hero_flwr.errors import InputError


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HERO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HERO_OFFLINE", "1")


Y = np.array([0, 1, 0, 1])
X = np.arange(8.0).reshape(4, 2)


@pytest.fixture
def load(tmp_path):
    def run(options=None, **arrays):
        path = tmp_path / f"data{len(list(tmp_path.iterdir()))}.npz"
        np.savez(path, **arrays)
        return datasets.load(DatasetSettings(name="npz", path=str(path), **options or {}))

    return run


def test_given_split_is_kept_and_scaled_by_its_training_part(load):
    data = load(X_train=X[:2], y_train=Y[:2], X_test=X[2:], y_test=Y[2:], x_val=X)
    assert (data.x.tolist(), data.train, data.modality) == (X.tolist(), 2, "table")
    assert (data.mean, data.std) == ([1, 2], [1, 1])
    assert "x_val" in data.notes[0]


def test_clients_and_domains_follow_their_samples(load):
    number = np.arange(16)
    data = load(x=number, y=number % 2, clients=np.where(number < 8, "s10", "s2"), domains=number * 0 + 3)
    assert (data.client_names, data.domain_names, data.train) == (["s2", "s10"], ["3"], 12)
    assert np.array_equal(data.clients, data.x[:, 0] < 8) and np.array_equal(data.y, data.x[:, 0] % 2)


@pytest.mark.parametrize(
    ("arrays", "names"),
    [
        ({"y": Y * 8.0 + 2}, ["2", "10"]),
        ({"y": Y[:, None]}, ["0", "1"]),
        ({"y": np.eye(2)[Y]}, ["0", "1"]),
        ({"y": np.array([b"Cat ", b"dog"])[Y]}, ["Cat", "dog"]),
        ({"y": Y, "class_names": ["z", "a", "unseen"]}, ["z", "a", "unseen"]),
        ({"y": np.array(["z", "a"])[Y], "class_names": ["z", "a"]}, ["z", "a"]),
    ],
)
def test_labels(load, arrays, names):
    data = load({"test_share": 0}, x=X, **arrays)
    assert (data.class_names, data.y.tolist()) == (names, Y.tolist())


def test_channels_last_images_equal_channels_first(load):
    x = np.random.default_rng(0).integers(0, 256, (4, 3, 8, 9), np.uint8)
    data = load({"test_share": 0}, x=x.transpose(0, 2, 3, 1), y=Y)
    assert np.array_equal(data.x, x) and (data.mean, data.std) == ([0.5], [0.5])
    assert load({"test_share": 0}, x=x, y=Y).fingerprint == data.fingerprint


@pytest.mark.parametrize(
    ("shape", "options", "modality", "result"),
    [
        ((8, 8), {}, "image", (1, 8, 8)),
        ((8, 8), {"modality": "table"}, "table", (64,)),
        ((9, 20), {"modality": "sensor"}, "sensor", (9, 1, 20)),
        ((20, 9), {"modality": "sensor", "channels_last": True}, "sensor", (9, 1, 20)),
        ((8, 8, 5), {"modality": "image", "channels_last": True}, "image", (5, 8, 8)),
        ((6,), {"modality": "text"}, "text", (6,)),
    ],
)
def test_shapes(load, shape, options, modality, result):
    inputs = load(options, x=np.full((4, *shape), 7), y=Y).inputs
    assert (inputs.modality, inputs.shape, inputs.vocabulary) == (modality, result, 8 * (modality == "text"))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"data": X}, "holds data. It needs x and y"),
        ({"x": X.astype(object), "y": Y}, "x is not a plain array"),
        ({"x": X.astype(str), "y": Y}, "must hold numbers"),
        ({"x": X, "y": Y[:3]}, r"y has the shape \(3,\)"),
        ({"x": X[:0], "y": Y[:0]}, "at least one sample"),
        ({"x": X, "y": Y / 2}, r"y\[1\] is 0.5"),
        ({"x": X, "y": X}, "one whole number or name"),
        ({"x": np.where(X == 5, np.nan, X), "y": Y}, "sample 2 has NaN"),
        ({"x": X, "y": Y + 1, "class_names": ["a", "b"]}, r"y\[1\] is 2.*from 0"),
        ({"x": X, "y": Y, "class_names": ["a", "a"]}, "repeats"),
        ({"x_train": X, "y_train": Y, "x_test": X}, "no y_test"),
        ({"x_train": X, "y_train": Y, "clients": Y}, "End the name"),
        ({"x_train": X, "y_train": Y, "x_test": X.astype(np.uint8), "y_test": Y}, "same way"),
        ({"x": np.zeros((4, 9, 20)), "y": Y}, "dataset.modality"),
        ({"x": np.zeros((4, 3, 8, 3)), "y": Y}, "dataset.channels_last"),
        ({"x": np.full((4, 2), 9), "y": Y, "options": {"vocabulary": 9}}, "from 0 to 8"),
    ],
)
def test_refusals(load, arrays, message):
    with pytest.raises(InputError, match=message):
        load(**arrays)


def test_a_file_cut_short(tmp_path):
    np.savez(path := tmp_path / "data.npz", x=X, y=Y)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="not a whole"):
        datasets.load(DatasetSettings(name="npz", path=str(path)))
