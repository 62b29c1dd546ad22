"""Any Flower strategy that aggregates arrays is a method."""

import random
import threading
import time

import numpy as np
import pytest
import torch
from flwr.app import Array, ArrayRecord
from flwr.server import strategy as legacy
from flwr.serverapp import strategy as stock
from own_code import SMALL, losses, stopped_after
from support import FIXTURES, ROOT, outcome

import hero_flwr
from hero_flwr import InputError, RunError
from hero_flwr.engine.server.journal import read_checkpoint

pytestmark = pytest.mark.usefixtures("no_pages")
KEYS = SMALL | {"model.name": f"{FIXTURES}/parts.py:with_batch_norm", "stream.clients": 3}
CANNOT = {"FedXgbBagging", "FedXgbCyclic", "FedXgbNnAvg", "FedAvgAndroid", "DPFedAvgFixed", "DPFedAvgAdaptive"}


def made(package, name):
    kind, is_legacy = getattr(package, name), package is legacy
    if name.startswith("DifferentialPrivacy"):
        more = {"clipping_norm": 0.5} if "Fixed" in name else {"clipped_count_stddev": 1.0}
        return kind(package.FedAvg(), noise_multiplier=0.001, num_sampled_clients=3, **more)
    if name.startswith("DPFedAvg"):
        return kind(package.FedAvg(), 3, 0.5, 0.01)
    options = {"FedProx": {"proximal_mu": 0.1}, "FedAvgM": {"server_momentum": 0.5}}.get(name, {})
    if name == "Bulyan" and is_legacy:
        options = {"to_keep": 0}
    if name == "QFedAvg":
        options = {"evaluate_fn": lambda *_: (1.0, {})} if is_legacy else {"client_learning_rate": 0.05}
    if name in ("FedAdam", "FedYogi", "FedAdagrad", "FedOpt"):
        options = {"eta": 0.01}
    if is_legacy and name in ("FedAdam", "FedYogi", "FedAdagrad", "FedOpt", "FedAvgM"):
        from flwr.common import ndarrays_to_parameters

        first = hero_flwr.flower.client(KEYS, client=0).get_parameters({})
        options["initial_parameters"] = ndarrays_to_parameters(first)
    return kind(**options)


def each_strategy():
    for package, api in ((stock, "message"), (legacy, "legacy")):
        for name in sorted(set(package.__all__) - {"Result", "Strategy"}):
            marks = [pytest.mark.exhaustive] * (name not in ("FedAdam", "FedProx"))
            yield pytest.param(package, name, id=f"{api}-{name}", marks=marks)


@pytest.fixture
def run(tmp_path):
    return lambda method, name="run", **keys: hero_flwr.run(KEYS, method=method, out=tmp_path / name, **keys)


def weights(result):
    return read_checkpoint(result.folder)["strategy"]["weights"].arrays


@pytest.mark.parametrize(("package", "name"), each_strategy())
def test_every_stock_strategy_trains_and_resumes_or_is_refused_and_listed(run, package, name):
    if name in CANNOT:
        with pytest.raises(InputError, match=r"not a model's arrays|cannot honour"):
            run(made(package, name))
        assert f"`{name}`" in (ROOT / "docs/flower.md").read_text()
        return
    whole = run(made(package, name), "whole")
    with stopped_after(2):
        run(made(package, name))
    assert outcome(run(made(package, name)).folder) == outcome(whole.folder)
    assert whole.method == f"{name} (Flower)"
    assert not np.array_equal(
        weights(whole)["head.bias"], hero_flwr.flower.client(KEYS, client=0).get_parameters({})[-1]
    )


@pytest.mark.parametrize("package", [stock, legacy])
def test_fedavg_and_fedprox_give_what_our_own_give(run, package):
    plain = weights(run("fedavg", "plain", engine__fast=False))
    pulled = weights(run({"name": "fedprox", "mu": 2.0}, "pulled", engine__fast=False))
    assert plain["head.weight"] != pytest.approx(pulled["head.weight"], abs=1e-4)
    for strategy, expected in ((package.FedAvg(), plain), (package.FedProx(proximal_mu=2.0), pulled)):
        found = weights(run(strategy, type(strategy).__name__, engine__fast=False))
        assert found["head.weight"] == pytest.approx(expected["head.weight"], abs=1e-5)


