"""A run across network namespaces ends with the simulation's scores, whatever is killed, cut or stalled on the way."""

import os
import random
import signal
import subprocess
import sys
from collections import Counter

import pytest
import yaml
from federation import Federation
from support import QUICK, ROOT, pairs, rounds_done, wait_until

from hero_flwr import files

pytestmark = [pytest.mark.slow, pytest.mark.exhaustive]
FAULTS = int(os.environ.get("HERO_TEST_FAULTS", 10))


def schedule(count):
    """Every kind comes up. A stall of 99 s outlasts the site's patience with that connection."""
    rng = random.Random(count)
    faults = ["server", "site"] * (1 + count // 15) + ["site"] * (count // 10) + ["stall 99 down"]
    usual = ["cut down", "cut down", "cut up", "stall 1 up", "stall 1 down"]
    faults += [usual[number % len(usual)] for number in range(count - len(faults))]
    return [(fault, rng.randrange(2), rng.random() / 2) for fault in rng.sample(faults, count)]


def test_a_waiting_run_survives_random_faults(run, tmp_path, hosts):
    keys = QUICK | {"stream.clients": 2, "stream.rounds": 2 * FAULTS, "method.name": "lg_fedavg", "train.replay": 10}
    command, out = [*pairs(keys), "faults.policy=wait", "--out", tmp_path / "deployed"], tmp_path / "deployed"

    def inside(host):
        return ["ip", "netns", "exec", hosts[host]]

    federation = Federation(tmp_path / "kits", 2, "10.77.9.1", True, inside)
    settings = federation.folder / "server" / "server.yaml"
    settings.write_text(yaml.safe_dump(files.read(settings) | {"port": 9000}))
    relay = [*inside("server"), sys.executable, ROOT / "tests" / "flaky_relay.py", str(federation.port), "9000"]
    with federation, subprocess.Popen(relay, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as relay:
        for host in hosts:
            federation.start(host)
        submitted, done = federation.submit(*command), 0
        for fault, site, pause in schedule(FAULTS):
            wait_until(lambda done=done: rounds_done(out) > done, submitted)
            with pytest.raises(subprocess.TimeoutExpired):
                submitted.wait(pause)
            if fault == "server":
                federation.stop("server", signal.SIGKILL)
                federation.finish(submitted, status=1)
                federation.start("server")
                submitted = federation.submit(*command)
            elif fault == "site":
                federation.stop(f"site-{site}", signal.SIGKILL)
                federation.start(f"site-{site}")
            else:
                print(fault, file=relay.stdin, flush=True)
                assert relay.stdout.readline().strip() == fault.split()[0]
            done = rounds_done(out)
        federation.finish(submitted)

    simulated = run(**keys).folder
    for log in ("scores.csv", "diagnostics.csv"):
        assert (out / log).read_text() == (simulated / log).read_text()
    events = Counter(line.split(",")[3] for line in (out / "events.csv").read_text().splitlines())
    assert events["resumed"] == 1 + FAULTS // 15
    assert events["lost"]
