"""The real Ray engine, through the command."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest
from support import (
    FIXTURES,
    HERO,
    OWN_METHOD,
    QUICK,
    ROOT,
    hero,
    outcome,
    pairs,
    rounds_done,
    running,
    start_hero,
    survivors,
    wait_until,
)

import hero_flwr
from hero_flwr import offline
from hero_flwr.engine.backends import ray_cluster, ray_head

pytestmark = pytest.mark.slow
ON_RAY = QUICK | {"engine.name": "ray"}
STATEFUL = {
    "method.name": "fml",
    "model.name": f"{FIXTURES}/parts.py:with_batch_norm",
    "model.clients.1": "cnn-bn",  # one that takes the fast paths
    "stream.rounds": 12,
    "stream.rho": 1,
    "stream.participation": 0.75,
    "train.replay": 10,
    "train.augment": True,
}


def workers(folder):
    return set(pd.read_csv(folder / "timing.csv", dtype=str)["worker"].dropna())


def processes(folder):
    """The ids of the processes that have answered messages. Outside Ray, a worker's name is its id alone."""
    return {name.split("/")[1] if "/" in name else name for name in workers(folder)}


def require_confined(monkeypatch):
    """Stop at the call that would start Ray, and check what its processes would inherit."""
    import ray

    def inspect(*_, **options):
        assert os.environ.items() >= offline.SWITCHES.items()
        assert os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
        assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER
        assert Path.home() != home
        assert (Path.home() / "ray_bootstrap_config.yaml").read_text() == "{}\n"
        raise InterruptedError

    home = Path.home()
    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(ray, "init", inspect)
        with ray_cluster.private(1, 0):
            pass
    assert Path.home() == home


@pytest.fixture(autouse=True)
def confined(monkeypatch):
    """No test here starts Ray unless it is sure not to probe the cloud metadata addresses."""
    require_confined(monkeypatch)


@pytest.fixture(scope="module")
def orphans():
    """Processes that must have ended when the other tests have. Ray's agents take a minute to notice a kill."""
    left = []
    yield left
    assert not survivors(left, 90)


def test_results_are_the_same_in_process_on_two_workers_and_after_sigkill(run, tmp_path, orphans):
    expected = outcome(run(**STATEFUL).folder)
    command = ["run", *pairs(ON_RAY | STATEFUL), "--out", tmp_path / "ray"]
    process = start_hero(*command, "engine.workers=2")
    wait_until(lambda: rounds_done(tmp_path / "ray") >= 4, process)
    family = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.wait()
    assert rounds_done(tmp_path / "ray") < 24
    assert len(workers(tmp_path / "ray")) == 2
    assert not survivors(running(family, "ray::ClientAppActor"))
    hero(*command, "engine.workers=1", "engine.routing=flower")
    orphans += family
    assert len(workers(tmp_path / "ray")) == 3
    assert outcome(tmp_path / "ray") == expected


@pytest.mark.exhaustive
def test_ctrl_c_and_a_killed_worker_end_the_run_cleanly(run, tmp_path):
    flag = tmp_path / "flag"
    keys = {"method.name": f"{FIXTURES}/probes.py:FAULTY", "method.flag": flag, "method.faults.1": "hang"}
    flag.touch()
    for victim, message in (("all", "Interrupted in round 2"), ("worker", "round 2: client 1 lost its worker")):
        flag.write_text("")
        process = start_hero(
            "run", *pairs(ON_RAY | keys), "engine.workers=1", "--out", tmp_path / "ray", start_new_session=True
        )
        wait_until(flag.read_text, process)
        family = psutil.Process(process.pid).children(recursive=True)
        if victim == "all":
            os.killpg(process.pid, signal.SIGINT)
        else:
            running(family, "ray::ClientAppActor")[0].kill()
        error = process.communicate(timeout=120)[1]  # the client alone would hang for 300 s
        assert (process.returncode, message in error, "Traceback" in error) == (1, True, False), error
        assert not survivors(family)
    flag.unlink()
    assert outcome(run("ray", **keys).folder) == outcome(run("whole", **keys).folder)


@pytest.mark.exhaustive
def test_twenty_kills_at_random_moments_change_no_bit(run, tmp_path):
    keys = {"method.name": "fml", "stream.rounds": 100, "eval.every": 1, "train.replay": 10}
    command = [sys.executable, ROOT / "tests" / "killer.py", json.dumps(QUICK | keys), tmp_path / "killed"]
    assert subprocess.run(command, stdout=subprocess.PIPE, timeout=900, check=True).stdout.count(b"killed") == 20
    assert 10 < rounds_done(tmp_path / "killed") < 200
    assert outcome(run("killed", **keys).folder) == outcome(run("whole", **keys).folder)