def test_it_can_be_named_as_a_stock_class_or_as_a_factory_in_a_file(run, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from flwr.serverapp.strategy import FedProx\nmake = lambda mu: FedProx(proximal_mu=mu)\n"
    )
    named = [
        {"name": f"{tmp_path}/mine.py:make", "options": {"mu": 2.0}},
        {"name": "flwr.serverapp.strategy:FedProx", "options": {"proximal_mu": 2.0}},
        {"name": "flower", "strategy": "FedProx", "options": {"proximal_mu": 2.0}},
        stock.FedProx(proximal_mu=2.0),
    ]
    assert len({losses(run(method, str(number))) for number, method in enumerate(named)}) == 1
    with pytest.raises(InputError, match="has changed"):
        run(stock.FedProx(proximal_mu=1.0), "3")


class Asking(stock.FedAvg):
    def __init__(self, asked=None, **attributes):
        super().__init__()
        self.asked = asked or {}
        vars(self).update(attributes)

    def configure_train(self, server_round, arrays, config, grid):
        config.update(self.asked)
        return super().configure_train(server_round, arrays, config, grid)


@pytest.mark.parametrize(
    ("asked", "same"),
    [({"lr": 0.2}, "train.lr"), ({"local-epochs": 3}, "train.epochs"), ({"batch-size": 4}, "train.batch_size")],
)
def test_a_request_is_honoured(run, asked, same):
    assert (
        losses(run(Asking(asked)))
        == losses(run(Asking(), "set", **{same: max(asked.values())}))
        != losses(run(Asking(), "not"))
    )


def test_an_update_is_clipped_on_request(run):
    first = hero_flwr.flower.client(KEYS, client=0).get_parameters({})[-1]
    assert 0 < np.linalg.norm(weights(run(Asking({"clipping_norm": 0.001})))["head.bias"] - first) <= 4 * 0.001


class Waiting(stock.FedAvg):
    def configure_train(self, server_round, arrays, config, grid):
        while len(list(grid.get_node_ids())) < 9:
            time.sleep(0.02)


@pytest.mark.parametrize(
    ("strategy", "words"),
    [
        (Asking({"scaffold-variate": 1.0}), "asks its clients for scaffold-variate"),
        (Asking(lock=threading.Lock()), r"could not be resumed.*\['lock'\]"),
        (stock.FedAvg(weighted_by_key="merit"), "weights replies by merit"),
        (stock.FedAvg(fraction_train=0.0), "chose none"),
        (Waiting(), "waits for more clients"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_training(run, tmp_path, strategy, words):
    with pytest.raises(InputError, match=words):
        run(strategy)
    assert not [log for log in tmp_path.glob("run/traffic.csv") if ",train," in log.read_text()]


def test_a_strategy_that_gives_no_model_stops_the_run(run):
    with pytest.raises(RunError, match="gave no model for 3 replies"):
        run(stock.Bulyan(num_malicious_nodes=2))


class Noisy(stock.FedAvg):
    def __init__(self):
        super().__init__(fraction_train=0.7, min_available_nodes=100)
        self.rng, self._draws, self.history = np.random.default_rng(0), random.Random(0), []
        self.scale = torch.nn.Parameter(torch.ones(()))
        self.optimizer = torch.optim.Adam([self.scale], lr=0.01)

    def aggregate_train(self, server_round, replies):
        arrays, metrics = super().aggregate_train(server_round, replies)
        self.history.append(metrics)
        self.scale.grad = torch.tensor(self.rng.normal() + self._draws.random() + self.history[0]["train_loss"])
        self.optimizer.step()
        return ArrayRecord({k: Array(v.numpy() * self.scale.item()) for k, v in arrays.items()}), metrics


def test_an_own_strategy_samples_resumes_and_leaves_the_users_instance_alone(run):
    whole = run(strategy := Noisy(), "whole")
    assert not strategy.history
    assert set(whole.traffic.query("phase == 'train'").groupby("round")["client"].nunique()) == {2}
    with stopped_after(2):
        run(strategy)
    assert outcome(run(strategy).folder) == outcome(whole.folder)
