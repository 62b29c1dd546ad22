"""Three sites with their own images and models, over a real SuperLink. The tests share one federation."""

import json
import shutil
import signal
import socket
import ssl

import httpx
import numpy as np
import pandas as pd
import pytest
from federation import Federation
from PIL import Image
from support import FIXTURES, OWN_METHOD, client_states, hero, pairs, rounds_done, same_state, wait_until

import hero_flwr
from hero_flwr import InputError, RunError, datasets
from hero_flwr.config import DatasetSettings
from hero_flwr.deployment import credentials, supernode
from hero_flwr.engine.common import job

pytestmark = pytest.mark.slow
MODELS = {"east": "mlp", "north": "cnn", "west": f"{FIXTURES}/parts.py:with_batch_norm"}
CLASSES = ["one", "three", "two", "zero"]
EXPERIMENT = {
    "method.name": OWN_METHOD,
    "model.feature_dim": 32,
    "stream.tasks": 2,
    "stream.rounds": 1,
    "train.replay": 6,
}
OWN_FILES = {"dataset.name": "folder", "dataset.size": 8, "dataset.path": "/the/pilot/data/is/not/on/the/server"}


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    digits = datasets.load(DatasetSettings())
    with Federation(tmp_path_factory.mktemp("hospitals") / "kits", list(MODELS)) as made:
        for number, (name, model) in enumerate(MODELS.items()):
            made.edit_site(name, model={"name": model}, allow={"code": "any", "error_text": name == "north"})
            for digit, label in enumerate(["zero", "one", "two", "three"]):
                (made.folder / name / "data" / label).mkdir(parents=True)
                for index in np.flatnonzero(digits.y == digit)[number::12]:
                    pixels = (digits.x[index, 0] * 255).astype(np.uint8)
                    Image.fromarray(pixels).save(made.folder / name / "data" / label / f"{index}.png")
        for name in ("server", *MODELS):
            made.start(name)
        made.await_sites()
        yield made


@pytest.fixture
def kit(federation, tmp_path):
    """A copy of a site's kit, to be spoilt."""
    return shutil.copytree(federation.folder / "east", tmp_path / "east", ignore=shutil.ignore_patterns("work"))


def events(folder):
    return (folder / "events.csv").read_text() if (folder / "events.csv").exists() else ""


def test_a_site_checks_itself(federation):
    printed = hero("deploy", "check", federation.folder / "north", *pairs(EXPERIMENT | OWN_FILES)).stdout
    assert all(text in printed for text in ("north, client 1", "knows this key", ", ".join(CLASSES), "cnn, "))


@pytest.mark.parametrize(
    ("file", "message"), [("ca.crt", "did not sign its certificate"), ("node.key", "does not know the key")]
)
def test_a_wrong_ca_or_an_unregistered_key_is_named(kit, tmp_path, file, message):
    other = hero_flwr.deploy.init(tmp_path / "other", server="127.0.0.1:1", sites=1)
    shutil.copy(other / "site-0" / file, kit / file)
    for command in (hero_flwr.deploy.check, hero_flwr.deploy.site):
        with pytest.raises(InputError, match=message):
            command(kit)


def test_a_closed_port_is_named_after_a_bounded_wait(federation, kit):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        text = (kit / "site.yaml").read_text()
        (kit / "site.yaml").write_text(text.replace(f":{federation.port}", f":{reserved.getsockname()[1]}"))
        assert "open the port in its firewall" in hero("deploy", "site", kit, "--wait", 1, status=1, timeout=120).stderr


def test_another_version_a_wrong_clock_and_a_readable_key_are_named(kit, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"site has hero_flwr 0\.0\.1.*same version"):
        patch.setitem(job.versions(), "hero_flwr", "0.0.1")
        hero_flwr.deploy.check(kit)
    with monkeypatch.context() as patch, pytest.raises(InputError, match="off the server's"):
        patch.setattr(supernode.time, "time", lambda now=supernode.time.time: now() + 60)
        hero_flwr.deploy.check(kit)
    (kit / "node.key").chmod(0o644)
    with pytest.raises(InputError, match="chmod 600"):
        hero_flwr.deploy.check(kit)


