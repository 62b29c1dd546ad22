"""Runs under differential privacy: the ε is the accountant's, every release counts, and the rest is refused."""

import math
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conditions import run_with_cuts
from support import FIXTURES, QUICK, ROOT, outcome, rows

import hero_flwr
from hero_flwr import InputError, RunError, streams
from hero_flwr.carriers import Logits, Parcel, Prototypes, Weights
from hero_flwr.config.reading import read
from hero_flwr.engine.client import noised_updates, privacy_ledger
from hero_flwr.engine.common.privacy_bounds import BUILT_IN
from hero_flwr.engine.server.journal import read_checkpoint
from hero_flwr.methods import methods
from hero_flwr.reports.runs import Run
from hero_flwr.training.private_draws import Draws

accountants = pytest.importorskip("opacus.accountants")
pytestmark = [pytest.mark.usefixtures("no_pages"), pytest.mark.filterwarnings("ignore")]
STATIC = QUICK | {"stream.clients": 2, "stream.scenario": "static", "stream.tasks": 1, "train.batch_size": 256}
NOISY = STATIC | {"privacy.noise": 2.0}
OWN = f"{FIXTURES}/private_methods.py"


@pytest.fixture
def run(tmp_path):
    def private_run(name="run", keys=NOISY, **more):
        return hero_flwr.run(keys, out=tmp_path / name, **more)

    return private_run


def accountant(*history, delta=1e-5):
    """Each item is (noise multiplier, sample rate, steps)."""
    found = accountants.RDPAccountant()
    found.history = list(history)
    return found.get_epsilon(delta)


def batches(result, size=256):
    """By client and task."""
    return np.ceil(streams.load(result.folder / "stream").shards["train"].sizes / size).astype(int)


def epsilons(result):
    return Run(result.folder).epsilons.tolist()


def test_epsilon_is_the_accountants_over_pretraining_steps_and_class_means(run):
    keys = {"method.name": "fedproto", "train.epochs": 2, "train.pretrain_epochs": 1, "privacy.delta": 1e-6}
    result = run(keys=NOISY | keys)
    expected = [
        accountant((2, 1 / n, n + 2 * 2 * n), (2 * math.sqrt(n / 2), 1, 2), delta=1e-6) for (n,) in batches(result)
    ]
    assert epsilons(result) == pytest.approx(expected)
    assert (result.epsilon, result.delta, result.privacy_unit) == (pytest.approx(max(expected)), 1e-6, "record")
    assert result.table("diagnostics").query("client != 'server'").empty
    assert any("simulation" in note for note in Run(result.folder).privacy_notes)


def test_a_record_pays_for_its_own_task_and_a_client_for_each_of_its_rounds(run):
    keys = QUICK | {"privacy.noise": 2.0, "train.batch_size": 64, "stream.participation": 0.5}
    by_record, by_client = run("record", keys), run("client", keys | {"privacy.unit": "client"})
    plan, steps = streams.load(by_record.folder / "stream").plan, batches(by_record, 64)
    for client in range(4):
        rounds = [sum(client in chosen for chosen in stage) for stage in plan.participation]
        each = [(n, count) for n, count in zip(steps[client, plan.orders[client]], rounds, strict=True) if count]
        expected = max((accountant((2, 1 / n, n * count)) for n, count in each), default=0)
        assert epsilons(by_record)[client] == pytest.approx(expected)
        assert epsilons(by_client)[client] == pytest.approx(accountant((1, 1, sum(rounds))) if each else 0)


@pytest.mark.parametrize("unit", ["record", "client"])
def test_a_target_is_spent_and_never_passed(run, unit):
    keys = STATIC | {"privacy.epsilon": 3, "privacy.unit": unit, "method.name": "fd", "train.pretrain_epochs": 1}
    assert all(2.98 < epsilon <= 3 for epsilon in epsilons(run(keys=keys)))
    with pytest.raises(InputError, match=r"has spent its privacy\.epsilon"):
        run(keys=keys | {"stream.rounds": 3})


def test_every_exchange_counts_and_one_beyond_the_target_is_not_answered(run):
    twice = {"method.name": f"{OWN}:ASKS_TWICE", "privacy.unit": "client"}
    assert run(keys=NOISY | twice).epsilon == pytest.approx(accountant((1, 1, 4)))
    with pytest.raises(RunError, match=r"in round 2.*asked more often than planned"):
        run("target", STATIC | twice | {"privacy.epsilon": 3})


