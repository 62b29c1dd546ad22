"""Replay policies, byte budgets and an online memory in whole runs. ER-ACE is the one in docs/replay.md."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from graph_support import graph_client, node_shard
from support import ROOT, client_states, fit, linear_model, make_client, outcome

import hero_flwr
from hero_flwr import files
from hero_flwr.carriers import Weights
from hero_flwr.config import TrainSettings
from hero_flwr.engine.client.earlier_state import _memory
from hero_flwr.engine.server.replay_needs import check_replay
from hero_flwr.errors import InputError
from hero_flwr.methods import method_for

pytestmark = pytest.mark.usefixtures("no_pages")


@pytest.fixture
def er_ace(tmp_path):
    code = re.search(r"(?s)# er_ace.py\n(.*?)```", (ROOT / "docs" / "replay.md").read_text())[1]
    (tmp_path / "er_ace.py").write_text(code.replace("observe(batch)", "observe(batch, logits=logits)"))
    return f"{tmp_path}/er_ace.py:METHOD"


def memories(folder):
    return [state["memory"] for state in client_states(folder).values()]


def test_er_ace_leaves_absent_classes_alone_and_replays_over_all(er_ace):
    """Under a zero head, the loss is log 2 for the two present classes and log 4 for the replayed batch."""
    state, model = {}, linear_model(classes=4)
    first = make_client(er_ace, np.eye(2), [0, 1], classes=4, model=model, state=state, train__lr=0)
    fit(first, {"weights": Weights.of(model)})
    second = make_client(er_ace, np.eye(2), [2, 3], classes=4, model=model, state=state)
    second.stage = 1
    assert second.loss(second.shard.batch(torch.arange(2))).item() == pytest.approx(np.log(2) + np.log(4))


def test_er_ace_forgets_less_and_a_later_run_takes_its_memory_over(run, er_ace, tmp_path):
    ace, plain = run("ace", method__name=er_ace, train__replay=40), run("plain", method__name="fedavg")
    assert ace.afa > plain.afa + 10
    run("later", method__name=er_ace, train__replay=30, start_from=tmp_path / "ace")
    for before, after in zip(memories(tmp_path / "ace"), memories(tmp_path / "later"), strict=True):
        assert (len(before["y"]), after["fields"]["logits"].shape) == (40, (30, 10))
        assert after["seen"] == 2 * before["seen"]


def test_er_ace_resumes_with_the_same_bits(er_ace):
    findings = hero_flwr.check(er_ace, only=["resume"])
    assert [finding.status for finding in findings] == ["passed"]


@pytest.mark.parametrize("method", ["fedavg", "stamp", "ofcl", "refed_plus", "fedagc"])
def test_a_byte_budget_equals_the_samples_that_fit(run, tmp_path, method):
    small = {"method__name": method, "stream__train_per_class": 12, "stream__rounds": 1}
    run("samples", train__replay=6, **small)
    stored = memories(tmp_path / "samples")[0]
    run("bytes", train__replay_bytes=7 * (stored["x"][0].nbytes + 16) - 1, **small)
    assert outcome(tmp_path / "bytes") == outcome(tmp_path / "samples")
    assert files.read(tmp_path / "bytes" / "method.yaml")["assumptions"]["replay"]


def test_herding_uses_the_model_that_is_scored():
    """The last sample points in the mean direction of the class."""
    x = [[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]]
    client = make_client("replay", x, [0, 0, 0], model=linear_model(), train__replay=1, train__replay_policy="herding")
    scored = linear_model()
    scored.head.bias.data += 1
    client.end_task({"weights": Weights.of(scored)})
    assert client.memory.samples(client.shard).x.tolist() == [[1, 1]]
    assert client.model.head.bias.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("method", "key", "value", "message"),
    [
        *(
            (name, "policy", "reservoir", f"{name} chooses the samples")
            for name in ("fedagc", "fedcbdr", "joint", "ofcl", "refed_plus", "stamp")
        ),
        ("fedproto", "policy", "herding", "fedproto cannot follow"),
        ("fedcbdr", "bytes", 9999, "fedcbdr does not hold"),
        ("joint", "bytes", 9999, "joint does not hold"),
        ("replay", "bytes", 20, "holds no sample"),
    ],
)
def test_what_cannot_be_followed_is_refused_before_round_1(run, tmp_path, method, key, value, message):
    with pytest.raises(InputError, match=message):
        run(method__name=method, **{f"train__replay_{key}": value})
    assert not (tmp_path / "run" / "scores.csv").exists()


def test_a_policy_without_a_budget_is_warned_of(run):
    with pytest.warns(UserWarning, match="replay_policy=reservoir has no effect"):
        run(method__name="fedavg", train__replay_policy="reservoir", stream__rounds=1)


def test_more_rounds_are_refused_after_a_byte_budget_has_filled(run):
    keys = {"method__name": "fedavg", "train__replay_bytes": 5000, "stream__tasks": 1}
    run(stream__rounds=1, **keys)
    with pytest.raises(InputError, match="filled its replay memory"):
        run(stream__rounds=2, **keys)


def test_stored_logits_follow_new_classes_and_still_fit_the_budget():
    fields = {"logits": torch.tensor([[1.0, 2], [3, 4], [5, 6]]), "features": torch.ones(3, 2)}
    stored = {"x": torch.zeros(3, 1), "y": torch.tensor([0, 1, 0]), "ranks": np.array([0, 0, 1]), "fields": fields}
    train = TrainSettings(replay_bytes=3 * 36)  # a row grows from 36 bytes to 40
    job = SimpleNamespace(config=SimpleNamespace(train=train, seed=0), method=method_for("replay"))
    kept = _memory(stored, job, 0, np.array([2, 0]), 3)
    assert (kept["y"].tolist(), kept["fields"]["logits"].tolist()) == ([2, 0], [[2, 0, 1], [4, 0, 3]])
    assert kept["fields"]["features"].shape == (2, 2)


def test_a_later_run_may_change_the_policy():
    """Under the earlier run's ranks, either its samples or the new ones would never give way."""

    def taken_over(stored, **keys):
        config = SimpleNamespace(train=TrainSettings(**keys), seed=0)
        return _memory(stored, SimpleNamespace(config=config, method=method_for("replay")), 0, np.arange(2), 2)

    by_class = {"x": torch.zeros(400, 1), "y": (torch.arange(400) >= 390).long(), "ranks": np.arange(400) % 390}
    reservoir = taken_over(by_class, replay=400, replay_policy="reservoir")
    assert (reservoir["seen"], (reservoir["ranks"] / 2**63).mean()) == (400, pytest.approx(0.5, abs=0.05))
    back = taken_over(reservoir, replay=8)
    assert (back["y"].bincount().tolist(), back["ranks"].max(), list(back)) == ([4, 4], 3, ["x", "y", "ranks"])


@pytest.mark.parametrize("policy", ["reservoir", "herding"])
def test_graphs_follow_a_policy_but_no_byte_budget(er_ace, policy):
    shard = node_shard([[1, 0], [0, 1], [2, 2], [7, 7]], [0, 1, 0, 1], [(0, 1), (1, 2), (2, 3)])
    client = graph_client("replay", shard, train__replay=3, train__replay_policy=policy)
    client.end_task({"weights": Weights.of(client.model)})
    assert client.model(client.memory.sample(2).x).shape == (2, 2)
    assert len(client.memory) == 3
    with pytest.raises(InputError, match="samples of one size"):
        check_replay(method_for("replay"), TrainSettings(replay_bytes=999), client.inputs)
    with pytest.raises(InputError, match="batch by batch"):
        check_replay(method_for(er_ace), TrainSettings(replay=3), client.inputs)
