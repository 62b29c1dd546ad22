"""The apps, the strategy and the client inside Flower's own machinery."""

import subprocess
import sys

import numpy as np
import pytest
from flwr.app import ArrayRecord, ConfigRecord, Context, MetricRecord, RecordDict
from flwr.client import NumPyClient
from flwr.clientapp.mod import LocalDpMod
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg, FedProx, Result, Strategy
from own_code import SMALL, losses
from support import outcome

import hero_flwr
from hero_flwr import InputError, RunError, flower
from hero_flwr.engine.backends import ray_cluster
from hero_flwr.engine.server.journal import read_checkpoint
from hero_flwr.flower_internals import DirectGrid

pytestmark = pytest.mark.usefixtures("no_pages")
TAGFED = {"method": {"name": "tagfed", "server_width": 4, "server_epochs": 1}}


@pytest.fixture
def run(tmp_path):
    return lambda name="run", **keys: hero_flwr.run(SMALL, out=tmp_path / name, **keys)


def grid_of(app):
    grid = DirectGrid(range(2), lambda message: app(message, grid.context_of(message)))
    return grid


def simulate(server, client):
    from flwr.simulation import run_simulation

    with ray_cluster.private(1, 0):  # the Ray that Flower would start asks outside addresses who hosts it
        run_simulation(server, client, 2, backend_config={"client_resources": {"num_cpus": 1}})


def final(result):
    return read_checkpoint(result.folder)["strategy"]["weights"].arrays


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [TAGFED, *(pytest.param({"method": name}, marks=pytest.mark.exhaustive) for name in ("fedavg", "fedproto"))],
    ids=["tagfed", "fedavg", "fedproto"],
)
def test_flowers_simulation_of_the_apps_gives_the_same_run(run, tmp_path, keys):
    simulate(*flower.apps(SMALL, out=tmp_path / "flower", **keys))
    assert outcome(tmp_path / "flower") == outcome(run(**keys).folder)


@pytest.mark.slow
def test_in_flowers_simulation_stock_fedavg_drives_our_client_app_and_ours_runs_under_local_dp(run, tmp_path):
    mod, results, server = LocalDpMod(0.01, 1e-6, 1.0, 0.1), [], ServerApp()
    first = flower.client(SMALL, client=0).get_parameters({})
    keys = {"mods": [mod], "out": tmp_path / "private"}

    @server.main()
    def main(grid, context):
        results.append(FedAvg().start(grid, ArrayRecord(first), num_rounds=4))
        results.append(flower.strategy(SMALL, **keys).start(grid))

    simulate(server, flower.apps(SMALL, **keys)[1])
    assert len(results) == 2
    for result in results:
        moved = np.sqrt(
            sum(np.square(a - b).sum() for a, b in zip(result.arrays.to_numpy_ndarrays(), first, strict=True))
        )
        assert 0.005 < moved < 4 * 0.0101  # four clipped steps, and a little noise
        assert 0 <= result.evaluate_metrics_clientapp[4]["accuracy"] <= 100


@pytest.mark.parametrize(
    ("stock", "keys"), [(FedAvg(), {"train__replay": 6}), (FedProx(proximal_mu=2.0), {})], ids=["replay", "fedprox"]
)
def test_a_stock_strategy_over_the_client_app_follows_the_stream_as_our_server_does(run, stock, keys):
    first = flower.client(SMALL, client=0).get_parameters({})
    result = stock.start(grid_of(flower.apps(SMALL, **keys)[1]), ArrayRecord(first), num_rounds=4)
    ours = run(method="fedavg" if keys else {"name": "fedprox", "mu": 2.0}, **keys)
    for found, expected in zip(result.arrays.to_numpy_ndarrays(), final(ours).values(), strict=True):
        assert found == pytest.approx(expected, abs=1e-5)
    assert result.evaluate_metrics_clientapp[4]["accuracy"] == pytest.approx(ours.accuracy, abs=0.5)


def test_the_legacy_server_drives_the_numpy_client(run):
    from flwr.server import Server, SimpleClientManager, strategy
    from flwr.server.client_proxy import ClientProxy

    class Direct(ClientProxy):
        """Builds its client anew for each call, as a `client_fn` does."""

        def call(name):
            def called(self, ins, timeout, group_id):
                context = vars(self).setdefault("context", Context(0, 0, {}, RecordDict(), {}))
                client = flower.client(SMALL, client=int(self.cid), context=context, train__replay=6)
                return getattr(client.to_client(), name)(ins)

            return called

        get_parameters, fit, evaluate = map(call, ["get_parameters", "fit", "evaluate"])
        get_properties = reconnect = None

    manager = SimpleClientManager()
    for client in "01":
        manager.register(Direct(client))
    server = Server(client_manager=manager, strategy=strategy.FedAvg(accept_failures=False))
    server.set_max_workers(1)
    history, _ = server.fit(4, None)
    assert len(history.losses_distributed) == 4
    from flwr.common import parameters_to_ndarrays

    assert parameters_to_ndarrays(server.parameters)[-1] == pytest.approx(
        final(run(train__replay=6))["head.bias"], abs=1e-5
    )