def test_the_first_rounds_run_before_ray_is_up_and_its_workers_take_over(run, tmp_path):
    flag, folder = tmp_path / "flag", tmp_path / "ray"
    keys = {"method.name": f"{FIXTURES}/probes.py:UNHURRIED", "method.flag": flag, "stream.rounds": 40, "eval.every": 1}
    flag.touch()
    process = start_hero("run", *pairs(ON_RAY | keys), "--out", folder, start_new_session=True)
    wait_until(lambda: rounds_done(folder) >= 1 and len(processes(folder)) > 1, process)
    family = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, signal.SIGINT)
    error = process.communicate(timeout=120)[1]
    assert (process.returncode, "Interrupted" in error, "Traceback" in error) == (1, True, False), error
    assert not survivors(family)
    flag.unlink()
    assert outcome(run("ray", **keys).folder) == outcome(run("whole", **keys).folder)


def test_a_run_that_ends_before_ray_is_up_leaves_nothing_behind(run, tmp_path, monkeypatch):
    before, heads, starting = set(psutil.pids()), [], ray_head.Head.__init__
    monkeypatch.setattr(ray_head.Head, "__init__", lambda *given: heads.append(given) or starting(*given))
    assert outcome(run("ray", engine={"name": "ray"}).folder) == outcome(run().folder)
    ((_, head, scratch, _),) = heads
    assert not scratch.exists()
    assert not survivors([psutil.Process(pid) for pid in set(psutil.pids()) - before if in_session(pid, head.pid)])


def in_session(pid, leader):
    with contextlib.suppress(OSError):
        return os.getsid(pid) == leader


def test_a_ray_that_cannot_start_is_named(run, tmp_path, monkeypatch):
    (tmp_path / "python").write_text("#!/bin/sh\necho no room for sockets\nexit 1\n")
    (tmp_path / "python").chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(hero_flwr.RunError, match=r"Ray did not start \(no room for sockets\).*inprocess"):
        run(engine={"name": "ray"})


def can_trace():
    tools = all(map(shutil.which, ("strace", "unshare", "ip")))
    return (
        tools
        and subprocess.run(["unshare", "--net", "strace", "-o", os.devnull, "true"], capture_output=True).returncode
        == 0
    )


@pytest.mark.skipif(not can_trace(), reason="needs strace and the right to make a network namespace")
@pytest.mark.exhaustive
def test_a_run_contacts_no_address_outside_the_machine(tmp_path):
    """The namespace has loopback alone, and the environment has none of the switches."""
    (tmp_path / "home").mkdir()
    bare = {name: value for name, value in os.environ.items() if not name.startswith(("FLWR_", "RAY_"))}
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,bind,sendto", "-s", "0", "-o", tmp_path / "trace"]
    keys = {"method.name": f"{FIXTURES}/probes.py:UNHURRIED", "method.flag": tmp_path, "stream.rounds": 40}
    command = [*trace, *HERO, "run", *pairs(ON_RAY | keys), "--out", tmp_path / "run"]
    shell = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    subprocess.run([*shell, *command], env=bare | {"HOME": str(tmp_path / "home")}, check=True, timeout=600)
    assert len(processes(tmp_path / "run")) > 1
    lines = (tmp_path / "trace").read_text().splitlines()
    addresses = {
        (call[1], call[2])
        for line in lines
        if (call := re.search(r'(\w+)\(\d+,.*?(?:inet_addr\(|AF_INET6, )"([^"]+)"', line))
    }
    assert ("connect", "127.0.0.1") in addresses or ("connect", "::ffff:127.0.0.1") in addresses
    assert {address for call, address in addresses if call != "bind"} <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert not [line for line in lines if "htons(53)" in line]
    assert not list((tmp_path / "home").glob("ray*"))


CLUSTER = """
import sys
from ray.cluster_utils import Cluster
cluster = Cluster()
for gpus in (2, 2):
    cluster.add_node(num_cpus=2, num_gpus=gpus, include_dashboard=False, object_store_memory=100 << 20)
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


@pytest.mark.exhaustive
def test_two_nodes_share_the_clients_and_declared_gpus_are_spread(run, tmp_path):
    environment = os.environ | offline.local_ray_environment(tmp_path)
    assert (Path(environment["HOME"]) / "ray_bootstrap_config.yaml").exists()
    keys = {"method.name": OWN_METHOD, "stream.clients": 8}
    with subprocess.Popen(
        [sys.executable, "-c", CLUSTER], env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as cluster:
        address = cluster.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        hero("run", *pairs(ON_RAY | keys), f"engine.address={address}", "--out", tmp_path / "ray", env=environment)
        assert cluster.poll() is None
    places = {(node, gpu) for node, _, gpu in (name.split("/") for name in workers(tmp_path / "ray"))}
    assert len({node for node, _ in places}) == 2
    assert sorted(gpu for _, gpu in places) == ["gpu0", "gpu0", "gpu1", "gpu1"]
    assert outcome(tmp_path / "ray") == outcome(run(**keys).folder)


def test_a_closed_port_is_explained(run):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(hero_flwr.InputError, match="No Ray cluster answers"):
            run(engine={"name": "ray", "address": f"127.0.0.1:{reserved.getsockname()[1]}"})
