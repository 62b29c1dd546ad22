import json

import numpy as np
import pytest

from hero_flwr import datasets
from hero_flwr.config import DatasetSettings
from hero_flwr.errors import InputError


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HERO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HERO_OFFLINE", "1")


LINE = "To be, or not to be? " * 5


def load(path):
    return datasets.load(DatasetSettings(name="shakespeare", path=str(path)))


def write(root, split, counts, line=LINE, name="all_data.json"):
    roles = {
        role: {"x": [line[n : n + 80] for n in range(count)], "y": list(line[80 : 80 + count])}
        for role, count in counts.items()
    }
    (root / "leaf" / split).mkdir(parents=True, exist_ok=True)
    (root / "leaf" / split / name).write_text(json.dumps({"num_samples": [999], "user_data": roles}))
    return root / "leaf"


def spelt(data, index):
    return "".join(data.class_names[symbol] for symbol in [*data.x[index], data.y[index]])


def test_roles_are_clients_by_size_and_keep_their_split(tmp_path):
    write(tmp_path, "train", {"HAMLET": 3, "OSRIC": 1, "GHOST": 2})
    data = load(write(tmp_path, "test", {"HAMLET": 1, "OSRIC": 1, "GHOST": 0}, "é" + LINE[1:]))
    assert (data.client_names, data.train) == (["OSRIC", "HAMLET"], 4)
    assert data.clients.tolist() == [0, 1, 1, 1, 0, 1]
    assert (spelt(data, 2), spelt(data, 5)) == (LINE[1:82], " " + LINE[1:81])
    assert (data.vocabulary, len(data.class_names), data.class_names[0]) == (80, 80, "\n")
    assert "GHOST" in data.notes[0] and data.notes[1].startswith("2 newlines or characters")


def test_refusals(tmp_path):
    root = write(tmp_path, "train", {"HAMLET": 1})
    with pytest.raises(InputError, match=r"no test/\*\.json"):
        load(root)
    with pytest.raises(InputError, match="-t sample"):
        load(write(tmp_path, "test", {"OSRIC": 1}))
    with pytest.raises(InputError, match="OSRIC is in"):
        load(write(tmp_path, "test", {"OSRIC": 1}, name="again.json"))
    (root / "test/again.json").write_text('{"user_data": {"A": {"x": ["short"], "y": ["a"]}}}')
    with pytest.raises(InputError, match=r"again\.json is not LEAF's.*80 characters"):
        load(root)


def test_real_files(samples):
    data = load(samples / "shakespeare")
    assert (data.train, len(data.y), len(data.client_names), data.notes) == (41_990, 45_871, 10, [])
    assert data.x.dtype == np.int32 and data.x.min() > 0
    assert spelt(data, 0)[1:] == spelt(data, 1)[:-1]