def test_the_client_keeps_flowers_contract_with_an_empty_config():
    client = flower.client(SMALL, client=1, stream__tasks=1, stream__rounds=9, stream__train_per_class=50)
    assert isinstance(client, NumPyClient)
    arrays = first = client.get_parameters({})
    for _ in range(8):
        arrays, examples, metrics = client.fit([array.astype(np.float64) for array in arrays], {})
    assert [(a.shape, a.dtype) for a in arrays] == [(a.shape, a.dtype) for a in first]
    (before, count, _), (after, _, scores) = client.evaluate(first, {}), client.evaluate(arrays, {})
    assert min(examples, count, metrics["train_loss"]) > 0
    assert after < before / 2
    assert scores["accuracy"] > 60
    for wrong, config, words in [(arrays[1:], {}, "do not fit the model"), (arrays, {"dropout": 1}, "cannot honour")]:
        with pytest.raises(InputError, match=words):
            client.fit(wrong, config)
    with pytest.warns(hero_flwr.HeroWarning, match="cannot tell the round"):
        flower.client(SMALL, client=0).fit(arrays, {})


@pytest.mark.parametrize(
    ("method", "words"),
    [("fedproto", r"prototypes \(Prototypes\)"), ("fot", "further exchange sketch"), ("local", "nothing")],
)
def test_for_other_carriers_the_client_says_why_not(method, words):
    with pytest.raises(InputError, match=f"cannot drive a client of {method}: .*{words}"):
        flower.client(SMALL, client=0, method=method).fit([], {})


@pytest.mark.parametrize(
    "keys", [{"method": "fedavg"}, {"method": "fedproto"}, TAGFED], ids=["fedavg", "fedproto", "tagfed"]
)
def test_start_runs_the_whole_method_and_returns_flowers_result(run, tmp_path, monkeypatch, keys):
    monkeypatch.chdir(tmp_path)
    strategy, expected = flower.strategy(SMALL, **keys), run(**keys)
    seen = lambda number, arrays: MetricRecord({"arrays": len(arrays)})  # noqa: E731
    result = strategy.start(grid_of(flower.apps(SMALL, **keys)[1]), ArrayRecord(), 4, evaluate_fn=seen)
    assert (isinstance(strategy, Strategy), type(result)) == (True, Result)
    assert outcome(strategy.folder) == outcome(expected.folder)
    assert result.evaluate_metrics_clientapp[4]["afa"] == expected.afa
    assert [*result.train_metrics_clientapp] == [*result.evaluate_metrics_serverapp][1:] == [1, 2, 3, 4]
    assert len(result.arrays) == {"fedavg": 4, "fedproto": 2, "tagfed": 0}[expected.method]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"num_rounds": 3}, "2 stages of 2 rounds"),
        ({"initial_arrays": ArrayRecord([np.zeros(3)])}, "model="),
        ({"train_config": ConfigRecord({"lr": 0.1})}, "would not see lr"),
    ],
)
def test_start_ignores_no_argument(tmp_path, arguments, words):
    with pytest.raises(InputError, match=words):
        flower.strategy(SMALL, out=tmp_path).start(DirectGrid([]), **arguments)


def test_mods_are_part_of_a_run_and_a_mod_that_refuses_is_quoted(run):
    plain, private = run("plain"), run(mods=[LocalDpMod(0.01, 1e-6, 1.0, 0.1)])
    assert losses(plain) != losses(private)
    assert private.mods == "object:LocalDpMod"
    for others in ([], [LocalDpMod(0.5, 1e-6, 1.0, 0.1)]):
        with pytest.raises(InputError, match="--fresh"):
            run(mods=others)
    with pytest.raises(RunError, match=r"a mod stopped the reply.*keys"):
        run("fd", method="fedgen", mods=[LocalDpMod(0.01, 1e-6, 1.0, 0.1)])


def test_another_release_of_flower_is_refused_by_name():
    program = "import importlib.metadata as m; m.version = lambda _: '1.43.0'; import hero_flwr.flower_internals"
    error = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "works with Flower 1.42, and 1.43.0 is installed" in error
