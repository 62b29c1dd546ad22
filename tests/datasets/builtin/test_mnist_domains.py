import struct

import numpy as np
import pytest

from hero_flwr import InputError, datasets
from hero_flwr.config import DatasetSettings

IMAGES = np.random.default_rng(0).integers(0, 256, (90, 28, 28), dtype=np.uint8)
LABELS = np.arange(90, dtype=np.uint8) % 10


def load(name, path, **options):
    return datasets.load(DatasetSettings(name=name, path=str(path), **options))


@pytest.fixture
def root(tmp_path):
    for split, part in (("train", slice(60)), ("t10k", slice(60, None))):
        x, y = IMAGES[part], LABELS[part]
        (tmp_path / f"{split}-images-idx3-ubyte").write_bytes(struct.pack(">4i", 2051, *x.shape) + x.tobytes())
        (tmp_path / f"{split}-labels-idx1-ubyte").write_bytes(struct.pack(">2i", 2049, len(y)) + y.tobytes())
    return tmp_path


def test_each_image_is_turned_once_and_keeps_its_split(root):
    data = load("rotated-mnist", root, angles=[0, 90, 180])
    assert (data.train, data.y.tolist(), data.domain_names) == (60, LABELS.tolist(), ["0°", "90°", "180°"])
    assert np.array_equal(data.x[:, 0], [np.rot90(x, turns) for x, turns in zip(IMAGES, data.domains, strict=True)])
    cells = data.domains * 10 + data.y
    assert (np.bincount(cells[:60]).tolist(), np.bincount(cells[60:]).tolist()) == ([2] * 30, [1] * 30)


def test_clothes_are_turned_as_digits_are_and_keep_their_names(root):
    clothes, digits = load("rotated-fashion-mnist", root), load("rotated-mnist", root)
    assert np.array_equal(clothes.x, digits.x)
    assert (clothes.class_names[1], digits.class_names[1]) == ("Trouser", "1")


def test_the_ink_depends_on_the_domain_alone(root):
    data = load("colored-mnist", root, colors=["red", "#00ffff"])
    inks = np.array([[1, 0, 0], [0, 1, 1]])[data.domains]
    assert np.array_equal(data.x, IMAGES[:, None] * inks[:, :, None, None])
    assert np.bincount((data.domains * 10 + data.y)[:60]).tolist() == [3] * 20


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("rotated-mnist", {"angles": [0, 360]}, "same angle"),
        ("rotated-mnist", {"angles": []}, "dataset.angles"),
        ("colored-mnist", {"colors": ["red", "#f00"]}, "must differ"),
        ("colored-mnist", {"colors": ["black"]}, "black background"),
        ("colored-mnist", {"colors": ["rde"]}, "dataset.colors.*rde"),
    ],
)
def test_bad_domains(root, name, options, message):
    with pytest.raises(InputError, match=message):
        load(name, root, **options)


@pytest.mark.parametrize(("name", "channels"), [("rotated-mnist", 1), ("colored-mnist", 3)])
def test_the_real_test_set_alone(samples, name, channels):
    data = load(name, samples / "mnist")
    assert (data.x.shape, len(data.domain_names)) == ((10_000, channels, 28, 28), 6)
    assert abs(data.train - 7500) < 10 and "not those of the official split" in data.notes[0]
    assert np.ptp(np.bincount(data.domains)) <= 2