def test_a_reply_that_the_server_drops_still_counts(run):
    result = run(privacy__unit="client", network__up_mbps=[1000, 0.001], network__deadline=1)
    assert result.late_share == 50
    assert epsilons(result) == pytest.approx([accountant((1, 1, 2))] * 2)


def test_more_rounds_and_a_run_from_another_add_to_what_is_spent(run):
    keys = NOISY | {"privacy.unit": "client"}
    run("first", keys)
    first = run("first", keys | {"stream.rounds": 3})
    assert first.epsilon == pytest.approx(accountant((1, 1, 3)))
    second = run("second", keys, start_from=first.folder)
    assert run("third", keys, start_from=second.folder).epsilon == pytest.approx(accountant((1, 1, 7)))
    for earlier in (first, run("plain", STATIC)):
        with pytest.raises(InputError, match=r"did not run under privacy\.unit=record"):
            run("refused", start_from=earlier.folder)


def test_the_noise_in_the_mean_of_the_clients_models_has_the_stated_deviation(run):
    keys = STATIC | {"stream.rounds": 1, "train.lr": 0, "method.weighting": "equal"}
    private = keys | {"privacy.unit": "client", "privacy.noise": 3, "privacy.clip": 0.01}
    plain, noisy = (read_checkpoint(run(str(len(k)), k).folder)["strategy"]["weights"] for k in (keys, private))
    noise = np.concatenate([(noisy[name] - plain[name]).ravel() for name in plain.arrays])
    assert noise.std() == pytest.approx(3 * 0.01 / math.sqrt(2), rel=0.03)


def test_a_clients_carriers_are_clipped_together_and_their_form_is_not_its_own():
    def model(value, count):
        return Weights({"w": np.full(4, value, np.float32), "count": np.array(count)})

    received = Parcel(model=model(1, 7), means=rows(Prototypes, [0, 1], [[1, 1], [2, 2]]))
    reply = {"model": model(3, 99), "means": rows(Prototypes, [1], [[5, 2]]), "logits": Logits.empty(3)}
    sent = noised_updates.noised(reply, received, [0, 1, 2], np.array([True, True, False]), 2.5, 0, Draws(b"", False))
    assert (sent["model"]["w"], sent["model"]["count"]) == (pytest.approx([2] * 4, abs=1e-4), 7)
    assert sent["means"].rows == pytest.approx(np.array([[1, 1], [3.5, 2], [0, 0]]), abs=1e-4)
    assert (sent["logits"].classes.tolist(), sent["logits"].known.tolist()) == ([0, 1, 2], [[True, True, False]] * 3)


def test_counting_flops_spends_nothing_and_changes_nothing(run):
    plain, counted = run("plain", method__name="fd"), run("counted", method__name="fd", eval__flops=True)
    assert counted.train_flops > 0
    assert (counted.epsilon, counted.table("scores").to_csv()) == (plain.epsilon, plain.table("scores").to_csv())


@pytest.mark.parametrize("more", [{"codec.up": "topk"}, {"privacy.secure_sum": True}], ids=["codec", "secure sum"])
def test_later_steps_leave_epsilon_as_it_is(run, more):
    result = run(keys=NOISY | {"stream.clients": 3, "privacy.unit": "client"} | more)
    assert result.epsilon == pytest.approx(accountant((1, 1, 2)))


@pytest.mark.parametrize("unit", ["record", "client"])
@pytest.mark.parametrize(
    "name", ["fedproto", *(pytest.param(name, marks=pytest.mark.exhaustive) for name in ("fedavg", "fd", "fml"))]
)
def test_a_resumed_run_has_the_same_bits_and_the_same_epsilon(run, tmp_path, monkeypatch, name, unit):
    keys = NOISY | {"method.name": name, "privacy.unit": unit}
    whole, cut = run(keys=keys), run_with_cuts(keys, tmp_path / "cut", monkeypatch)
    logs = ["scores", "traffic", "costs"]
    assert outcome(cut.folder, logs) == outcome(whole.folder, logs)


def light(name):
    file = Path(__file__).parents[1] / "methods" / "contract" / f"{name}.yaml"
    own = read(file) if file.exists() else {}
    return own | {key: str(path) for key, value in own.items() if (path := file.parent / str(value)).is_file()}


