"""A deployment gives the simulation's results, and counts the bytes that the network carries."""

import json

import pandas as pd
import psutil
import pytest
from federation import Federation, ip
from support import QUICK, outcome, pairs, rounds_done, running, start_hero, survivors, wait_until

import hero_flwr

pytestmark = pytest.mark.slow
SMALL = QUICK | {"stream.clients": 2, "stream.rounds": 1, "stream.rho": 1}


def assert_same_traffic(deployed, simulated):
    """Only the introductions differ, by the sites' names."""
    first, second = (
        pd.read_csv(folder / "traffic.csv").query("phase != 'describe'") for folder in (deployed, simulated)
    )
    assert first.equals(second)


@pytest.mark.exhaustive
def test_deploy_local_equals_simulation_and_leaves_nothing_running(run, tmp_path):
    keys, out = SMALL | {"method.name": "fedproto"}, tmp_path / "deployed"
    process = start_hero("deploy", "local", *pairs(keys), "--out", out)
    wait_until(lambda: rounds_done(out) >= 1, process)
    family = psutil.Process(process.pid).children(recursive=True)
    assert len(running(family, "/site-")) == 2
    assert process.wait(600) == 0, process.stderr.read()
    assert not survivors(family, 1)

    simulated = run(**keys).folder
    assert outcome(out, ["scores", "diagnostics"]) == outcome(simulated, ["scores", "diagnostics"])
    assert_same_traffic(out, simulated)
    assert {path.name for path in out.iterdir()} == {path.name for path in simulated.iterdir()} | {
        "wire.csv",
        "status.json",
        "ledger.csv",
    }
    result = hero_flwr.Result(out)
    assert result.wire_bytes_up > result.serialized_bytes_up > result.payload_bytes_up > 0
    assert 'class="wire"' in result.report.read_text()


def tcp_bytes(namespace):
    """The interface's count, less 66 bytes of Ethernet, IP and TCP headers a packet."""
    (link,) = json.loads(ip("-n", namespace, "-json", "-stats", "link", "show", "eth0"))
    return {
        way: link["stats64"][key]["bytes"] - 66 * link["stats64"][key]["packets"]
        for way, key in (("up", "tx"), ("down", "rx"))
    }


@pytest.mark.exhaustive
def test_fedavg_across_namespaces_equals_simulation_and_the_interfaces_count(run, tmp_path, hosts):
    keys, out = SMALL | {"model.name": "cnn", "stream.train_per_class": 20}, tmp_path / "deployed"
    with Federation(
        tmp_path / "kits", 2, "10.77.9.1", True, lambda host: ["ip", "netns", "exec", hosts[host]]
    ) as federation:
        for host in hosts:
            federation.start(host)
        logs = [federation.folder / f"site-{k}/work/site.log" for k in range(2)]
        wait_until(lambda: all(log.exists() and "Connected as node" in log.read_text() for log in logs))
        before = [tcp_bytes(hosts[f"site-{k}"]) for k in range(2)]
        federation.finish(federation.submit(*pairs(keys), "--out", out))
        after = [tcp_bytes(hosts[f"site-{k}"]) for k in range(2)]

    simulated = run(**keys).folder
    assert outcome(out, ["scores", "diagnostics"]) == outcome(simulated, ["scores", "diagnostics"])
    assert_same_traffic(out, simulated)
    wire = pd.read_csv(out / "wire.csv")
    assert (list(wire.columns), len(wire)) == (["client", "direction", "bytes"], 4)
    for client, way, counted in wire.itertuples(index=False):
        print(client, way, counted, after[client][way] - before[client][way])
        assert counted == pytest.approx(after[client][way] - before[client][way], rel=0.02)
