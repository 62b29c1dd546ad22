"""Runs with attackers, robust aggregation and unreliable streams."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from hospitals import Hospitals
from release import cases
from scipy.stats import trim_mean
from support import FIXTURES, client_states, outcome, rounds_done

import hero_flwr
from hero_flwr import InputError, RunError, datasets, streams
from hero_flwr.carriers import Arrays, Factored, Parcel, Prototypes, Weights
from hero_flwr.config import Config, validate
from hero_flwr.engine.client import attacks
from hero_flwr.engine.common.attackers import attackers
from hero_flwr.engine.common.protocol import Request
from hero_flwr.engine.server import robustness
from hero_flwr.engine.server.journal import Journal, read_checkpoint
from hero_flwr.training.data import Shard

pytestmark = pytest.mark.usefixtures("no_pages")

OWN = f"{FIXTURES}/averaging.py"
ONE_ROUND = {"clients": 5, "tasks": 1, "rounds": 1, "train_per_class": 12}
UNRELIABLE = {"label_noise": 0.2, "blur": 0.2, "join_late": 0.3, "leave_early": 0.3}
MEDIAN, TRIMMED = {"rule": "median"}, {"rule": "trimmed_mean", "trim": 0.25}
FLIP, SCALE = {"share": 0.4, "kind": "flip_labels"}, {"share": 0.4, "kind": "scale_update", "scale": -2}


def diagnostic(result, name):
    table = pd.read_csv(result.folder / "diagnostics.csv", dtype={"client": str})
    return table[table["name"] == name]


def uploads(result, name="head.weight"):
    states = client_states(result.folder)
    return np.array([states[client]["sent"][name] for client in sorted(states)], np.float64)


def global_array(result, name="head.weight"):
    return read_checkpoint(result.folder)["strategy"]["weights"][name]


def site_of(attack, name="", multilabel=False):
    config = validate(Config, {"stream": {"clients": 1}, "attack": attack})
    dataset = SimpleNamespace(inputs=SimpleNamespace(multilabel=multilabel))
    job, stream = SimpleNamespace(config=config), SimpleNamespace(dataset=dataset)
    return SimpleNamespace(job=job, name=name, site=name, client=0, stream=stream, inputs=dataset.inputs)


@pytest.mark.parametrize(
    "keys", [{}, {"attack": SCALE | {"share": 0}, "aggregation": TRIMMED | {"rule": "mean"}}, {"attack": {"share": 0}}]
)
def test_sections_that_are_off_are_written_nowhere(keys):
    assert not validate(Config, keys).model_dump().keys() & {"attack", "aggregation"}


def test_keys_without_an_effect_are_dropped_and_those_without_their_switch_are_refused():
    dumped = validate(Config, {"attack": SCALE | FLIP, "aggregation": TRIMMED | MEDIAN}).model_dump()
    assert (dumped["attack"], dumped["aggregation"]) == (FLIP, MEDIAN)
    for keys, message in [
        ({"attack": {"share": 0.2}}, "needs attack.kind"),
        ({"attack": {"kind": "flip_labels"}}, "Set attack.share"),
        ({"aggregation": {"trim": 0.1}}, "needs aggregation.rule"),
        ({"aggregation": TRIMMED | {"trim": 0.5}}, "out of range"),
    ]:
        with pytest.raises(InputError, match=message):
            validate(Config, keys)


def test_a_larger_share_keeps_the_attackers_of_a_smaller_one():
    def drawn(share, seed=0):
        return set(
            attackers(validate(Config, {"seed": seed, "stream": {"clients": 20}, "attack": FLIP | {"share": share}}))
        )

    assert [len(drawn(share)) for share in (0, 0.001, 0.2, 1)] == [0, 1, 4, 20]
    assert drawn(0.2) < drawn(0.5) != drawn(0.5, seed=1)


@pytest.mark.parametrize(
    ("method", "rule"), [("NOTING", MEDIAN), ("NOTING", TRIMMED), ("DECLARED", MEDIAN)], ids=["median", "trim", "own"]
)
def test_the_server_takes_the_rule_of_the_uploads_and_clients_keep_the_mean(run, method, rule):
    result = run(stream=ONE_ROUND, method__name=f"{OWN}:{method}", aggregation=rule)
    expected = np.median(uploads(result), axis=0) if rule == MEDIAN else trim_mean(uploads(result), 0.25)
    np.testing.assert_allclose(global_array(result), expected, atol=1e-7)
    assert set(diagnostic(result, "own_mean")["value"]) == {1}


def test_the_recorded_attackers_scale_their_updates(run):
    usual = {"stream": ONE_ROUND, "method": {"name": f"{OWN}:NOTING", "weighting": "equal"}}
    start = global_array(run("start", **usual, train__lr=0))
    result = run(**usual, attack=SCALE)
    factors = np.ones((5, 1, 1))
    factors[diagnostic(result, "attacker")["value"].astype(int)] = -2
    assert factors.sum() == -1
    np.testing.assert_allclose(global_array(result), start + (factors * (uploads(result) - start)).mean(0), atol=1e-7)


def test_the_recorded_attackers_train_on_the_next_class_of_the_task(run):
    result = run(stream=ONE_ROUND | {"tasks": 2, "rounds": 2}, method__name=f"{OWN}:NOTING", attack=FLIP)
    stream, recorded = streams.load(result.folder / "stream"), diagnostic(result, "attacker")["value"].tolist()
    classes, labels = stream.plan.tasks[1].classes, datasets.load(stream.dataset).y
    assert len(recorded) == 2
    for client, state in client_states(result.folder).items():
        true = labels[stream.shards["train"].of(client, 1)]
        assert state["labels"].tolist() == [classes[(classes.index(y) + (client in recorded)) % 5] for y in true]


def test_measured_labels_of_multi_label_data_are_reversed():
    shard = Shard(torch.zeros(1, 1), torch.tensor([[1, 0, -1]], dtype=torch.int8), torch.nn.Identity())
    assert attacks.mislabelled(site_of(FLIP, multilabel=True), shard, 0).y.tolist() == [[0, 1, -1]]


def test_without_a_model_the_values_themselves_are_scaled_and_counts_are_not():
    site, ones = site_of(SCALE), np.ones((2, 2), np.float32)
    passage = SimpleNamespace(site=site, config=site.job.config, request=Request(exchange="train"), received={})
    reply = Parcel(rows=Prototypes.of([1, 2], ones), counts=Arrays.of(n=ones[0]))
    reply["factors"] = Factored.of({"w": (ones, ones[0], ones)})
    sent = attacks.scaled(reply, passage)
    u, s, v = sent["factors"].parts("w")
    assert (sent["rows"].rows == -2).all() and sent["rows"].classes.tolist() == [1, 2]
    assert (u * s @ v == -4).all() and (s > 0).all() and (sent["counts"]["n"] == 1).all()
    assert attacks.scaled(Parcel(reply, model=Weights({"w": ones})), passage)["rows"] is reply["rows"]


def test_the_server_and_a_real_site_both_refuse_an_attack():
    site = site_of(FLIP, name="north")
    with pytest.raises(InputError, match="real sites"):
        robustness.check(SimpleNamespace(config=site.job.config, own_data=False), [site])
    with pytest.raises(InputError, match="real sites"):
        attacks.mislabelled(site, None, 0)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"method__name": "local", "aggregation": MEDIAN}, "averages nothing"),
        ({"method__name": "stamp", "aggregation": MEDIAN}, "gradient matching"),
        ({"method__name": "flower", "aggregation": MEDIAN}, "Flower strategy"),
        ({"method__name": f"{OWN}:UNDECLARED", "aggregation": MEDIAN}, "Undeclared combines the replies itself"),
        ({"method__name": f"{OWN}:BY_HAND", "aggregation": MEDIAN}, "ByHand combines the replies itself"),
        ({"stream__participation": 0.5, "aggregation": MEDIAN}, "none of a round's 2"),
        ({"aggregation__rule": "trimmed_mean"}, "raise aggregation.trim"),
        ({"method__name": "local", "attack": SCALE}, "would change nothing"),
        ({"stream__tasks": 6, "attack": FLIP}, "has only one"),
        ({"stream__class_order": [[0], list(range(1, 10))], "attack": FLIP}, "has only one"),
        ({"stream__blur": 0.1, "eval__task_aware": True}, "eval.task_aware"),
    ],
)
def test_what_cannot_work_is_refused_before_a_folder_is_made(run, tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        run(**keys)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("method", "keys", "message"),
    [("FALSELY_DECLARED", {"aggregation": MEDIAN}, "had no effect"), ("RENAMED", {"attack": SCALE}, "had none")],
)
def test_a_setting_that_an_own_method_evades_stops_the_first_round(run, tmp_path, method, keys, message):
    with pytest.raises(RunError, match=message):
        run(stream=ONE_ROUND, method__name=f"{OWN}:{method}", **keys)
    assert rounds_done(tmp_path / "run") == 0


def test_an_absent_client_is_scored_and_is_in_no_exchange(run):
    stream = ONE_ROUND | {"tasks": 5, "join_late": 0.4, "leave_early": 0.4}
    result = run(stream=stream, method__name=f"{OWN}:NOTING", train__replay=1000)
    made = streams.load(result.folder / "stream")
    present = {(n, str(k)) for k, (first, last) in enumerate(made.plan.presence) for n in range(first, last + 1)}
    for name in ("called", "loss"):
        assert set(diagnostic(result, name)[["round", "client"]].itertuples(index=False)) == present
    assert len(present) < 25 and result.missing_scores == 0 and len(result.scores.query("stage == 4")) == 25
    for client, state in client_states(result.folder).items():
        assert len(state["memory"]["y"]) == made.shards["train"].sizes[client].sum()


@pytest.mark.parametrize(("method", "attack"), [("fedavg", SCALE), ("fedproto", FLIP)])
def test_a_resumed_run_has_the_same_bits(run, tmp_path, monkeypatch, method, attack):
    keys = {"method__name": method, "attack": attack, "aggregation": MEDIAN, "train__replay": 8}
    keys["stream"] = ONE_ROUND | UNRELIABLE | {"tasks": 2, "rounds": 2}
    commit = Journal.commit

    def dying(journal, state):
        if journal.round == 3:
            raise OSError("the disk is full")
        commit(journal, state)

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "commit", dying)
        with pytest.raises(RunError, match="disk is full"):
            run("broken", **keys)
    assert outcome(run("broken", **keys).folder) == outcome(run(**keys).folder)


def test_sites_with_their_own_data_take_all_but_an_attack(tmp_path):
    hospitals = Hospitals(tmp_path)
    keys = {"stream__rounds": 4, "stream__label_noise": 0.2, "stream__join_late": 0.3}
    mean, median = hospitals.run("mean", **keys), hospitals.run("median", **keys, aggregation__rule="median")
    assert streams.load(median.folder / "stream").audit["late_clients"] == 1
    assert diagnostic(median, "loss").groupby("round").size().tolist() == [2, 3, 3, 3]
    assert diagnostic(median, "loss")["value"].tolist() != diagnostic(mean, "loss")["value"].tolist()
    with pytest.raises((InputError, RunError), match="real sites"):
        hospitals.run("attacked", attack__share=0.3, attack__kind="flip_labels")
    assert rounds_done(tmp_path / "attacked") < 0


NOT_AVERAGING = {"fedgh", "fedktl", "fedomg", "fedtgp", "flower", "local", "motion", "stamp", "tagfed", cases.OWN}
CONDITIONS = {
    "noise": ({"stream.label_noise": 0.3}, set()),
    "absence": ({"stream.join_late": 0.5, "stream.leave_early": 0.5}, set()),
    "blur": ({"stream.blur": 0.3}, {"can", "lander", "mfcl", "target"}),
    "flip": ({"attack": FLIP}, set()),
    "scale": ({"attack": SCALE}, {"local"}),
    "median": ({"aggregation": MEDIAN}, NOT_AVERAGING),
}


@pytest.mark.before_release
@pytest.mark.parametrize("name", cases.METHODS)
def test_each_setting_changes_what_every_method_learns_or_is_refused(name, tmp_path):
    usual = cases.settings(name) | {"stream.participation": 1.0}
    usual |= {"stream.alpha": 100} if name == "fedl2g" else {}  # so that three clients send a row for one class

    def learned(folder, keys):
        result = hero_flwr.run(usual | keys, out=tmp_path / folder)
        assert 0 <= result.afa <= 100
        return outcome(result.folder, logs=())

    plain = learned("plain", {})
    for condition, (keys, refused) in CONDITIONS.items():
        if name in refused:
            with pytest.raises(InputError, match=r"another method|averages_replies"):
                learned(condition, keys)
        else:
            is_same = learned(condition, keys) == plain
            assert not is_same, condition
