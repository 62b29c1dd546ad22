"""A secure sum gives the plain run's results, survives dropouts, and shows the server no single client's values."""

import signal

import numpy as np
import pandas as pd
import pytest
from conditions import run_with_cuts
from federation import Federation
from hospitals import TABLE, Hospitals
from release import cases
from release.trajectories import _floats
from support import QUICK, ROOT, hero, outcome, pairs, wait_until

import hero_flwr
from hero_flwr import InputError, RunError
from hero_flwr.carriers import Arrays, Parcel, records
from hero_flwr.engine.client import answering, secure_sum
from hero_flwr.engine.client.site import Site
from hero_flwr.engine.common import masks
from hero_flwr.engine.server import secure_sum as server
from hero_flwr.engine.server.journal import read_checkpoint
from hero_flwr.flower_internals import secret_sharing
from hero_flwr.methods import methods

pytestmark = [pytest.mark.usefixtures("no_pages"), pytest.mark.filterwarnings("ignore::hero_flwr.HeroWarning")]
ON = {"privacy.secure_sum": True}
EVEN = {"stream.alpha": 100, "stream.rho": 1, "stream.participation": 1, "stream.tasks": 2}
ONE_ROUND = QUICK | EVEN | {"stream.scenario": "static", "stream.tasks": 1, "stream.rounds": 1, "stream.clients": 5}
ONE_ROUND |= {"stream.train_per_class": 16, "faults.policy": "quorum"}
LATE = {"network.latency_ms": [1, 5000, 1, 1], "network.deadline": 1}
TWO_CLASSES_EACH = {"stream.partition": "pathological", "stream.participation": 1, "stream.rho": 1}
REFUSED = {
    *("can", "fedagc", "fedcbdr", "fedcil", "fedgen", "fedgh", "fedktl", "fedomg", "fedta", "fedtgp", "fedweit"),
    *("glfc", "lander", "lga", "motion", "ofcl", "pfedmxf", "pilora", "power", "stamp", "tagfed", "target"),
}
VARIANTS = [
    ("fedagc", {"method.agreement": None}),
    ("fedas", {"method.weighting": "counts"}),
    ("fedavg", {"method.weighting": "equal", "model.name": "cnn-bn"}),
    ("fedproto", {"method.weighting": "counts"}),
    ("fedproto", {"method.weighting": "equal"}),
    ("fedweit", {"method.foreign": 0}),
]


def server_values(folder):
    return np.concatenate([[], *_floats(read_checkpoint(folder)["strategy"])])


def figures(result, name):
    return result.table("diagnostics").query("name == @name")["value"].tolist()


@pytest.fixture
def wire(monkeypatch):
    """Every message that a client answers, as (site, request, reply)."""
    answer, seen = answering._answer, []

    def noting(site, content):
        seen.append((site, content, answer(site, content)))
        return seen[-1][2]

    monkeypatch.setattr(answering, "_answer", noting)
    return seen


def of(wire, exchange):
    found = [(site.client, *records.unpack(asked), records.unpack(reply)[1]) for site, asked, reply in wire]
    return [(client, asked, reply) for client, header, asked, reply in found if header["exchange"] == exchange]


def lose(monkeypatch, lost):
    """`lost` has the clients whose reply to an exchange arrives empty, and so is refused."""
    answer = answering._answer

    def losing(site, content):
        reply = answer(site, content)
        if site.client in lost.get(records.read_header(content)["exchange"], ()):
            return records.pack(records.read_header(reply), {})
        return reply

    monkeypatch.setattr(answering, "_answer", losing)


def _cases():
    for name, changes in [*((name, {}) for name in methods() if name not in REFUSED), *VARIANTS]:
        for late in ({}, LATE):
            is_quick = late and not changes and name in ("fedavg", "fedproto", "fd", "fml")
            marks = [] if is_quick else [pytest.mark.exhaustive if late and not changes else pytest.mark.before_release]
            label = "-".join([name, *map(str, changes.values()), *["late"] * bool(late)])
            yield pytest.param(name, changes | late, marks=marks, id=label)


