import pytest
from reader_support import load, picture, shades

from hero_flwr import datasets
from hero_flwr.config import DatasetSettings
from hero_flwr.datasets.split_names import split_name
from hero_flwr.errors import InputError


def build(root, *folders):
    """Two classes of two images below each folder. An image's shade is its folder's position."""
    for shade, folder in enumerate(folders):
        for name in ("cat/0", "cat/1", "dog/0", "dog/1"):
            picture(root / folder / f"{name}.png", shade)
    return root


@pytest.mark.parametrize(
    "folders",
    [
        ("training_set", "test_set"),
        ("Training Data", "Testing Data"),
        ("TrainImages", "ValImages"),
        ("trainset", "testset"),
        ("TRAIN_SIMPLE", "TEST_SIMPLE"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("training_set/training_set", "test_set/test_set"),
        ("train2017", "val2017"),
        ("01-train", "02-hold-out"),
        ("train_val", "test"),
        ("train/images", "eval/images"),
        ("train", "test1"),
        ("train_80", "test_20"),
    ],
)
def test_a_split_is_kept_under_any_spelling(tmp_path, folders):
    data = load("folder", build(tmp_path, *folders), size=8)
    assert (shades(data), data.train) == ([0] * 4 + [1] * 4, 4)
    assert list(data.class_names) == ["cat", "dog"] and not data.domain_names and not data.warnings


@pytest.mark.parametrize("form", ["{site}_{split}", "{split}_set/{site}", "{site}/{split}_set"])
def test_domains_beside_splits(tmp_path, form):
    folders = [form.format(site=site, split=split) for split in ("train", "test") for site in ("oslo", "rome")]
    data = load("folder", build(tmp_path, *folders), size=8)
    assert list(data.domain_names) == ["oslo", "rome"] and data.train == 8
    assert shades(data) == [domain + 2 * (at >= 8) for at, domain in enumerate(data.domains)]


def test_validation_images_join_the_training_split(tmp_path):
    data = load("folder", build(tmp_path, "train_set", "valid_set", "test_set"), size=8)
    assert shades(data)[data.train :] == [2] * 4 and "The validation samples are used for training." in data.notes


@pytest.mark.parametrize("name", ["trainers", "contest", "testis", "valley", "devices", "train_test"])
def test_other_words_are_no_splits(name):
    assert split_name(name) is None


def test_classes_may_be_named_like_splits(tmp_path):
    for name in ("train", "bus", "test tube"):
        picture(tmp_path / name / "0.png", 0)
    assert list(load("folder", tmp_path, size=8).class_names) == ["bus", "test tube", "train"]


def test_a_folder_that_is_no_split_beside_splits(tmp_path):
    build(tmp_path, "training_set", "test_set", "extra")
    with pytest.raises(InputError, match=r"but extra is not.*dataset\.split_names=exact"):
        load("folder", tmp_path, size=8)
    assert len(load("folder", tmp_path, size=8, split_names="exact").domain_names) == 3


def test_a_test_folder_that_becomes_a_domain_draws_a_warning(tmp_path):
    (warning,) = load("folder", build(tmp_path, "learning", "test_set"), size=8).warnings
    assert "test_set is read as a domain" in warning


def test_a_run_that_took_the_splits_for_domains_finds_its_data(tmp_path):
    earlier = load("folder", build(tmp_path, "training_set", "test_set"), size=8, split_names="exact")
    stored = datasets.load_recorded(DatasetSettings(name="folder", path=str(tmp_path), size=8), earlier.fingerprint)
    assert list(stored.domain_names) == ["test_set", "training_set"]