@pytest.mark.parametrize("unit", ["record", "client"])
@pytest.mark.parametrize("name", [pytest.param(name, marks=pytest.mark.before_release) for name in methods()])
def test_every_method_runs_or_is_refused_by_name_before_round_1(run, tmp_path, name, unit):
    keys = QUICK | {"stream.clients": 2} | light(name) | {"method.name": name, "privacy.unit": unit}
    keys |= {"privacy.noise": 1.0, "privacy.clip": 0.01}
    keys |= {"model.name": "cnn-bn"} if "batch_norm" in methods()[name].needs else {}
    if unit in BUILT_IN[name].units:
        spent = Run(run(keys=keys).folder).epsilons
        assert len(spent) == keys["stream.clients"]
        assert (spent > 0).all() or (name, unit) == ("local", "client")
    else:
        with pytest.raises(InputError, match=f"cannot bound {name}, because it"):
            run(keys=keys)
        assert not (tmp_path / "run" / "scores.csv").exists()


def test_the_manual_lists_each_method_under_its_units():
    lines = (ROOT / "docs" / "privacy.md").read_text().splitlines()
    for count, start in enumerate(["| Neither |", "| `client` only |", "| `record` and `client` |"]):
        (line,) = (line.removeprefix(start) for line in lines if line.startswith(start))
        assert set(line.split("`")[1::2]) == {name for name, bounds in BUILT_IN.items() if len(bounds.units) == count}


def test_every_method_has_a_bound_or_a_reason():
    assert BUILT_IN.keys() == methods().keys()
    assert all(bounds.reason or len(bounds.units) == 2 for bounds in BUILT_IN.values())


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"privacy.epsilon": 1}, "Set only one"),
        ({"privacy.noise": None, "privacy.clip": 1}, "alone protects nothing"),
        ({"privacy.noise": None, "privacy.epsilon": 0.01}, "below what the accountant can show"),
        ({"privacy.unit": "client", "privacy.mean_clip": 1}, "mean_clip is for"),
        ({"model.name": "cnn-bn"}, "BatchNorm"),
        ({"method.name": "fml", "model.auxiliary": "cnn-bn"}, "BatchNorm"),
        ({"train.replay": 10}, "cannot bound replay"),
        ({"engine.precision": "bf16"}, "bf16"),
        ({"mods": ["flwr.clientapp.mod:message_size_mod"]}, "cannot bound mods"),
        ({"method.name": "fedproto", "method.weighting": "counts"}, "exact counts"),
        ({"method.name": "flower", "method.strategy": "QFedAvg"}, "exact losses"),
        ({"method.name": "fedala"}, "cannot bound fedala, because .* Set privacy.unit=client"),
        ({"method.name": "fedgen", "privacy.unit": "client"}, "cannot bound fedgen, because it sends exact counts"),
        ({"method.name": f"{OWN}:UNDECLARED"}, "Undeclared, declares no `privacy_bounds`"),
        ({"method.name": f"{OWN}:HEIR"}, "Heir, declares no `privacy_bounds`"),
    ],
)
def test_what_has_no_bound_is_refused_before_round_1(run, tmp_path, keys, cause):
    with pytest.raises(InputError, match=cause):
        run(keys=NOISY | keys)
    assert not (tmp_path / "run" / "scores.csv").exists()


def test_a_missing_accountant_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "opacus.accountants", None)
    with pytest.raises(InputError, match="privacy extra"):
        run()


def test_a_users_method_that_declares_its_bounds_is_counted_like_ours(run):
    own = run("own", STATIC | {"privacy.epsilon": 3}, method__name=f"{OWN}:HONEST")
    assert 2.98 < own.epsilon <= 3
    assert {"weights", "means"} <= set(own.traffic["carrier"])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("EXACT_MEANS", "do not come from `mean_by_class`"),
        ("COUNTS", "carrier counts is neither"),
        ("OWN_LOOP", "reads batches without noise"),
        ("SUBSET", "other data than its shard"),
    ],
)
def test_a_declaration_that_is_plainly_false_stops_the_first_reply(run, name, cause):
    with pytest.raises(RunError, match=f"in round 1.*{cause}"):
        run(method__name=f"{OWN}:{name}")


def test_a_ledger_survives_a_torn_line_and_its_loss_is_noticed(run):
    (path,) = run().folder.glob("state/*/client-0/privacy.csv")
    entries, whole = privacy_ledger.read(path), path.read_bytes()
    path.write_bytes(whole[:-7])
    privacy_ledger.append(path, privacy_ledger.unseen(privacy_ledger.read(path), entries))
    assert path.read_bytes() == whole
    pd.read_csv(path).assign(noise="x").to_csv(path, index=False)
    with pytest.raises(InputError, match="damaged"):
        privacy_ledger.read(path)
    path.unlink()
    with pytest.raises(RunError, match="lacks rows"):
        run(stream__rounds=3)