@pytest.mark.parametrize(("name", "changes"), list(_cases()))
def test_a_method_gives_its_plain_results(name, changes, tmp_path):
    keys = cases.settings(name) | EVEN | changes
    plain, secure = (hero_flwr.run(keys | more, out=tmp_path / str(bool(more))) for more in ({}, ON))
    tolerance = 2e-3 if name == "mfcl" else 2e-4  # Adam moves its generator's biases by rounding noise
    assert server_values(secure.folder) == pytest.approx(server_values(plain.folder), abs=tolerance)
    assert figures(secure, "loss") == pytest.approx(figures(plain, "loss"), rel=1e-3, abs=1e-5)
    assert secure.accuracy == pytest.approx(plain.accuracy, abs=1)
    assert set(figures(secure, "clipped_values")) == (set() if name == "local" else {0})
    assert read_checkpoint(secure.folder)["ledger"] == read_checkpoint(plain.folder)["ledger"]
    assert not list(secure.folder.rglob(f"*{secure_sum.FILE}*"))


@pytest.mark.parametrize("name", sorted(REFUSED))
def test_any_other_method_is_refused_with_its_reason(name, tmp_path):
    with pytest.raises(InputError, match=f"{name} cannot run with privacy.secure_sum, since it "):
        hero_flwr.run(cases.settings(name) | ON, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_manual_lists_every_method():
    page = (ROOT / "docs" / "secure-sum.md").read_text()
    able, unable = page.partition("## Methods")[2].partition("\n## ")[0].split("These are refused")
    for name in methods():
        assert f"`{name}`" in (unable if name in REFUSED else able)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"codec.up": "int8"}, "with a codec"),
        ({"codec.down": "fp16"}, "with a codec"),
        ({"mods": ["flwr.clientapp.mod:arrays_size_mod"]}, "client mod"),
        ({"stream.clients": 2}, "needs 3 clients in each round, and round 1 has 2"),
        ({"stream.participation": 0.5}, "needs 3 clients in each round"),
        (TWO_CLASSES_EACH | {"stream.clients": 5, "stream.tasks": 10}, "needs 3 clients with samples"),
        ({"aggregation.rule": "median"}, "Robust aggregation"),
        ({"network.latency_ms": [1, 5000], "network.deadline": 1}, "only 2 replied within network.deadline"),
        ({"method.name": "fd", "method.leave_one_out": True}, "leave_one_out=false"),
        ({"method.name": "flower", "method.strategy": "FedMedian"}, "FedMedian compares"),
        ({"method.name": "flower", "method.strategy": "FedProx"}, "may read each client's own model"),
    ],
)
def test_an_impossible_combination_is_refused(run, keys, words):
    with pytest.raises(InputError, match=words):
        run(**ON | keys)


@pytest.mark.parametrize(
    ("lost", "missing"),
    [
        ({}, []),
        ({masks.KEYS: [0]}, [0]),
        ({masks.SHARES: [2]}, [2]),
        ({"train": [1, 4]}, [1, 4]),
        ({masks.UNMASK: [0, 3]}, []),
        ({masks.SHARES: [4], "train": [1], masks.UNMASK: [2]}, [1, 4]),
    ],
    ids=str,
)
def test_the_sum_is_the_plain_one_to_its_quantisation_whoever_drops_out_when(run, monkeypatch, lost, missing):
    with monkeypatch.context() as patch:
        lose(patch, {"train": missing})
        plain = server_values(run("plain", **ONE_ROUND).folder)
    lose(monkeypatch, lost)
    result = run(**ONE_ROUND | ON)
    assert (result.table("events")["event"] == "dropped").sum() == sum(map(len, lost.values()))
    assert (np.abs(server_values(result.folder) - plain) <= 2.0**-27 + np.spacing(np.float32(np.abs(plain)))).all()


def test_a_ring_of_neighbours_serves_many_clients(run, monkeypatch, wire):
    keys = ONE_ROUND | {"stream.clients": 24, "stream.train_per_class": 48, "method.name": "lg_fedavg"}
    lose(monkeypatch, {"train": range(0, 24, 3)})
    plain, secure = (server_values(run(str(bool(more)), **keys | more).folder) for more in ({}, ON))
    assert secure == pytest.approx(plain, abs=1e-7)
    assert {len(asked[masks.SHARES]["holders"]) for _, asked, _ in of(wire, masks.SHARES)} == {21}


