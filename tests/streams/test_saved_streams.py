import json
import re

import numpy as np
import pytest
from support import QUICK, hero, outcome

import hero_flwr
from hero_flwr import InputError, streams
from hero_flwr.streams.storage import FILES


@pytest.fixture
def saved(tmp_path):
    hero_flwr.stream(QUICK, out=tmp_path / "stream", seed=3, stream={"rho": 1.0, "validation": 0.2})
    return tmp_path / "stream"


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def test_a_class_of_three_samples_is_used_once_and_the_printed_counts_are_the_files(tmp_path):
    y = np.r_[np.repeat([0, 1, 2], 40), [3, 3, 3]]
    np.savez(tmp_path / "d.npz", x_train=np.ones((123, 2)), y_train=y, x_test=np.ones((30, 2)), y_test=y[:120:4])
    keys = ["dataset.name=npz", f"dataset.path={tmp_path}/d.npz", "stream.tasks=2", "stream.alpha=0.1"]
    printed = hero("stream", *keys, "--out", tmp_path / "s").stdout
    assert sorted(path.name for path in (tmp_path / "s").iterdir()) == sorted(FILES)
    shards = json.loads((tmp_path / "s" / "client_shards.json").read_text())
    for split, expected in (("train", range(123)), ("test", range(123, 153))):
        assert sorted(index for client in shards[split] for task in client for index in task) == list(expected)
        assert re.search(rf"{split} samples +{len(expected)}\b", printed)
    audit = json.loads((tmp_path / "s" / "audit.json").read_text())
    assert re.search(rf"repairs +{audit['repairs']}\b", printed)
    assert f"{audit['h_stat']:.4f}" in printed


def test_a_saved_stream_gives_the_run_that_its_settings_give(saved, run, tmp_path):
    reused = hero_flwr.run(stream=saved, out=tmp_path / "reused", engine="inprocess", train={"epochs": 1})
    assert reused.stream_hash == streams.load(saved).hash
    assert outcome(reused.folder) == outcome(run(seed=3, stream={"rho": 1.0, "validation": 0.2}).folder)
    assert reused.validation_accuracy is not None


def test_the_files_are_the_truth(saved, run):
    edit(saved / "participation.json", lambda content: content.update(rounds=[[[2], [0]], [[1], [1]]]))
    trained = run(stream=saved).traffic.query("phase == 'train' and direction == 'up' and carrier == 'weights'")
    assert trained["client"].tolist() == [2, 0, 1, 1]


def test_other_settings_or_other_data_are_refused(saved, run, tmp_path):
    with pytest.raises(InputError, match=r"stream\.alpha is 1\.0 there, not 0\.1"):
        run(stream=saved, stream__alpha=0.1)
    np.savez(tmp_path / "d.npz", x=np.ones((40, 2)), y=np.arange(40) % 2)
    with pytest.raises(InputError, match="not what the stream was made from"):
        run(stream=saved, dataset={"name": "npz", "path": tmp_path / "d.npz"})
    with pytest.raises(InputError, match="holds another stream"):
        hero_flwr.stream(out=saved)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("orders.json", lambda c: c["orders"][1].__setitem__(slice(None), [0, 0]), "client 1 does not have every task"),
        ("client_shards.json", lambda c: c["train"][0][0].append(c["test"][0][0][0]), "two shards"),
        ("client_shards.json", lambda c: c["train"][0][0].append(0.5), "bad index"),
        ("client_shards.json", lambda c: c["train"][0][0].append(10**6), "samples that the data lacks"),
        ("participation.json", lambda c: c["rounds"][0][0].append(99), "no valid clients"),
        ("tasks.json", lambda c: c.pop("tasks"), "field 'tasks' is missing"),
        ("audit.json", lambda c: c.update(format=2), "Upgrade hero_flwr"),
    ],
)
def test_a_damaged_stream_is_explained(saved, run, file, change, message):
    edit(saved / file, change)
    with pytest.raises(InputError, match=message):
        run(stream=saved)
