"""A site's noise is its own secret, and its ε adds up over all runs, under its ceiling."""

import hospitals
import numpy as np
import pandas as pd
import pytest
from conditions import Cut
from hospitals import TABLE, Hospitals

import hero_flwr
from hero_flwr import InputError, RunError
from hero_flwr.carriers import Weights, records
from hero_flwr.engine.client.node import reply_to
from hero_flwr.engine.server import rounds
from hero_flwr.engine.server.journal import read_checkpoint
from hero_flwr.reports.runs import Run

accountants = pytest.importorskip("opacus.accountants")
pytestmark = [pytest.mark.usefixtures("no_pages"), pytest.mark.filterwarnings("ignore")]
PLAIN = TABLE | {"stream.rounds": 2, "train.epochs": 1, "train.batch_size": 64}
WHOLE = PLAIN | {"privacy.unit": "client", "privacy.noise": 4, "privacy.clip": 0.01}


@pytest.fixture
def sites(tmp_path):
    return Hospitals(tmp_path)


def of_replies(count):
    """The ε of so many replies under WHOLE."""
    accountant = accountants.RDPAccountant()
    accountant.history = [(2, 1, count)]
    return accountant.get_epsilon(1e-5)


def spent(sites, name="east"):
    return hero_flwr.deploy.privacy(sites.folder / name)["epsilon"]


def flat(weights):
    return np.concatenate([array.ravel() for array in weights.arrays.values()])


def last_training_request(sites, monkeypatch, keys):
    """East's, with its reply, from a run that stops before its last checkpoint."""
    seen, commit = [], rounds.Messenger.commit

    def noting(content, job, node, arrival):
        reply = reply_to(content, job, node, arrival)
        if node["site"].parent.name == "east" and records.read_header(content)["exchange"] == "train":
            seen.append((records.unpack(content), job, node, reply))
        return reply

    def cutting(self, state):
        if self.journal.round == 2:
            raise Cut
        commit(self, state)

    with monkeypatch.context() as patch, pytest.raises(Cut):
        patch.setattr(hospitals, "reply_to", noting)
        patch.setattr(rounds.Messenger, "commit", cutting)
        sites.run(keys=keys)
    return seen[-1]


@pytest.mark.parametrize("unit", ["record", "client"])
def test_a_repeated_request_gets_the_same_reply_and_a_changed_one_new_noise_at_a_cost(sites, monkeypatch, unit):
    (header, carriers), job, node, reply = last_training_request(sites, monkeypatch, WHOLE | {"privacy.unit": unit})
    start, first, before = flat(carriers["weights"]), flat(records.unpack(reply)[1]["weights"]), spent(sites)

    def answer(header, carriers):
        return flat(records.unpack(reply_to(records.pack(header, carriers), job, node))[1]["weights"])

    assert np.array_equal(answer(header, carriers), first)
    assert spent(sites) == before
    nudged = Weights({name: np.nextafter(array, 1) for name, array in carriers["weights"].arrays.items()})
    other = answer(header, {"weights": nudged})
    assert np.std(other - first) > np.std(first - start)
    assert spent(sites) > before


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["fedproto", "fedavg", "fd", "fml"])
def test_a_resumed_deployment_sends_the_same_bits_and_spends_nothing_twice(sites, monkeypatch, name):
    keys = PLAIN | {"privacy.epsilon": 8, "method.name": name}
    last_training_request(sites, monkeypatch, keys)
    result = sites.run(keys=keys)
    sent = pd.read_csv(sites.folder / "east" / "ledger.csv").query("round == 2 and exchange == 'train'").dropna()
    assert (len(sent), sent["digest"].nunique()) == (2, 1)
    assert 7.95 < spent(sites) == pytest.approx(Run(result.folder).epsilons[0])
    assert result.epsilon <= 8
    notes = " ".join(Run(result.folder).privacy_notes)
    assert "agreed scaling" in notes and "simulation" not in notes


def test_the_noise_follows_from_the_sites_secret(sites, monkeypatch):
    (header, carriers), job, node, reply = last_training_request(sites, monkeypatch, WHOLE)
    secret = sites.folder / "east" / "state" / "privacy.key"
    assert secret.stat().st_mode & 0o777 == 0o600
    secret.unlink()
    again = reply_to(records.pack(header, carriers), job, node)
    first, second = (flat(records.unpack(content)[1]["weights"]) for content in (reply, again))
    assert np.std(first - second) == pytest.approx(np.sqrt(2) * 4 * 0.01, rel=0.06)


def test_the_ledger_adds_up_runs_and_the_ceiling_refuses_the_one_too_many_before_it_trains(sites):
    sites.allow("east", epsilon=of_replies(7))
    first, again = sites.run("first", WHOLE), sites.run("again", WHOLE)
    models = [flat(read_checkpoint(result.folder)["strategy"]["weights"]) for result in (first, again)]
    assert not np.allclose(*models, atol=0.01)
    continued = sites.run("continued", WHOLE, start_from=first.folder)
    assert [again.epsilon, continued.epsilon, spent(sites)] == pytest.approx([of_replies(n) for n in (2, 4, 6)])
    with pytest.raises(InputError, match=r"site east\).*this run would bring its ε over all runs"):
        sites.run("more", WHOLE)
    assert spent(sites, "west") == pytest.approx(of_replies(6))


def test_a_ceiling_holds_for_each_reply_and_refuses_what_it_would_not_cover(sites, monkeypatch):
    (header, carriers), job, node, _ = last_training_request(sites, monkeypatch, WHOLE)
    sites.allow("east", epsilon=of_replies(2.5), privacy_unit="client")
    refusal, sent = records.unpack(reply_to(records.pack(header | {"repeat": 1}, carriers), job, node))
    assert "this reply would bring its ε" in refusal["failure"]["message"]
    assert (dict(sent), spent(sites)) == ({}, pytest.approx(of_replies(2)))
    for name, keys, cause in [
        ("plain", PLAIN, "only runs under differential privacy"),
        ("record", PLAIN | {"privacy.noise": 50}, "protect the whole client"),
        ("scored", WHOLE | {"stream.validation": 0.5}, "no validation split"),
    ]:
        with pytest.raises(InputError, match=cause):
            sites.run(name, keys)


def test_a_site_is_told_of_runs_that_lie_outside_its_epsilon(sites):
    sites.run("plain", PLAIN)
    sites.run("private", WHOLE)
    expected = {"epsilon": pytest.approx(of_replies(2)), "delta": 1e-5, "unit": "client", "ceiling": None}
    assert hero_flwr.deploy.privacy(sites.folder / "east") == expected | {"runs": 1, "uncounted_runs": 1}


def test_rows_are_not_withheld_by_exact_counts(sites):
    sites.allow("east", min_group=5)
    with pytest.raises(InputError, match="exact count"):
        sites.run(keys=WHOLE, method__name="fedproto")


def test_a_reply_does_not_leave_unless_its_cost_is_written(sites):
    (sites.folder / "east" / "work" / "privacy.lock").mkdir(parents=True)
    with pytest.raises(RunError, match="site east"):
        sites.run(keys=WHOLE)
    assert "weights" not in set(pd.read_csv(sites.folder / "east" / "ledger.csv")["carrier"])
