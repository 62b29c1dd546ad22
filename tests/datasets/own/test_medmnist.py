import numpy as np
import pytest
from reader_support import load, shades

from hero_flwr.errors import InputError

PARTS = {"train": slice(0, 6), "val": slice(6, 8), "test": slice(8, 12)}
Y = (np.arange(12, dtype=np.uint8) % 3)[:, None]


def save(folder, shape=(28, 28), y=Y, splits=PARTS, **changes):
    """Each image's shade is its position."""
    x = np.arange(12, dtype=np.uint8).reshape(12, *[1] * len(shape)) + np.zeros(shape, np.uint8)
    arrays = {f"{split}_{key}": v[PARTS[split]] for split in splits for key, v in (("images", x), ("labels", y))}
    np.savez_compressed(folder / "set.npz", **{k: v for k, v in (arrays | changes).items() if v is not None})
    return folder / "set.npz"


@pytest.mark.parametrize(
    ("shape", "read"), [((28, 28), (1, 28, 28)), ((28, 28, 3), (3, 28, 28)), ((28, 28, 28), (28, 28, 28))]
)
def test_grey_colour_and_volumes(tmp_path, shape, read):
    data = load("npz", save(tmp_path, shape))
    assert (data.modality, data.x.shape[1:], data.train) == ("image", read, 8)
    assert shades(data) == list(range(12)) and data.y.tolist() == Y.ravel().tolist()
    assert "The 2 validation samples are used for training." in data.notes


def test_validation_is_the_test_split_if_there_is_no_other(tmp_path):
    data = load("npz", save(tmp_path, splits=("train", "val")))
    assert shades(data)[data.train :] == [6, 7]


def test_chestmnist_is_multilabel(tmp_path):
    y = np.random.default_rng(0).integers(0, 2, (12, 14), np.uint8)
    data = load("npz", save(tmp_path, y=y))
    assert data.inputs.metric == "ap" and np.array_equal(data.y, y)


@pytest.mark.parametrize("form", ["{x}_{split}", "{split}_{x}", "{x}{split}"])
def test_other_spellings_of_the_keys(tmp_path, form):
    parts = {"Train": slice(0, 8), "Test": slice(8, 12)}
    arrays = {form.format(x=x, split=split): Y[part] for x in "xy" for split, part in parts.items()}
    np.savez(tmp_path / "set.npz", **arrays)
    assert load("npz", tmp_path / "set.npz").train == 8


def test_validation_beside_x_train_is_left_out_as_released(tmp_path):
    np.savez(tmp_path / "set.npz", x_train=Y[:8], y_train=Y[:8], x_val=Y[8:], y_val=Y[8:])
    assert "Arrays left out: x_val, y_val." in load("npz", tmp_path / "set.npz").notes


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"val_labels": None}, "no y_val"),
        ({"val_images": None}, "no x_val"),
        ({"test_labels": None}, "no y_test"),
        ({"test_labels": Y[:3]}, "one entry for each"),
        ({"train_data": Y}, "either could be x_train"),
    ],
)
def test_incomplete_files(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        load("npz", save(tmp_path, **changes))
