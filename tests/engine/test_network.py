import numpy as np
import pytest
from conditions import run_with_cuts
from release import cases
from support import QUICK, outcome

import hero_flwr
from hero_flwr import InputError
from hero_flwr.cli.shared import print_results
from hero_flwr.config import Config
from hero_flwr.engine.server.network import PROFILES, client_link
from hero_flwr.reports.runs import Run

pytestmark = pytest.mark.usefixtures("no_pages")
TRAINING = ["scores", "diagnostics"]


def test_a_round_lasts_as_long_as_its_slowest_client_and_training_is_unchanged(run):
    timed = run("timed", network={"up_mbps": [1, 4], "down_mbps": 8, "latency_ms": 50, "gflops": 0.01})
    traffic, costs = (timed.table(log).query("phase == 'train' and client != 'server'") for log in ("traffic", "costs"))
    sizes = traffic.pivot_table("serialized_bytes", ["round", "client"], "direction", "sum")
    flops = costs.query("name == 'flops'")["value"].to_numpy()
    seconds = 0.1 + 8 * sizes["down"] / 8e6 + flops / 1e7 + 8 * sizes["up"] / np.tile([1e6, 4e6], 8)
    slowest = seconds.groupby("round").max()
    assert timed.summary["simulated_seconds"] == pytest.approx(slowest.sum())
    assert list(Run(timed.folder).progress["simulated_seconds"]) == pytest.approx(list(slowest.cumsum()[[2, 4]]))
    assert outcome(timed.folder, TRAINING) == outcome(run("plain").folder, TRAINING)


def test_a_deadline_drops_the_stragglers_also_after_a_resume(tmp_path, monkeypatch):
    keys = QUICK | {"network.up_mbps": [100, 0.01], "network.deadline": 2, "codec.down": "topk"}
    result = hero_flwr.run(keys, out=tmp_path / "whole")
    assert set(result.table("diagnostics")["client"]) == {0, 2}
    assert (result.summary["late_share"], result.summary["simulated_seconds"]) == (50, 4 * 2)
    assert set(result.table("traffic").query("phase == 'train' and direction == 'up'")["client"]) == {0, 1, 2, 3}
    logs = [*TRAINING, "costs"]
    assert outcome(run_with_cuts(keys, tmp_path / "cut", monkeypatch).folder, logs) == outcome(result.folder, logs)


def test_a_deadline_that_nobody_can_meet_stops_the_run(run):
    with pytest.raises(InputError, match=r"No client can meet network.deadline, 0.5 s: the fastest needs 1 s"):
        run(network__latency_ms=500, network__deadline=0.5)


def test_a_profile_is_drawn_from_the_seed_and_yields_to_a_setting():
    config = Config.model_validate({"network": {"profile": "mobile", "latency_ms": 0}})
    links = [client_link(config, client) for client in range(500)]
    uplinks = np.log([link["up_mbps"] for link in links])
    assert (np.exp(uplinks.mean()), uplinks.std()) == pytest.approx((PROFILES["mobile"][0][0], 0.8), rel=0.15)
    assert {link["latency_ms"] for link in links} == {0}
    assert links[3] == client_link(config, 3) != client_link(config.model_copy(update={"seed": 1}), 3)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"deadline": 1}, "needs durations"),
        ({"up_mbps": 0}, "must be a number"),
        ({"up_mbps": [1, "fast"]}, "must be a number"),
        ({"up_mbps": {3: 1}}, "list of them"),
        ({"profile": "5g"}, "mobile"),
    ],
)
def test_an_impossible_network_is_refused(run, keys, words):
    with pytest.raises(InputError, match=words):
        run(network=keys)


@pytest.mark.before_release
@pytest.mark.parametrize("name", cases.METHODS)
def test_every_method_goes_on_without_stragglers(name, tmp_path):
    keys = cases.settings(name) | {"network.latency_ms": [1, 1, 1, 5000], "network.deadline": 1, "stream.tasks": 2}
    assert 0 < hero_flwr.run(keys, out=tmp_path / "run").summary["late_share"] < 50


def test_a_long_list_of_conditions_leaves_room_for_the_scores(run, capsys):
    result = run(network__latency_ms=50)
    print_results([result.summary | {"conditions": ", ".join(["network.latency_ms=50"] * 9)}], result.report)
    assert f"{result.afa:.2f}" in capsys.readouterr().out