@pytest.mark.parametrize("clients", [3, 17, 21, 22, 200])
def test_neighbours_are_mutual(clients):
    near = server.neighbourhoods(range(clients), np.random.default_rng(0))
    assert all(k in near[k] and all(k in near[other] for other in near[k]) for k in range(clients))
    assert (len(near[0]) == clients) == (clients <= 21)


@pytest.mark.parametrize("lost", [{"train": [0, 1, 2]}, {masks.KEYS: [0, 1, 2]}, {masks.UNMASK: [0, 1, 2, 3]}], ids=str)
def test_with_too_few_clients_the_sum_is_left_out_and_no_state_moves_on(run, monkeypatch, wire, lost):
    lose(monkeypatch, lost)
    result = run(**ONE_ROUND | ON | {"faults.quorum": 0.1, "method.name": "fedproto"})
    assert figures(result, "skipped_sums") == [1]
    assert not len(read_checkpoint(result.folder)["strategy"]["table"].classes)
    assert bool(of(wire, masks.UNMASK)) == (masks.UNMASK in lost)
    assert {records.read_header(asked).get("load", 0) for _, asked, _ in wire} == {0}


def test_the_quorum_counts_the_losses_of_all_steps_together(run, monkeypatch):
    lose(monkeypatch, {masks.KEYS: [0], masks.SHARES: [1]})
    with pytest.raises(RunError, match="fewer than the quorum of 4"):
        run(**ONE_ROUND | ON | {"faults.quorum": 0.7})


def test_clients_without_samples_add_nothing_and_do_not_count_among_the_three(run, monkeypatch):
    shard, empty = Site.shard, {1, 3}
    monkeypatch.setattr(Site, "shard", lambda site, *where: shard(site, *where)[: 0 if site.client in empty else None])
    keys = ONE_ROUND | {"method.name": "fml"}
    plain, secure = run("plain", **keys), run(**keys | ON)
    assert len(figures(secure, "loss")) == 3
    assert server_values(secure.folder) == pytest.approx(server_values(plain.folder), abs=1e-7)
    empty.add(4)
    assert figures(run("two", **keys | ON), "skipped_sums") == [1]


def test_the_server_gets_noise_and_one_kind_of_share_for_each_client(run, monkeypatch, wire):
    keys, drawn = secret_sharing.key_pair, []
    monkeypatch.setattr(secret_sharing, "key_pair", lambda: drawn.append(keys()) or drawn[-1])
    changes = {"method.name": "fedproto", "method.weighting": "counts", "stream.alpha": 0.3, "stream.clients": 4}
    result = run(**ONE_ROUND | ON | LATE | changes)
    replies = [reply for _, _, reply in of(wire, "train")]
    assert [list(reply) for reply in replies] == [["prototypes"]] * 4
    assert len({masks.joined(reply).size for reply in replies}) == 1
    for reply in replies:
        assert np.unpackbits(masks.joined(reply).view(np.uint8)).reshape(-1, 64).mean(0) == pytest.approx(0.5, abs=0.1)
    revealed = [reply[masks.UNMASK]["shares"] for _, _, reply in of(wire, masks.UNMASK)]
    secrets = [secret_sharing.combine_shares([shares[k].tobytes() for shares in revealed]) for k in range(4)]
    assert [secret in dict(drawn) for secret in secrets] == [False, True, False, False]
    up = result.traffic.query("direction == 'up' and round == 1 and carrier != 'framing'")
    assert up.groupby("phase")["payload_bytes"].sum().to_dict() == {
        masks.KEYS: 4 * 2 * masks.PUBLIC_KEY_BYTES,
        masks.SHARES: 4 * 4 * masks.SEALED_BYTES,
        "train": sum(masks.joined(reply).nbytes for reply in replies),
        masks.UNMASK: 3 * 4 * masks.SHARE_BYTES,
    }


