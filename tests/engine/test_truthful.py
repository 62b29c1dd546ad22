"""Labels, warnings and errors say what is the case."""

import json
import re

import pytest
from flwr.app import Error, Message
from own_code import SMALL
from support import FIXTURES, hero, pairs

import hero_flwr
from hero_flwr import InputError, RunError
from hero_flwr.config.reading import parse_overrides

BROKEN = f"{FIXTURES}/broken.py"
pytestmark = pytest.mark.usefixtures("no_pages")


@pytest.fixture
def run(tmp_path):
    return lambda **keys: hero_flwr.run(SMALL, out=tmp_path / "run", **keys)


@pytest.mark.parametrize(
    ("method", "name", "fidelity"),
    [
        (f"{BROKEN}:IDLE", "broken", "undeclared"),
        (f"{BROKEN}:STATED", "broken", "reference"),
        (f"{BROKEN}:NAMESAKE", "FedAvg (own, broken.py)", "undeclared"),
        (f"{BROKEN}:DERIVED", "fedprox (own, broken.py)", "undeclared"),
        ("hero_flwr.methods.fedprox:METHOD", "fedprox", "reference"),
    ],
)
def test_an_own_method_passes_for_no_other(run, method, name, fidelity):
    result = run(method=method)
    assert (result.method, result.fidelity) == (name, fidelity)


@pytest.mark.parametrize(
    ("name", "words", "function"),
    [
        ("NAN_LOSS", "round 2: .*the loss is not finite.*`log`", "late_log"),
        ("NAN_GRADIENT", "gradient.*Sqrt", "root_of_zero"),
    ],
)
def test_a_nan_from_a_bug_is_traced_to_its_line_and_blames_no_rate(run, name, words, function):
    with pytest.raises(RunError, match=words) as failure:
        run(method=f"{BROKEN}:{name}", train__batch_size=4)
    line = int(re.search(rf"broken\.py, line (\d+), in {function}", str(failure.value))[1])
    assert f"def {function}" in (FIXTURES / "broken.py").read_text().splitlines()[line - 2]
    assert "train.lr" not in str(failure.value)


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        ("<class 'TypeError'>:<'cannot pickle a lock'>", "Flower reports: .*cannot pickle a lock"),
        ("<class 'ray.exceptions.ActorDiedError'>:<'The actor died'>", "which was killed"),
    ],
)
def test_only_a_dead_worker_is_reported_as_one(run, monkeypatch, reason, words):
    from hero_flwr.flower_internals import DirectGrid

    def pull(grid, ids, real=DirectGrid.pull_messages):
        requests = [grid._queue[name] for name in ids if grid._queue[name].metadata.message_type == "train"]
        return [Message(Error(0, reason), reply_to=requests[0])] if requests else real(grid, ids)

    monkeypatch.setattr(DirectGrid, "pull_messages", pull)
    with pytest.raises(RunError, match=words):
        run()


def test_under_a_quorum_a_reply_that_the_method_refuses_is_left_out(run, monkeypatch, tmp_path):
    from hero_flwr.carriers import Arrays
    from hero_flwr.clients.fedproto import FedProtoClient

    def send(client, real=FedProtoClient.send):
        sent = real(client)
        return sent | {"counts": Arrays.of(counts=-sent["counts"]["counts"])} if client.id == 1 else sent

    monkeypatch.setattr(FedProtoClient, "send", send)
    keys = {"method": {"name": "fedproto", "weighting": "counts"}}
    with pytest.raises(RunError, match=r"client 1 .*a positive count"):
        run(**keys)
    dropped = run(**keys, faults__policy="quorum").table("events").query("event == 'dropped'")
    assert dropped[["round", "client"]].to_numpy().tolist() == [[number, 1] for number in (1, 2, 3, 4)]


@pytest.mark.parametrize("pair", ["method=", "model= ", "dataset=null", "sweep.method=", "stream.clients="])
def test_a_key_without_a_value_is_refused(pair):
    with pytest.raises(InputError, match="has no value"):
        parse_overrides([pair])


def test_replay_without_a_budget_warns_and_its_report_keeps_the_warning(tmp_path):
    printed = hero("run", *pairs(SMALL), "method=replay", "train.replay=0", "--out", tmp_path / "run").stderr
    assert "Warning: replay relies on a replay memory, and train.replay=0" in printed
    assert "train.replay=0 leaves it empty" in (tmp_path / "run/report.html").read_text()
    assert json.loads((tmp_path / "run/run.json").read_text())["warnings"]


@pytest.mark.parametrize(
    "keys",
    [
        {"train.lr": 1e39},
        {"train.weight_decay": 1e39},
        {"engine.threads": 10**12},
        {"train.batch_size": 10**30, "method.name": "fedgen"},
        {"train.batch_size": 10**14, "method.name": "fedgen"},
        {"method.server_lr": 1e39, "method.name": "fedgh"},
        {"method.hidden_dim": 10**14, "method.name": "fedgen"},
    ],
    ids=lambda keys: "=".join(map(str, next(iter(keys.items())))),
)
def test_a_huge_number_is_named_without_a_traceback(run, keys):
    with pytest.raises(hero_flwr.HeroError, match=next(iter(keys))) as failure:
        run(**keys)
    assert "Traceback" not in str(failure.value)


def test_warm_up_is_not_round_time(run, monkeypatch):
    """The clock is scripted: a message takes 100 s in the first three rounds, and next to nothing after."""
    import time

    from hero_flwr.clients.base import Client

    skipped, clock, fit = [0.0], time.perf_counter, Client.fit

    def slow_at_first(client, *arguments):
        skipped[0] += 100 * (client.round_number <= 3)
        return fit(client, *arguments)

    monkeypatch.setattr(time, "perf_counter", lambda: clock() + skipped[0])
    monkeypatch.setattr(Client, "fit", slow_at_first)
    result = run(method={"name": "fedl2g", "warmup_rounds": 3}, stream__rounds=4)
    timing = result.table("timing").query("phase == 'train' and round > 3")
    assert result.client_seconds_per_round == pytest.approx(timing["seconds"].mean())
    result = run(fresh=True)
    timing = result.table("timing").query("phase == 'train' and round > 1")
    assert result.client_seconds_per_round == pytest.approx(timing["seconds"].mean())
