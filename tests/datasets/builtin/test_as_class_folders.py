import shutil

import pytest
from reader_support import load, picture, shades

from hero_flwr.errors import InputError


def build(root, classes, splits=("train", "test")):
    for number, split in enumerate(splits):
        for shade, name in enumerate(classes):
            for copy in range(2):
                picture(root / split / name / f"{copy}.png", 100 * number + shade)
    return root


@pytest.mark.parametrize(
    ("name", "folders", "labels", "shape"),
    [
        ("cifar10", ["airplane", "Truck"], [0, 9], (3, 32, 32)),
        ("cifar10", ["03", "07"], [3, 7], (3, 32, 32)),
        ("cifar100", ["aquarium fish", "train"], [1, 90], (3, 32, 32)),
        ("mnist", ["0", "7"], [0, 7], (1, 28, 28)),
        ("fashion-mnist", ["Ankle boot", "T-shirt_top"], [9, 0], (1, 28, 28)),
        ("flowers102", ["1", "102"], [0, 101], (3, 64, 64)),
    ],
)
def test_folders_get_the_labels_of_the_original(tmp_path, name, folders, labels, shape):
    build(tmp_path / "in", folders, ("training", "testing"))
    data = load(name, tmp_path / "in")
    assert load(name, shutil.make_archive(tmp_path / "in", "zip", tmp_path / "in")).fingerprint == data.fingerprint
    assert data.x.shape == (8, *shape) and [shade >= 100 for shade in shades(data)] == [False] * 4 + [True] * 4
    assert data.y.tolist() == [labels[shade % 100] for shade in shades(data)]


def test_an_archive_and_a_rotated_set(tmp_path):
    archive = shutil.make_archive(tmp_path / "digits", "zip", build(tmp_path / "in", ["3", "4"]))
    data = load("rotated-mnist", archive, angles=[0, 90])
    assert data.train == 4 and data.y.tolist() == [3 + shade % 100 for shade in shades(data)]
    assert sorted(data.domains) == [0] * 4 + [1] * 4


@pytest.mark.parametrize("name", ["tinyimagenet", "imagenet"])
@pytest.mark.parametrize("splits", [("train", "test"), ("training_set", "validation_set")])
def test_imagenet_under_other_names_of_splits(tmp_path, name, splits):
    data = load(name, build(tmp_path, ["n01443537", "n01629819"], splits), size=8)
    assert (shades(data), data.y.tolist(), data.train) == ([0, 0, 1, 1, 100, 100, 101, 101], [0, 0, 1, 1] * 2, 4)


def test_without_a_test_folder_the_split_is_called_unofficial(tmp_path):
    data = load("cifar10", build(tmp_path, ["cat", "dog"], ["."]))
    assert data.train == 2 and any("no official split" in note for note in data.notes)


@pytest.mark.parametrize(
    ("name", "folders", "message"),
    [
        ("cifar10", ["cat", "plane"], "plane, which are not among"),
        ("cifar10", ["ill", "well"], "dataset.name=folder"),
        ("covidx", ["ill", "well"], "dataset.name=folder"),
    ],
)
def test_other_classes_are_refused(tmp_path, name, folders, message):
    with pytest.raises(InputError, match=message):
        load(name, build(tmp_path, folders))