def test_the_open_port_serves_only_signed_fleet_requests(federation, kit):
    key = {b"flwr-public-key": credentials.key_header(credentials.public_key((kit / "node.key").read_bytes()))}
    trust = ssl.create_default_context(cafile=kit / "ca.crt")
    with httpx.Client(base_url=f"https://127.0.0.1:{federation.port}", verify=trust, trust_env=False) as session:
        refusal = session.post("/v1/control/list-runs")
        assert (refusal.status_code, refusal.headers["connection"]) == (401, "close")
        for path in ("/v1/control/list-runs", "/v1/fleet/%2e%2e/control/list-runs", "/v1/runtime/get-nodes"):
            assert session.post(path, headers=key).status_code == 404
        unsigned = key | {b"content-type": b"application/protobuf"}
        assert session.post("/v1/fleet/pull-messages", headers=unsigned).status_code == 401
    with trust.wrap_socket(
        socket.create_connection(("127.0.0.1", federation.port)), server_hostname="127.0.0.1"
    ) as raw:
        head = b"POST /v1/fleet/push-object HTTP/1.1\r\nhost: x\r\ncontent-length: 999999999\r\n"
        raw.sendall(head + b"flwr-public-key: %s\r\n\r\n" % key[b"flwr-public-key"])
        assert raw.recv(100).startswith(b"HTTP/1.1 413")


def test_another_label_map_is_refused_by_the_sites_name(federation, tmp_path):
    data = federation.folder / "west" / "data"
    (data / "three").rename(data / "3")
    try:
        printed = federation.finish(
            federation.submit(*pairs(EXPERIMENT | OWN_FILES), "--out", tmp_path / "run"), status=2
        )
    finally:
        (data / "3").rename(data / "three")
    assert "client 2 (site west) has the labels ['3', 'one', 'two', 'zero']" in printed
    assert "Traceback" not in printed


@pytest.mark.exhaustive
def test_a_slow_and_a_raising_site_are_shown_and_a_quorum_goes_on(federation, tmp_path):
    flag, out = tmp_path / "flag", tmp_path / "run"
    flag.touch()
    method = {"name": f"{FIXTURES}/probes.py:FAULTY_LOCAL", "flag": flag, "in_round": 1}
    keys = {f"method.{key}": value for key, value in method.items()} | {"stream.tasks": 1, "stream.rounds": 1}
    keys |= {"method.faults": "{0: hang, 1: raise, 2: hang}", "faults": "{policy: quorum, quorum: 0.3, timeout: 1}"}
    federation.finish(federation.submit(*pairs(OWN_FILES | keys), "--out", out, "--detach"))
    wait_until(lambda: "ZeroDivisionError" in events(out))
    (tmp_path / "release-0").touch()  # client 0 makes the quorum, and client 2 is then too slow
    wait_until(lambda: "faults.timeout" in events(out))
    flag.unlink()
    printed = hero("deploy", "follow", federation.folder / "server").stderr
    assert "client 1 (site north) is left out of this exchange. It failed: ZeroDivisionError" in printed
    assert 'raise ZeroDivisionError("a bug in the method")' in printed
    assert "client 2 (site west) is left out of this exchange. It did not reply" in printed
    assert pd.read_csv(out / "traffic.csv").query("phase == 'train' and direction == 'up'")["client"].tolist() == [1, 0]
    assert "ZeroDivisionError" in (out / "report.html").read_text()


@pytest.mark.exhaustive
def test_a_site_restarts_and_then_the_server_does(federation, tmp_path):
    out = tmp_path / "run"
    longer = EXPERIMENT | {"stream.rounds": 6}
    command = [*pairs(longer | OWN_FILES), "faults.policy=wait", "--out", out]
    submitted = federation.submit(*command)
    wait_until(lambda: rounds_done(out) >= 0, submitted)
    federation.stop("north")
    wait_until(lambda: "lost" in events(out), submitted)
    done = rounds_done(out)
    federation.start("north")
    wait_until(lambda: rounds_done(out) > done, submitted)
    federation.stop("server", signal.SIGKILL)
    printed = federation.finish(submitted, status=1)
    assert "client 1 (site north)" in printed
    assert "the same command resumes" in printed
    federation.start("server")
    federation.finish(federation.submit(*command))

    pooled = {
        "dataset.name": f"{FIXTURES}/parts.py:POOLED",
        "dataset.path": federation.folder,
        "engine.name": "inprocess",
    }
    simulated = hero_flwr.run(longer | pooled, model=list(MODELS.values()), out=tmp_path / "simulated").folder
    assert (out / "scores.csv").read_text() == (simulated / "scores.csv").read_text()
    for client, name in enumerate(MODELS):
        state = client_states(out, federation.folder / name / "state", [client])[client]
        assert len(state["memory"]["y"]) == 6
        assert same_state(state, client_states(simulated)[client])
    assert not list(out.glob("state/*/client-*"))
    hero_flwr.export(out, tmp_path / "models", site=federation.folder / "north")
    assert (tmp_path / "models" / "client-1.pt2").exists()


