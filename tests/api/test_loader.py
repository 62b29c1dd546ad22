import shutil

import numpy as np
import pytest
import torch
from graph_support import ON_NODES
from support import QUICK

import hero_flwr
from hero_flwr import InputError, datasets, loader, streams
from hero_flwr.training.data import Normalize


@pytest.fixture
def stream(tmp_path):
    return hero_flwr.stream(QUICK, stream__rho=1, out=tmp_path / "stream")


def joined(batches):
    return [torch.cat(part) for part in zip(*batches, strict=True)]


def test_it_gives_the_shard_of_the_clients_own_task(stream, tmp_path):
    data = datasets.load(stream.dataset)
    assert len({tuple(order) for order in stream.plan.orders}) > 1
    for client, order in enumerate(stream.plan.orders):
        indices = stream.shards["test"].of(client, order[1])
        stored, y = joined(loader(stream, client, 1, "test", normalize=False))
        assert np.array_equal(stored, data.x[indices])
        assert np.array_equal(y, data.y[indices])
        assert torch.equal(joined(loader(tmp_path / "stream", client, 1, "test"))[0], Normalize(data)(stored))


def test_training_data_is_shuffled_repeatably_and_apart_from_torchs_generator(stream):
    def order(**options):
        return joined(loader(stream, 0, 0, **options))[1].tolist()

    before = torch.get_rng_state()
    assert order() == order() != order(seed=1)
    assert order() != order(shuffle=False)
    assert sorted(order()) == sorted(order(shuffle=False))
    assert torch.equal(before, torch.get_rng_state())


def test_an_empty_shard_gives_no_batch():
    stream = hero_flwr.stream(QUICK, stream={"partition": "pathological", "clients": 5, "pooled": False})
    client, task = np.argwhere(stream.shards["train"].sizes == 0)[0]
    assert list(loader(stream, client, stream.plan.orders[client].index(task))) == []


def test_files_are_read_again_only_when_the_stream_changes(stream, tmp_path, monkeypatch):
    loader(tmp_path / "stream", 0, 0)
    with monkeypatch.context() as patch:
        patch.delattr(streams, "load")
        patch.delattr(datasets, "load")
        assert len(loader(tmp_path / "stream", 1, 1))
    shutil.rmtree(tmp_path / "stream")
    hero_flwr.stream(QUICK, stream__clients=6, out=tmp_path / "stream")
    assert len(loader(tmp_path / "stream", 5, 0))


def test_moved_data_is_checked_by_its_fingerprint(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200) % 4
    np.savez(tmp_path / "data.npz", x=x, y=y)
    stream = hero_flwr.stream(QUICK, dataset={"name": "npz", "path": str(tmp_path / "data.npz")})
    (tmp_path / "data.npz").unlink()
    with pytest.raises(InputError, match=r"dataset_path=.* does not exist"):
        loader(stream, 0, 0)
    np.savez(tmp_path / "moved.npz", x=x + 1, y=y)
    with pytest.raises(InputError, match="fingerprint"):
        loader(stream, 0, 0, dataset_path=tmp_path / "moved.npz")
    np.savez_compressed(tmp_path / "moved.npz", x=x, y=y)
    assert len(loader(stream, 0, 0, dataset_path=tmp_path / "moved.npz"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((4, 0), "client=4 .* from 0 to 3"),
        ((-1, 0), "client=-1"),
        (("0", 0), "client='0'"),
        ((0, 2), "stage=2 .* from 0 to 1"),
        ((0, 0, "tests"), "Did you mean test"),
        ((0, 0, "validation"), "stream.validation"),
        ((0, 0, "train", 0), "batch_size=0"),
    ],
)
def test_wrong_arguments_are_named(stream, arguments, message):
    with pytest.raises(InputError, match=message):
        loader(stream, *arguments)


def test_graphs_are_refused():
    stream = hero_flwr.stream(ON_NODES)
    with pytest.raises(InputError, match="holds graphs"):
        loader(stream, 0, 0)
