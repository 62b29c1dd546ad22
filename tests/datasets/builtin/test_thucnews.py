import shutil

import numpy as np
import pytest

from hero_flwr import InputError, datasets
from hero_flwr.config import DatasetSettings

TITLES = {"class.txt": "finance\nsports", "train.txt": "股市 Ａ股\t0\n球赛\t1\n", "test.txt": "a股涨\t0\n"}


def load(root, texts=None, encoding="utf-8", **options):
    for name, text in (texts or {}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode(encoding))
    return datasets.load(DatasetSettings(name="thucnews", path=str(root), **options))


def spelt(data):
    return ["".join(data.feature_names[token] for token in row[1:] if token) for row in data.x]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_titles_by_character_with_a_vocabulary_from_training(tmp_path, encoding):
    data = load(tmp_path, TITLES, encoding)
    assert (data.x.shape, data.train, data.class_names) == ((3, 34), 2, ["finance", "sports"])
    assert (spelt(data), data.y.tolist()) == (["股市a股", "球赛", "a股<unk>"], [0, 1, 0])
    assert data.feature_names[2:4] == ["<cls>", "股"] and set(data.x[:, 0]) == {2}


def test_cnews_has_the_label_first(tmp_path):
    texts = {"cnews.train.txt": "财经\t股市 2\n", "cnews.val.txt": "体育\t球赛\t3\n", "cnews.test.txt": "体育\t赛球\n"}
    data = load(tmp_path, texts | {"cnews.vocab.txt": "<PAD>"})
    assert (data.x.shape, data.train, data.class_names) == ((3, 200), 2, ["finance", "sports"])
    assert (spelt(data), data.y.tolist()) == (["股市2", "球赛3", "赛球"], [0, 1, 1])
    with pytest.raises(InputError, match="both cnews and the titles"):
        load(tmp_path, TITLES)


@pytest.mark.parametrize("spell", [str, lambda name: name.encode("gbk").decode("cp437")])
def test_the_original_corpus_even_from_a_zip_that_garbles_its_folders(tmp_path, spell):
    texts = {f"{spell(name)}/{n}.txt": f"{name}\n　　新闻正文" for name in ("财经", "星座") for n in range(4)}
    data = load(tmp_path / "THUCNews", texts | {f"{spell('财经')}/._0.txt": "\0"}, length=5)
    assert (data.train, data.class_names) == (6, ["finance", "horoscopes"])
    assert spelt(data) == [("财经新闻", "星座新闻")[label] for label in data.y]
    archive = shutil.make_archive(tmp_path / "corpus", "zip", tmp_path, "THUCNews")
    assert load(archive, length=5).fingerprint == data.fingerprint


@pytest.mark.parametrize(
    ("change", "encoding", "message"),
    [
        ({"test.txt": "股市\t0\n股市\n"}, "utf-8", r"test\.txt, line 2, is '股市' and not a title"),
        ({"test.txt": "股市\t2"}, "utf-8", "label 2, but .* only the classes 0 to 1"),
        ({"test.txt": ""}, "utf-8", "is empty"),
        ({}, "gbk", "Save it as UTF-8"),
    ],
)
def test_bad_files(tmp_path, change, encoding, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, TITLES | change, encoding)


def test_the_real_titles(samples):
    data = load(samples / "thucnews")
    assert np.bincount(data.y[data.train :]).tolist() == np.bincount(data.y[: data.train]).tolist() == [1000] * 10
    assert (spelt(data)[0], data.class_names[data.y[0]]) == ("体验2d巅峰倚天屠龙记十大创新概览", "game")
    assert (data.x == 1).sum() < 0.01 * (data.x > 0).sum()