def ledger(path, run):
    return (
        pd.read_csv(path)
        .query("run == @run")
        .drop(columns="time")
        .sort_values("site", kind="stable")
        .to_csv(index=False)
    )


def test_a_site_is_added_refuses_code_and_another_is_revoked_while_the_server_runs(federation, tmp_path):
    server, south, out = federation.folder / "server", federation.folder / "south", tmp_path / "run"
    public = hero_flwr.deploy.key(south)
    hero("deploy", "add-site", server, "south", "--public-key", public, "--out", tmp_path / "for-south")
    shutil.copytree(tmp_path / "for-south", south, dirs_exist_ok=True)
    shutil.copytree(federation.folder / "north" / "data", south / "data")
    federation.start("south")
    hero_flwr.deploy.revoke(server, "north")
    try:
        assert federation.processes.pop("north").wait(120) == 2
        assert "has revoked it" in (federation.folder / "north.log").read_text()
        keys = EXPERIMENT | OWN_FILES
        with pytest.raises(InputError, match=r"client 2 \(site south\).*not approved the outside code own_method"):
            hero_flwr.deploy.submit(server, keys, out=out)
        hero_flwr.deploy.approve(south, hero_flwr.deploy.approve(south)[0]["digest"])
        result = hero_flwr.deploy.submit(server, keys, out=out)
        status = json.loads(hero("deploy", "status", server, "--json").stdout)
        assert [site["state"] for site in status["sites"]] == ["connected", "revoked", "connected", "connected"]
        assert status["run"] == {"folder": str(out), "state": "done", "round": 2, "rounds": 2, "error": None}
        assert set(result.scores["client"]) == set(result.table("wire")["client"]) == {0, 1, 2}
        run = json.loads((out / "run.json").read_text())["id"]
        assert ledger(south / "ledger.csv", run).partition("\n")[2] in ledger(out / "ledger.csv", run)
        assert "Prototypes" in ledger(south / "ledger.csv", run)
        static, short = keys | {"stream.tasks": 1, "stream.rounds": 1, "train.replay": 0}, tmp_path / "short"
        afa = hero_flwr.deploy.submit(server, static, out=short).afa
        hero_flwr.deploy.revoke(server, "south")
        with pytest.raises(InputError, match="needs the site south"):
            hero_flwr.deploy.submit(server, static | {"stream.rounds": 2}, out=short)
        assert not (tmp_path / "set-aside").exists()
        assert hero_flwr.deploy.submit(server, static, out=short).afa == afa
    finally:
        hero_flwr.deploy.revoke(server, "south")
        federation.processes.pop("south").wait(120)
        hero_flwr.deploy.renew(
            server, site="north", public_key=hero_flwr.deploy.key(federation.folder / "north", replace=True)
        )
        federation.start("north")


@pytest.mark.exhaustive
def test_a_stock_supernode_serves_beside_warm_sites(federation, tmp_path):
    federation.await_sites()
    federation.stop("east")
    federation.start("east", "--stock")
    keys = OWN_FILES | {"method.name": "fd", "stream.tasks": 1, "stream.rounds": 1, "sites.scaling": "site"}
    try:
        mixed = hero_flwr.deploy.submit(federation.folder / "server", keys, out=tmp_path / "mixed")
    finally:
        federation.stop("east")
        federation.start("east")
    assert "Sent successfully" in (federation.folder / "east" / "work" / "flower-supernode.log").read_text()
    assert mixed.scores.equals(
        hero_flwr.deploy.submit(federation.folder / "server", keys, out=tmp_path / "warm").scores
    )


@pytest.mark.exhaustive
def test_two_of_three_sites_are_not_waited_for_without_end(federation, tmp_path):
    federation.await_sites()
    federation.stop("west")
    try:
        with pytest.raises(RunError, match=r"joined within 5 s\. Missing: .*client 2 \(site west\)\. Start"):
            hero_flwr.deploy.submit(
                federation.folder / "server", EXPERIMENT | OWN_FILES, faults__join_timeout=5, out=tmp_path / "run"
            )
    finally:
        federation.start("west")
