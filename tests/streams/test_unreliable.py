"""Streams with wrong labels, blurry tasks, and clients that join late or leave early."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hero_flwr
from hero_flwr import InputError, datasets, files, streams
from hero_flwr.config import DatasetSettings, StreamSettings
from hero_flwr.datasets import Dataset
from hero_flwr.engine.common import own_data
from hero_flwr.engine.experiment import prepare_for_own_data
from hero_flwr.streams import ClientStream

LABELS = np.tile(np.arange(8), 250)
DATA = Dataset(np.arange(2000, dtype=np.float32)[:, None], LABELS, 1600, list("abcdefgh"), "table")
ALL = {"label_noise": 0.3, "blur": 0.2, "join_late": 0.4, "leave_early": 0.4}


def generate(dataset=DATA, seed=0, **keys):
    resolved = streams.resolve(StreamSettings(**{"clients": 5} | keys), dataset, "class-il")
    return streams.generate(dataset, DatasetSettings(), resolved, seed)


def shards_of(stream, split):
    for client, task in np.ndindex(stream.shards[split].sizes.shape):
        yield client, task, ClientStream(DATA, stream.plan, stream.shards, client).samples(split, task)


def true_labels(shard):
    return LABELS[shard.x[:, 0].astype(int)]


def test_noise_changes_its_share_of_each_training_shard_and_nothing_else():
    clean, noisy = (generate(tasks=2, validation=0.2, label_noise=share) for share in (0, 0.4))
    assert noisy.plan == clean.plan
    assert all(noisy.shards[split].nested() == clean.shards[split].nested() for split in clean.shards)
    steps = []
    for _, task, shard in shards_of(noisy, "train"):
        classes, wrong = noisy.plan.tasks[task].classes, shard.y != true_labels(shard)
        assert abs(wrong.sum() - 0.4 * len(wrong)) < 1 and set(shard.y) <= set(classes)
        steps += list((np.searchsorted(classes, shard.y) - np.searchsorted(classes, true_labels(shard)))[wrong] % 4)
    assert np.bincount(steps)[1:] / len(steps) == pytest.approx([1 / 3] * 3, abs=0.06)
    assert noisy.audit["noisy_share"] == len(steps) / noisy.audit["samples"]["train"]
    for split in ("test", "validation"):
        assert all((shard.y == true_labels(shard)).all() for *_, shard in shards_of(noisy, split))
    assert (np.tile(np.arange(8), 250) == DATA.y).all()


def test_more_noise_keeps_the_wrong_labels_of_less():
    less, more = (generate(label_noise=share).shards["train"].wrong_labels for share in (0.1, 0.3))
    assert less and less.items() < more.items()


def test_blur_spreads_a_share_of_each_shard_evenly_over_the_clients_other_tasks():
    sharp, blurry = (generate(alpha=100, validation=0.1, blur=share) for share in (0, 0.3))
    assert [task.major for task in blurry.plan.tasks] == [task.classes for task in sharp.plan.tasks]
    assert blurry.plan.seen_classes(0, 0) == list(range(8))
    assert all(blurry.shards[split].nested() == sharp.shards[split].nested() for split in ("test", "validation"))
    moved = 0
    for client, home in np.ndindex(5, 4):
        own = sharp.shards["train"].of(client, home)
        counts = np.array([np.isin(blurry.shards["train"].of(client, task), own).sum() for task in range(4)])
        away = np.delete(counts, home)
        assert counts.sum() == len(own) and abs(away.sum() - 0.3 * len(own)) < 1 and np.ptp(away) <= 1
        moved += away.sum()
    assert blurry.audit["blurred_share"] == moved / blurry.audit["samples"]["train"]


def test_blurry_domains_keep_their_tasks():
    data = replace(DATA, domains=np.arange(2000) // 8 % 2, domain_names=["x", "y"])
    sharp, blurry = (generate(data, scenario="domain-il", blur=share) for share in (0, 0.25))
    assert blurry.plan == sharp.plan
    first = np.concatenate([blurry.shards["train"].of(client, 0) for client in range(5)])
    assert data.domains[first].mean() == pytest.approx(0.25, abs=0.01)


@settings(max_examples=25, deadline=None)
@given(
    st.integers(0, 99), st.integers(1, 4), st.sampled_from([0.3, 1]), st.sampled_from([0, 0.2]), st.floats(0.01, 0.85)
)
def test_clients_train_and_hold_training_samples_only_while_they_are_present(seed, rounds, share, skip, away):
    usual = {"seed": seed, "rounds": rounds, "participation": share, "skip": skip, "rho": 1.0}
    whole, stream = generate(**usual), generate(**usual, join_late=away, leave_early=away)
    plan, count, tasks = stream.plan, max(1, round(5 * away)), np.zeros((5, 4), bool)
    assert (stream.audit["late_clients"], stream.audit["leaving_clients"]) == (count, count)
    absences = 0
    for number, clients in enumerate(itertools.chain(*plan.participation), 1):
        present = [client for client, (first, last) in enumerate(plan.presence) if first <= number <= last]
        assert set(clients) <= set(present) and len(clients) == max(1, round(share * len(present)))
        tasks[present, [plan.orders[client][(number - 1) // rounds] for client in present]] = True
        absences += 5 - len(present)
    assert (stream.shards["train"].sizes == whole.shards["train"].sizes * tasks).all()
    assert stream.shards["test"].nested() == whole.shards["test"].nested()
    assert stream.audit["absent_share"] == pytest.approx(absences / (20 * rounds))


@pytest.mark.parametrize("keys", [*({key: value} for key, value in ALL.items()), ALL | {"skip": 0.2, "slowdown": 1.5}])
def test_a_saved_stream_is_the_same_and_older_releases_refuse_it(keys, tmp_path, monkeypatch):
    stream = generate(**keys)
    streams.save(stream, tmp_path)
    loaded = streams.load(tmp_path)
    assert (loaded.plan, loaded.settings, loaded.audit) == (stream.plan, stream.settings, stream.audit)
    assert loaded.shards["train"].wrong_labels == stream.shards["train"].wrong_labels
    assert loaded.hash == stream.hash == generate(**keys).hash != generate().hash
    monkeypatch.setattr(files, "LATER_FORMATS", {"orders.json": 2})
    with pytest.raises(InputError, match="Upgrade hero_flwr"):
        streams.load(tmp_path)


def test_options_that_are_off_are_in_no_file(tmp_path):
    streams.save(generate(**dict.fromkeys(ALL, 0)), tmp_path)
    text = "".join(file.read_text() for file in tmp_path.iterdir())
    assert not [word for word in (*ALL, "wrong", "presence", "_share", '"format":2') if word in text]


@pytest.mark.parametrize(
    ("name", "key", "value", "message"),
    [
        ("client_shards.json", "wrong_labels", [[1999, 0]], "no class of a training sample"),
        ("client_shards.json", "wrong_labels", [[0, 8]], "no class of a training sample"),
        ("client_shards.json", "wrong_labels", [[0, "a"]], "no class of a training sample"),
        ("client_shards.json", "wrong_labels", None, "damaged"),
        ("participation.json", "presence", [], "who joins late"),
        ("participation.json", "presence", [[3, 2]] * 5, "no valid round"),
        ("participation.json", "presence", [[2, 20]] * 5, "absent client trains in round 1"),
    ],
)
def test_damage_is_named(tmp_path, name, key, value, message):
    streams.save(generate(**ALL), tmp_path)
    (tmp_path / name).write_text(json.dumps(json.loads((tmp_path / name).read_text()) | {key: value}))
    with pytest.raises(InputError, match=message):
        streams.load(tmp_path)


def test_the_hash_covers_each_wrong_label():
    stream = generate(label_noise=0.2)
    fewer = replace(stream.shards["train"], wrong_labels=dict([*stream.shards["train"].wrong_labels.items()][1:]))
    assert replace(stream, shards={**stream.shards, "train": fewer}).hash != stream.hash


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"label_noise": 0.1, "tasks": 5}, "has only one"),
        ({"blur": 0.1, "scenario": "static"}, "this stream has 1"),
        ({"join_late": 0.95}, "all 5 clients"),
        ({"leave_early": 0.1, "clients": 1}, "all 1 clients"),
        ({"leave_early": 0.2, "tasks": 2, "rounds": 1}, "needs 3 rounds"),
    ],
)
def test_impossible_options_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        generate(**keys)


def test_multi_label_data_has_no_other_class_to_give():
    with pytest.raises(InputError, match="multi-label"):
        generate(replace(DATA, y=np.eye(8, dtype=np.int8)[LABELS]), label_noise=0.1)


def test_the_loader_gives_the_wrong_labels_and_an_absent_client_no_batch(tmp_path):
    stream = hero_flwr.stream(out=tmp_path, stream=ALL | {"clients": 5, "slowdown": 2})
    true, wrong, empty = datasets.load(stream.dataset).y, stream.shards["train"].wrong_labels, 0
    for client, stage in np.ndindex(5, stream.plan.stages):
        labels = [y for _, y in hero_flwr.loader(tmp_path, client, stage, shuffle=False)]
        if any(client in clients for clients in stream.plan.participation[stage]):
            samples = stream.shards["train"].of(client, stream.plan.orders[client][stage])
            assert torch.cat(labels).tolist() == [wrong.get(sample, true[sample]) for sample in samples]
        else:
            assert not labels and len(hero_flwr.loader(tmp_path, client, stage, "test"))
            empty += 1
    assert wrong and empty


def test_a_site_with_its_own_data_follows_the_shared_plan():
    config = prepare_for_own_data({f"stream.{key}": value for key, value in ALL.items()}, clients=3).config
    plan = hero_flwr.stream(stream=ALL | {"clients": 3}).plan
    data = datasets.load(DatasetSettings())
    for client in range(3):
        view, _ = own_data.site_stream(config, data, "class-il", client)
        assert view.plan == plan
        for task in np.flatnonzero(plan.attended()[client]):
            true = data.y[view.shards["train"].of(client, task)]
            assert (view.labels("train", task) != true).mean() == pytest.approx(0.3, abs=0.01)
            assert np.isin(true, plan.tasks[task].major).mean() == pytest.approx(0.8, abs=0.02)
