"""Every fast path against the plain one, in float64."""

import copy
import itertools

import pytest
import torch
from support import QUICK, fit, make_client
from torch import nn

import hero_flwr
from hero_flwr.carriers import Weights
from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.config import EngineSettings, TrainSettings
from hero_flwr.datasets import Inputs
from hero_flwr.methods import methods
from hero_flwr.models import ModelSpec, build
from hero_flwr.training.fast_layers import fast_layers
from hero_flwr.training.optimizers import make_optimizer
from hero_flwr.training.runtime import reproducible

DECAYING = {"momentum": 0.9, "weight_decay": 0.1}


def trained(model, x, fast, crop=True, steps=3, lr=1e-3, **train):
    """The outputs and the state after a few steps."""
    model = copy.deepcopy(model)
    with reproducible(0, EngineSettings(fast=fast)):
        with fast_layers([model], crop):
            optimizer = make_optimizer(model.parameters(), TrainSettings(**train), lr)
            for _ in range(steps):
                model.zero_grad()
                model(x).sin().mean().backward()
                optimizer.step()
        with torch.no_grad(), fast_layers([model.eval()]):
            outputs = model(x).contiguous()
    return {"outputs": outputs, **model.state_dict()}


def assert_same(model, x, **options):
    torch.testing.assert_close(
        trained(model, x, True, **options), trained(model, x, False, **options), rtol=0, atol=1e-9
    )


def convolution(size, *arguments, **options):
    layer = nn.Conv2d(4, 4, *arguments, **options).double()
    layer.map_size = size
    return layer, torch.randn(3, 4, *size, dtype=torch.float64)


@pytest.mark.parametrize(("groups", "bias"), [(1, True), (2, False), (4, False), (4, True)])
def test_every_form_of_a_convolution(groups, bias):
    torch.manual_seed(0)
    sizes = [(1, 1), (2, 2), (1, 3), (4, 4), (9, 8)]
    for size, (kernel, padding), stride in itertools.product(
        sizes, [(1, 0), (1, 1), (3, 1), (3, 2), (5, 2)], (1, 2, 3)
    ):
        layer, x = convolution(size, kernel, stride, padding, groups=groups, bias=bias)
        assert_same(layer, x, crop=stride != 2 or kernel == 3, lr=0.1, **DECAYING)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_weight_decay_reaches_the_taps_that_never_meet_the_map(optimizer):
    layer, x = convolution((1, 1), 3, 1, 1)
    assert_same(layer, x, lr=0.1, optimizer=optimizer, **DECAYING)
    after = trained(layer, x, True, lr=0.1, optimizer=optimizer, **DECAYING)["weight"]
    assert (after[..., 0, 0].abs() < layer.weight[..., 0, 0].abs()).all()
    layer.weight.requires_grad_(False)
    assert torch.equal(trained(layer, x, True, lr=0.1, optimizer=optimizer, **DECAYING)["weight"], layer.weight)


@pytest.mark.parametrize("name", ["cnn", "cnn-bn", "resnet10", "googlenet", "mobilenet-v2"])
def test_whole_networks(name):
    torch.manual_seed(0)
    model = build(ModelSpec(name), Inputs("image", (3, 32, 32), 5), 0).double()
    assert_same(model, torch.randn(4, 3, 32, 32, dtype=torch.float64), steps=2, lr=1e-6, **DECAYING)


@pytest.mark.parametrize("width", [10, 64, 100])
def test_feature_pooling(width):
    model = build(ModelSpec("mlp", width), Inputs("table", (3,), 2), 0).double()
    model.pool.shares = (model.pool.shares > 0).double() / (model.pool.shares > 0).sum(0)  # built in float32
    assert_same(model, torch.randn(4, 3, dtype=torch.float64), lr=0.1)


def test_the_sensor_networks_layout():
    fast = build(ModelSpec("harcnn2-s1"), Inputs("sensor", (9, 1, 128), 6), 0).extractor.double()
    first, pool, relu, second, *_ = fast
    plain = nn.Sequential(first, relu, pool, second, relu, pool, nn.Flatten())
    x = torch.randn(4, 9, 1, 128, dtype=torch.float64)
    results = [list(trained(model, x, False).values()) for model in (fast, plain)]
    torch.testing.assert_close(*results, rtol=0, atol=1e-12)


def test_a_model_is_plain_again_afterwards_even_after_an_error():
    model = build(ModelSpec("resnet10"), Inputs("image", (3, 32, 32), 5), 0)
    before = dict(model.named_parameters())
    with (
        pytest.raises(RuntimeError, match=r"engine\.fast=false"),
        reproducible(0, EngineSettings()),
        fast_layers([model]),
    ):
        assert model.extractor.layer4[0].conv2.weight.shape == (512, 512, 1, 1)
        model(torch.zeros(2, 3, 64, 64))
    assert list(map(id, model.parameters())) == list(map(id, before.values()))
    assert model(torch.zeros(2, 3, 64, 64)).shape == (2, 5)


def test_copies_of_a_model_share_nothing():
    first, second = (build(ModelSpec("cnn-bn", 48), Inputs("image", (1, 8, 8), 3), 0) for _ in range(2))
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)
    for parts in (nn.Module.modules, nn.Module.parameters, nn.Module.buffers):
        assert not set(map(id, parts(first))) & set(map(id, parts(second)))
    assert not {t.data_ptr() for t in first.state_dict().values()} & {
        t.data_ptr() for t in second.state_dict().values()
    }


@pytest.mark.parametrize(("method", "optimizer"), [("fedavg", "sgd"), ("fedavg", "adam"), ("fedprox", "sgd")])
def test_a_client_sends_the_same_weights(method, optimizer):
    x, keys = torch.randn(8, 1, 4, 4), {"train.optimizer": optimizer, "train.weight_decay": 0.1, "train.lr": 0.01}
    start = build(ModelSpec("cnn-bn"), Inputs("image", (1, 4, 4), 2), 0).double()
    sent = []
    for fast in (True, False):
        client = make_client(method, x, [0, 1] * 4, model=copy.deepcopy(start), **keys, train__batch_size=4)
        client.shard = type(client.shard)(x.double(), client.shard.y, nn.Identity())
        with reproducible(0, EngineSettings(fast=fast)):
            sent.append(fit(client, {"weights": Weights.of(start)})["weights"].arrays)
    torch.testing.assert_close(*sent, rtol=0, atol=1e-9)


def test_a_users_client_keeps_whole_kernels_unless_it_asks():
    class Unaware(FedAvgClient):
        pass

    assert methods()["fedavg"].client_class().crops_kernels
    assert not Unaware.crops_kernels


def test_the_setting_turns_them_off_and_is_part_of_a_run(tmp_path, monkeypatch):
    keys = QUICK | {"model.name": "cnn-bn", "stream.tasks": 1}
    fast = hero_flwr.run(keys, out=tmp_path / "fast")
    monkeypatch.setattr("hero_flwr.training.fast_layers._live_taps", None)
    plain = hero_flwr.run(keys, engine__fast=False, out=tmp_path / "plain")
    assert fast.payload_bytes_up == plain.payload_bytes_up
    assert fast.accuracy == pytest.approx(plain.accuracy, abs=1)
    with pytest.raises(hero_flwr.InputError, match=r"engine\.fast was False"):
        hero_flwr.run(keys, out=tmp_path / "plain")
