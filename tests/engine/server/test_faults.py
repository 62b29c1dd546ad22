"""Every fault under every policy. The loop and the clients are real; the network between them is scripted."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from flwr.app import Array, Error, Message
from support import QUICK, outcome

import hero_flwr
from hero_flwr import RunError
from hero_flwr.engine import runner
from hero_flwr.engine.client.node import reply_to
from hero_flwr.engine.experiment import prepare
from hero_flwr.engine.server import rounds
from hero_flwr.engine.server.link import Runtime
from hero_flwr.flower_internals import FIRST_NODE, DirectGrid

KEYS = QUICK | {"method.name": "fedproto", "train.replay": 4, "stream.train_per_class": 20}


def set_header(content, **changes):
    content["config"]["header"] = json.dumps(json.loads(content["config"]["header"]) | changes)


SPOILERS = {
    "not finite": lambda c: c["arrays"].update(
        {"prototypes/rows": Array(c["arrays"]["prototypes/rows"].numpy() * np.nan)}
    ),
    r"row is float32\[3\]": lambda c: c["arrays"].update(
        {"prototypes/rows": Array(c["arrays"]["prototypes/rows"].numpy()[:, :3].copy())}
    ),
    "class that does not exist": lambda c: c["arrays"].update(
        {"prototypes/classes": Array(c["arrays"]["prototypes/classes"].numpy() + 50)}
    ),
    "max_reply_mb is 1": lambda c: c["arrays"].update({"prototypes/more": Array(np.zeros(300_000))}),
    "malformed at examples": lambda c: set_header(c, examples=-1),
    "version 99, which was not asked for": lambda c: set_header(c, state=99),
    "no readable header": lambda c: c["config"].update(header="{"),
    "does not consist of": lambda c: c.pop("usage"),
}


class Network(DirectGrid):
    """Client 1's first training message of round 2 meets `fault`."""

    def __init__(self, folder, fault):
        super().__init__(range(4), self.handle)
        self.folder, self.fault, self.held, self.away, self.restarts = folder, fault, {}, 0, 0

    def get_nodes(self):
        self.away -= 1
        nodes = [node for node in self.get_node_ids() if node != FIRST_NODE + 1 or self.away < 0]
        return [SimpleNamespace(node_id=n, last_activated_at=str(self.restarts * (n == FIRST_NODE + 1))) for n in nodes]

    def handle(self, message):
        client = message.metadata.dst_node_id - FIRST_NODE
        return Message(reply_to(message.content, self.folder, {"partition-id": client}), reply_to=message)

    def pull_messages(self, message_ids):
        replies = []
        for name in message_ids:
            if name in self.held:
                self.held[name][0] -= 1
                replies += [self.held.pop(name)[1]] if not self.held[name][0] else []
            elif name in self._queue:
                replies += self.deliver(name, self._queue.pop(name))
        return replies

    def deliver(self, name, request):
        reply, header = self.handle(request), json.loads(request.content["config"]["header"])
        if (request.metadata.dst_node_id - FIRST_NODE, header["exchange"], header.get("round")) != (1, "train", 2):
            return [reply]
        fault, self.fault = self.fault, None
        if fault == "slow":
            self.held[name] = [15, reply]  # polls, each of at least 10 ms
        elif fault in ("restart", "gone"):  # after the site has saved its state, and before its reply arrives
            self.restarts, self.away = 1, 3 if fault == "restart" else 10**9
        elif fault == "crash":
            return [Message(Error(8, "ClientApp stopped responding."), reply_to=request)]
        elif fault:
            SPOILERS[fault](reply.content)
        return [] if fault in ("slow", "restart", "gone") else [reply]


@pytest.fixture
def deploy(tmp_path):
    def deployed(fault, **faults):
        keys = KEYS | {
            f"faults.{key}": value for key, value in ({"max_reply_mb": 1, "join_timeout": 5} | faults).items()
        }
        runtime, folder = Runtime(list("abcd"), poll=0.01), tmp_path / "deployed"
        runner.execute(prepare(keys), folder, lambda job: rounds.serve(Network(folder, fault), job, runtime))
        return hero_flwr.Result(folder)

    return deployed


@pytest.mark.parametrize("cause", SPOILERS)
def test_a_bad_reply_is_refused_and_names_its_site(deploy, cause):
    with pytest.raises(RunError, match=rf"round 2: client 1 \(site b\) sent a reply that was refused: .*{cause}"):
        deploy(cause, policy="wait")


@pytest.mark.parametrize("fault", ["slow", "restart", "crash"])
def test_stop_stops_and_wait_gives_the_undisturbed_result(deploy, run, fault):
    with pytest.raises(RunError, match=r"round 2: client 1 \(site b\) (did not reply|was lost)"):
        deploy(fault, policy="stop", timeout=0.05)
    waited = deploy(fault, policy="wait", timeout=0.05)
    assert outcome(waited.folder, ["scores"]) == outcome(run(**KEYS).folder, ["scores"])
    assert set(waited.table("events").dropna(subset="client")["client"]) == {1}
    sent = waited.traffic.query("round == 2 and client == 1 and phase == 'train' and carrier == 'prototypes'")
    assert sent["direction"].tolist() == ["down"] * (1 if fault == "slow" else 2) + ["up"]


def test_wait_is_bounded_for_a_site_that_stays_away(deploy):
    with pytest.raises(RunError, match=r"client 1 \(site b\) is not connected"):
        deploy("gone", policy="wait", join_timeout=0.5)


@pytest.mark.parametrize("fault", ["slow", "crash", "not finite"])
def test_a_quorum_goes_on_and_says_without_whom(deploy, fault):
    result = deploy(fault, policy="quorum", quorum=0.75, timeout=0.05)
    dropped = result.table("events").query("event == 'dropped'")
    assert (dropped["round"].iloc[0], set(dropped["client"])) == (2, {1})
    trained = result.traffic.query("round == 2 and phase == 'train' and direction == 'up'")
    assert set(trained["client"]) == {0, 2, 3} | ({1} if fault == "not finite" else set())  # it did arrive


def test_the_scores_of_a_lost_site_are_missing_not_zero(deploy):
    result = deploy("gone", policy="quorum")
    assert result.missing_scores == 3
    assert result.afa == pytest.approx(result.scores.query("round == 4 and client != 1")["score"].mean())


def test_a_lost_quorum_stops(deploy):
    with pytest.raises(RunError, match=r"quorum of 4 sites.*client 1 \(site b\)"):
        deploy("crash", policy="quorum", quorum=1)
