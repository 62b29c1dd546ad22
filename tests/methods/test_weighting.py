"""`method.weighting` reaches every mean, and the rule of the secure sum."""

import numpy as np
import pytest
import torch
from release import cases
from support import QUICK, make_strategy, outcome, same_state

import hero_flwr
from hero_flwr import InputError
from hero_flwr.carriers import Arrays, ClassRows, Reply
from hero_flwr.config.presets import presets
from hero_flwr.methods import methods

AVERAGING = [name for name, method in methods().items() if "weighting" in method.settings.model_fields]
SUMMED = ["affcl", "fd", "fedagc", "fedas", "fedavg", "fedkd", "fedl2g", "fedl2p", "fedssi", "fedweit", "flower", "fml"]
SUMMED += ["feddbe", "fedmrl", "lg_fedavg", "refed_plus"]
OTHERS = ["fedcbdr", "fedgen", "fedomg", "ofcl", "stamp"]


def test_only_methods_that_take_no_mean_lack_it():
    assert methods().keys() - AVERAGING == {"fedgh", "fedktl", "fedtgp", "local", "tagfed"}


def varied(form, rng):
    if isinstance(form, ClassRows):
        return type(form).of([0, 1], rng.normal(size=(2, form.rows.shape[1])).astype(np.float32))
    if isinstance(form, Arrays):
        return Arrays({name: np.ones_like(array) for name, array in form.arrays.items()})
    changed = {k: a + rng.normal(size=a.shape).astype(a.dtype) for k, a in form.arrays.items() if a.dtype.kind == "f"}
    return type(form)(form.arrays | changed)


def aggregated(method, weighting, counts):
    keys = {"method.weighting": weighting} | {"fedmrl": {"method.auxiliary_dim": 2}}.get(method, {})
    torch.manual_seed(0)
    strategy, rng = make_strategy(method, **keys), np.random.default_rng(0)
    forms = strategy.expected("train")
    strategy.aggregate([Reply(k, n, {x: varied(forms[x], rng) for x in forms}) for k, n in enumerate(counts)])
    return strategy


@pytest.mark.parametrize("method", SUMMED + OTHERS)
def test_equal_is_as_if_all_clients_had_one_size(method):
    choices = [("equal", [1, 3]), ("counts", [2, 2]), ("counts", [1, 3])]
    equal, one_size, counts = (aggregated(method, *choice).state_dict() for choice in choices)
    assert same_state(equal, one_size)
    assert not same_state(equal, counts)


@pytest.mark.parametrize("method", SUMMED)
@pytest.mark.parametrize(("weighting", "rule"), [("counts", "examples"), ("equal", "equal")])
def test_the_secure_sum_follows_it(method, weighting, rule):
    assert set(aggregated(method, weighting, [1, 3]).summed("train").values()) - {"withheld", "total"} == {rule}


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["fedta", "motion", "pfedmxf", "pilora", "power"])
def test_it_changes_the_run_of_a_method_for_graphs_or_a_frozen_backbone(name, tmp_path, monkeypatch):
    cases.skip_slow_writes(monkeypatch)
    for weighting in ("counts", "equal"):
        hero_flwr.run(cases.settings(name) | {"method.weighting": weighting}, out=tmp_path / weighting)
    assert outcome(tmp_path / "counts")["server"] != outcome(tmp_path / "equal")["server"]


def test_a_flower_strategy_is_told_equal_counts(tmp_path):
    keys = QUICK | {"stream.alpha": 0.5, "method.weighting": "equal"}
    names = ("fedavg", "flwr.serverapp.strategy:FedAvg")
    ours, theirs = (hero_flwr.run(keys | {"method.name": n}, out=tmp_path / str(k)) for k, n in enumerate(names))
    assert theirs.scores["score"].tolist() == pytest.approx(ours.scores["score"].tolist())


def test_leave_one_out_refuses_counts(tmp_path):
    with pytest.raises(InputError, match=r"Set method\.weighting=equal"):
        hero_flwr.run(method={"name": "fd", "leave_one_out": True, "weighting": "counts"}, out=tmp_path)


@pytest.mark.parametrize("name", [name for name in presets() if name.endswith("-equal")])
def test_an_equal_sweep_has_the_jobs_of_its_base_with_one_weighting(name):
    keys = {"dry_run": True, "seed": 0}
    jobs, base = (hero_flwr.sweep(one, **keys).jobs for one in (name, name.removesuffix("-equal")))
    assert [job["varied"] for job in jobs] == [job["varied"] for job in base]
    for job in jobs:
        field = methods()[job["method"]].settings.model_fields.get("weighting")
        assert not field or job["settings"].get("method.weighting", field.default) in ("equal", "fisher")