def test_a_repeated_request_gets_the_same_reply_and_a_changed_one_is_refused(run, monkeypatch):
    answer, refused = answering._answer, set()
    changes = {
        masks.SHARES: (masks.SHARES, "threshold", lambda x: x + 1),
        "train": ("weights", "head.bias", lambda x: x + np.arange(len(x), dtype=x.dtype)),
        masks.UNMASK: (masks.UNMASK, "survived", lambda x: x & (np.arange(len(x)) != 4)),
    }

    def twice(site, content):
        reply, (header, carriers) = answer(site, content), records.unpack(content)
        if header["exchange"] in changes:
            name, key, change = changes[header["exchange"]]
            other = type(carriers[name])(carriers[name].arrays | {key: change(carriers[name][key])})
            with pytest.raises(RunError, match="does not use its keys twice"):
                answer(site, records.pack(header, carriers | {name: other}))
            refused.add(header["exchange"])
        assert answer(site, content) == reply
        return reply

    monkeypatch.setattr(answering, "_answer", twice)
    assert figures(run(**ONE_ROUND | ON), "clipped_values") == [0]
    assert refused == changes.keys()


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [("owners", [0, 1, 1, 2, 3], "two shares of one client"), ("survived", [1, 1, 0, 0, 0], "only a sum of itself")],
)
def test_a_client_checks_what_it_is_asked_to_reveal(run, monkeypatch, key, value, words):
    unmask = secure_sum.HANDLERS[masks.UNMASK]

    def changed(passage):
        passage.received = Parcel({masks.UNMASK: Arrays(passage.received[masks.UNMASK].arrays | {key: value})})
        return unmask(passage)

    monkeypatch.setitem(secure_sum.HANDLERS, masks.UNMASK, changed)
    with pytest.raises(RunError, match=words):
        run(**ONE_ROUND | ON)


def test_a_damaged_share_stops_the_run(run, monkeypatch):
    unmask = secure_sum.HANDLERS[masks.UNMASK]

    def damaged(passage):
        shares = unmask(passage)[masks.UNMASK]["shares"].copy()
        shares[0, 10] ^= passage.site.client == 0
        return Parcel({masks.UNMASK: Arrays.of(shares=shares)})

    monkeypatch.setitem(secure_sum.HANDLERS, masks.UNMASK, damaged)
    with pytest.raises(RunError, match="did not cancel"):
        run(**ONE_ROUND | ON)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("name", "unit"), [("fedavg", "record"), ("fedproto", "record"), ("fd", "client")])
def test_it_sums_what_differential_privacy_has_noised(run, name, unit):
    keys = ONE_ROUND | LATE | {"method.name": name, "privacy.noise": 1.0, "privacy.unit": unit, "stream.rounds": 2}
    plain, secure = run("plain", **keys), run(**keys | ON)
    assert server_values(secure.folder) == pytest.approx(server_values(plain.folder), abs=1e-5)
    assert secure.summary["epsilon"] == plain.summary["epsilon"] > 0


def test_clipping_is_reported(run):
    result = run(**ONE_ROUND | ON | {"method.name": "fd", "privacy.sum_range": 1e-3})
    assert figures(result, "clipped_values")[0] > 400
    assert "Raise privacy.sum_range" in (result.folder / "events.csv").read_text()
    assert np.abs(server_values(result.folder)).max() == pytest.approx(1e-3)


@pytest.mark.parametrize(
    "name",
    ["fedproto", *(pytest.param(n, marks=pytest.mark.exhaustive) for n in ("fedavg", "fd", "fml", "fedkd", "fedweit"))],
)
def test_a_resumed_run_has_the_same_bits_under_new_masks(name, tmp_path, monkeypatch, wire):
    keys = cases.settings(name) | EVEN | ON | LATE | {"stream.rounds": 1}
    keys |= {"method.foreign": 0} if name == "fedweit" else {}
    cut = run_with_cuts(keys, tmp_path / "cut", monkeypatch).folder
    sent = [masks.joined(reply) for _, _, reply in of(wire, "train")]
    assert len(sent) == 2 * 2 * 4
    assert len(np.unique(np.concatenate(sent))) == sum(map(len, sent))
    logs = ["scores", "traffic", "diagnostics", "costs"]
    assert outcome(cut, logs) == outcome(hero_flwr.run(keys, out=tmp_path / "whole").folder, logs)


OWN = """
from dataclasses import replace
from hero_flwr.carriers import Arrays
from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.methods import method_for
from hero_flwr.strategies.fedavg import FedAvg

class Mine(FedAvg):
    {server}

class MyClient(FedAvgClient):
    {client}

METHOD = replace(method_for("fedavg"), name="mine", strategy=Mine, client=MyClient)
"""
FIRST = 'def aggregate(self, replies): self.weights = replies[0]["weights"]'
EXTRA = 'def send(self): return {**super().send(), "extra": Arrays.of(x=1)}'


