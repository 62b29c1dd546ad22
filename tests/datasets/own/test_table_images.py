import shutil

import pandas as pd
import pytest
from reader_support import picture, shades, trained
from table_support import given, read, read_file

from hero_flwr.errors import InputError

COUNT = 24
SHADES = [200 * (at % 2) + at for at in range(COUNT)]
FRAME = pd.DataFrame({"image": [f"scans/Im{at}.png" for at in range(COUNT)], "label": ["dark", "light"] * 12})
IMAGES = {"image_column": "image", "size": 8}


@pytest.fixture
def folder(tmp_path):
    for name, shade in zip(FRAME["image"], SHADES, strict=True):
        picture(tmp_path / "data" / name, shade)
    return tmp_path / "data"


def test_it_trains(folder, no_pages):
    arguments = given(folder, FRAME, "csv", image_column="image", size=16)
    assert trained(folder.parent / "run", **arguments, train__epochs=5)[1]["afa"] == 100


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("scans/Im{}.png", {}),
        (r".\scans\im{}.PNG", {}),
        ("Im{}", {"image_folder": "scans"}),
        ("{folder}/scans/Im{}.png", {}),
    ],
)
def test_each_row_gets_its_file(folder, cell, options):
    frame = FRAME.assign(image=[cell.format(at, folder=folder) for at in range(COUNT)], site=["a"] * 12 + ["b"] * 12)
    data = read(folder, frame, **IMAGES, **options, client_column="site")
    assert sorted(shades(data)) == sorted(SHADES) and data.train < COUNT
    assert data.y.tolist() == [shade >= 200 for shade in shades(data)]
    assert data.clients.tolist() == [shade % 200 >= 12 for shade in shades(data)]


def test_an_archive_and_a_dataframe(folder, monkeypatch):
    expected = read(folder, FRAME, **IMAGES).fingerprint
    assert read_file(shutil.make_archive(folder, "zip", folder), **IMAGES).fingerprint == expected
    monkeypatch.chdir(folder)
    assert read(folder, FRAME, "frame", **IMAGES).fingerprint == expected


def test_a_changed_image_is_read_again(folder):
    FRAME.to_csv(folder / "labels.csv")
    assert 99 not in shades(read_file(folder / "labels.csv", **IMAGES))
    picture(folder / "scans/Im0.png", 99)
    assert 99 in shades(read_file(folder / "labels.csv", **IMAGES))
    (folder / "scans/Im0.png").unlink()
    with pytest.raises(InputError, match=r"row 2, column image.*names no file.*1 of the 24 rows"):
        read_file(folder / "labels.csv", **IMAGES)


def test_one_file_stays_on_one_side(folder):
    twice = pd.concat([FRAME, FRAME])
    with pytest.raises(InputError, match=r"same file.*dataset\.group_column=image"):
        read(folder, twice, **IMAGES)
    data = read(folder, twice, **IMAGES, group_column="image")
    assert not {*shades(data)[: data.train]} & {*shades(data)[data.train :]}


def test_split_folders_in_the_paths_draw_a_warning(tmp_path):
    names = [f"{split}/{at}.png" for split in ("train", "test") for at in range(4)]
    for name in names:
        picture(tmp_path / name, 0)
    data = read(tmp_path, pd.DataFrame({"image": names, "label": [0, 1] * 4}), **IMAGES)
    assert "dataset.split_column" in data.warnings[0]


def test_a_name_that_fits_two_files_is_refused(folder):
    picture(folder / "scans/Im0.jpg", 0)
    with pytest.raises(InputError, match="could be any of"):
        read(folder, FRAME.assign(image=FRAME["image"].str[:-4]), **IMAGES)


@pytest.mark.parametrize("form", ["csv", "frame"])
def test_paths_as_a_feature_name_the_setting(folder, form):
    frame = pd.DataFrame({"image": [f"{at}.png" for at in range(60)], "label": [0, 1] * 30})
    with pytest.raises(InputError, match=r"dataset\.image_column=image"):
        read(folder, frame, form)
