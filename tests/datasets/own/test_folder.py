import shutil

import numpy as np
import pytest
from PIL import Image

from hero_flwr import datasets
from hero_flwr.config import DatasetSettings
from hero_flwr.datasets.io import images
from hero_flwr.errors import InputError


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HERO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HERO_OFFLINE", "1")


def build(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (12, 9), (len(name), 0, 0)).save(root / name, "PNG")
    return root


def load(path, **options):
    return datasets.load(DatasetSettings(name="folder", path=str(path), **{"size": 8, **options}))


def one(tmp_path, image, name, save=None, **options):
    (tmp_path / "data/cat").mkdir(parents=True, exist_ok=True)
    image.save(tmp_path / "data/cat" / name, **save or {})
    return load(tmp_path / "data", **options)


def test_classes_strays_and_archive(tmp_path):
    names = [f"{label}/{n}.PNG" for label in ("Type 10", "type 2 ") for n in range(4)]
    root = build(tmp_path / "data", *names, "logo.png")
    for stray in ("notes.txt", "Type 10/Thumbs.db", "Type 10/._0.PNG"):
        (root / stray).write_text("stray")
    data = load(root)
    assert (data.class_names, data.x.shape, data.x.dtype) == (["type 2", "Type 10"], (8, 3, 8, 8), np.uint8)
    assert (data.y.tolist(), data.train, data.domains) == ([0, 0, 0, 1, 1, 1, 0, 1], 6, None)
    assert "logo.png, notes.txt" in data.notes[0]
    for kind in ("zip", "gztar"):
        assert load(shutil.make_archive(tmp_path / kind, kind, tmp_path, "data")).fingerprint == data.fingerprint


@pytest.mark.parametrize(
    ("folders", "classes", "domains", "train"),
    [
        ("Train/cat Train/dog val/cat", ["cat", "dog"], [], 2),
        ("train/cat val/cat test/cat", ["cat"], [], 2),
        ("train/art/cat train/photo/dog test/art/cat", ["cat", "dog"], ["art", "photo"], 2),
        ("set/art/train/cat set/photo/test/dog", ["cat", "dog"], ["art", "photo"], 1),
        ("car train", ["car", "train"], [], 2),
        ("train/car train/train test/train", ["car", "train"], [], 2),
        ("train/cat/images train/dog/images", ["cat", "dog"], [], 2),
    ],
)
def test_layouts(tmp_path, folders, classes, domains, train):
    data = load(build(tmp_path / "data", *(f"{folder}/0.png" for folder in folders.split())))
    assert (data.class_names, data.domain_names, data.train) == (classes, domains, train)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("0.png 1.png", "not in class folders"),
        ("train/0.png test/0.png", "Cannot tell the class"),
        ("a/b/c/0.png d/e/f/0.png", "Cannot tell the class"),
        ("train/cat/0.png train/dog/0.png test/0.png", "test/0.png does not lie as deep"),
        ("train/cat/0.png test/Cat/0.png", "cat for training and Cat for testing"),
        ("cat/scan.dcm", "There are no images"),
    ],
)
def test_unclear_layouts(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        load(build(tmp_path / "data", *names.split()))


@pytest.mark.parametrize(
    ("image", "name", "colour"),
    [
        (Image.new("L", (9, 9), 70), "a.bmp", [70, 70, 70]),
        (Image.new("1", (9, 9), 1), "a.png", [255, 255, 255]),
        (Image.new("RGBA", (9, 9), (9, 9, 9, 0)), "a.png", [255, 255, 255]),
        (Image.new("LA", (9, 9), (0, 128)), "a.png", [127, 127, 127]),
        (Image.new("RGB", (9, 9), (10, 20, 30)).quantize(), "a.gif", [10, 20, 30]),
        (Image.new("I;16", (9, 9), 100 * 257), "a.png", [100, 100, 100]),
        (Image.new("F", (9, 9), 0.2), "a.tif", [51, 51, 51]),
        (Image.new("CMYK", (99, 99), (0, 255, 255, 0)), "a.JPG", [255, 0, 0]),
    ],
)
def test_colour_modes(tmp_path, image, name, colour):
    assert one(tmp_path, image, name).x[0, :, 4, 4].tolist() == colour


def test_twelve_bit_images(tmp_path):
    image = Image.new("I;16", (9, 9), 4095)
    assert "dataset.bit_depth=12" in one(tmp_path, image, "a.png").notes[-1]
    data = load(tmp_path / "data", bit_depth=12, channels=1)
    assert data.x.shape == (1, 1, 8, 8) and data.x.min() == 255
    with pytest.raises(InputError, match="outside 0 to 1023"):
        load(tmp_path / "data", bit_depth=10)


def test_exif_rotation(tmp_path):
    pixels, exif = np.zeros((8, 8), np.uint8), Image.Exif()
    pixels[0], exif[0x0112] = 255, 6
    data = one(tmp_path, Image.fromarray(pixels), "a.png", {"exif": exif}, channels=1)
    assert np.array_equal(data.x[0, 0], np.rot90(pixels, -1))


@pytest.mark.parametrize("kept", [0, 50])
def test_a_corrupt_image_is_named(tmp_path, kept):
    bad = build(tmp_path / "data", "cat/0.png", "cat/1.png") / "cat/1.png"
    bad.write_bytes(bad.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"cat/1\.png cannot be read"):
        load(tmp_path / "data")


@pytest.mark.parametrize(("limit", "message"), [("MAX_PIXELS", "Scale it down"), ("MAX_BYTES", "dataset.size")])
def test_limits(tmp_path, monkeypatch, limit, message):
    monkeypatch.setattr(images, limit, 100)
    with pytest.raises(InputError, match=message):
        load(build(tmp_path / "data", "cat/0.png"))


def test_real_pacs(samples):
    data = load(samples / "pacs", test_share=0.2)
    assert data.domain_names == ["art_painting", "cartoon", "photo", "sketch"]
    assert np.bincount((data.domains * 7 + data.y)[data.train :]).tolist() == [2] * 28
    assert data.x[data.domains == 3].mean() > 220 > data.x[data.domains == 2].mean()  # sketches are white