@pytest.mark.parametrize(
    ("strategy", "client", "error", "words"),
    [
        (FIRST, "pass", InputError, "Mine has its own `aggregate` and does not define `summed`"),
        ('def summed(self, _): return {"weights": "median"}', "pass", InputError, "'median' is not examples"),
        ('def summed(self, _): return {"model": "equal"}', "pass", InputError, "Give its form in `expected`"),
        ("def summed(self, _): return {}", "pass", InputError, "names no carrier"),
        ("pass", EXTRA, RunError, "would send the carrier extra without a mask"),
    ],
)
def test_an_own_strategy_must_declare_its_sums(run, tmp_path, strategy, client, error, words):
    (tmp_path / "mine.py").write_text(OWN.format(server=strategy, client=client))
    with pytest.raises(error, match=words):
        run(**ONE_ROUND | ON | {"method.name": f"{tmp_path}/mine.py:METHOD"})


def test_sites_keep_their_policy_and_their_ledger(tmp_path):
    sites, keys = Hospitals(tmp_path), TABLE | ON | {"stream.rounds": 1, "method.name": "fedproto"}
    keys |= {"method.weighting": "equal"}
    sites.allow("north", carriers=["Weights", "Statistics"])
    with pytest.raises(RunError, match=r"site north\).*of the kind Prototypes"):
        sites.run("forbidden", keys)
    sites.allow("north", carriers=["Prototypes", "Statistics"], min_group=10**6)
    secure, plain = sites.run("secure", keys), sites.run("plain", keys | {"privacy.secure_sum": False})
    assert server_values(secure.folder) == pytest.approx(server_values(plain.folder), abs=1e-6)
    ledger = pd.read_csv(sites.folder / "north" / "ledger.csv").query("carrier != 'framing' and round == 1")
    name = hero_flwr.files.read(secure.folder / "run.json")["id"]
    ledger = ledger[ledger["run"] == name]
    assert ledger["carrier"].tolist() == [masks.KEYS, masks.SHARES, "prototypes", masks.UNMASK]
    assert len(kept := list(sites.folder.glob(f"*/state/{name}/client-*"))) == 3
    assert not [folder for folder in kept if (folder / secure_sum.FILE).exists()]


@pytest.mark.slow
@pytest.mark.before_release
@pytest.mark.parametrize("name", ["fedavg", "fedproto", "fd", "fml"])
def test_a_deployment_equals_the_simulation(run, tmp_path, name):
    keys = QUICK | EVEN | ON | LATE | {"method.name": name, "stream.rounds": 1}
    hero("deploy", "local", *pairs(keys), "--out", tmp_path / "deployed")
    folders = (tmp_path / "deployed", run(**keys).folder)
    assert outcome(folders[0], ["scores", "diagnostics"]) == outcome(folders[1], ["scores", "diagnostics"])
    first, second = (pd.read_csv(folder / "traffic.csv").query("phase != 'describe'") for folder in folders)
    assert first.equals(second)


@pytest.mark.slow
@pytest.mark.before_release
def test_a_site_that_is_killed_with_live_keys_goes_on_with_them(run, tmp_path):
    keys, out = QUICK | EVEN | ON | {"method.name": "fd", "stream.clients": 3}, tmp_path / "deployed"
    with Federation(tmp_path / "kits", 3, shared_data=True) as federation:
        for name in ("server", "site-0", "site-1", "site-2"):
            federation.start(name)
        submitted = federation.submit(*pairs(keys), "faults.policy=wait", "--out", out)
        path = federation.folder / "site-1" / "ledger.csv"
        wait_until(lambda: path.exists() and f",2,{masks.SHARES}," in path.read_text(), submitted)
        federation.stop("site-1", signal.SIGKILL)
        federation.start("site-1")
        federation.finish(submitted)
    assert ",lost," in (out / "events.csv").read_text()
    simulated = run(**keys).folder
    assert (out / "scores.csv").read_text() == (simulated / "scores.csv").read_text()
    assert np.array_equal(server_values(out), server_values(simulated))


@pytest.mark.slow
@pytest.mark.before_release
def test_ray_equals_the_inprocess_engine(run):
    keys = EVEN | ON | {"method.name": "fedproto", "eval.every": 1}
    assert outcome(run("ray", **keys | {"engine.name": "ray"}).folder) == outcome(run(**keys).folder)
