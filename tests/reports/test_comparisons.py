"""HtFLlib's tables, paired differences, and published figures."""

import random

import pytest
from scipy import stats

from hero_flwr.reports import values
from hero_flwr.reports.runs import Run

HERO_CORE = {
    "dataset__name": "cifar100",
    "stream__clients": 20,
    "stream__tasks": 10,
    "stream__participation": 0.25,
    "stream__rounds": 40,
    "train__epochs": 5,
    "audit": {"samples": {"train": 50_000, "test": 10_000}},
}


def test_intervals_are_those_of_a_paired_t_test():
    rng = random.Random(0)
    for n in range(2, 12):
        first, second = ({(seed, "stream"): rng.gauss(50, 9) for seed in range(n)} for _ in range(2))
        expected = stats.ttest_rel(list(first.values()), list(second.values())).confidence_interval()
        assert values.paired(first | {(0, "another"): 0}, second).interval == pytest.approx(tuple(expected))


def test_pairing_removes_the_streams_own_variation(runs):
    for seed, (base, gain) in enumerate([(20, 1), (50, 2), (80, 3)]):
        runs.add("fedavg", base, seed=seed)
        runs.add("mine", base + gain, seed=seed)
    runs.add("mine", 99, seed=3)
    assert runs.texts()["digits-paired-easy"][1][:3] == ["mine", "+2.00 [−0.48, +4.48]", "+0.00 [+0.00, +0.00]"]


def test_static_runs_give_htfllibs_tables_with_a_column_for_each_model(runs):
    for model, shift in (("cnn", 0), ("mlp", 4)):
        runs.add("fd", curve=[50, 69.5, 70, 60 + shift], model__name=model)
        runs.add("fml", curve=[10, 20, 30, 62], model__name=model)
    tables, texts = runs.tables(), runs.texts()
    name = "digits-{}-cnn-alpha-100".format
    assert [head.group for head in tables[name("accuracy")].heads[1:3]] == ["cnn", "mlp"]
    assert texts[name("accuracy")] == [
        ["fd", "60.00", "*64.00*", "4.00", "1"],
        ["fml", "*62.00*", "62.00", "0.00", "1"],
    ]
    assert texts[name("best-on-test")][0] == ["fd", "*70.00*", "*70.00*", "1"]
    assert "selected on test data" in tables[name("best-on-test")].caption
    assert [line[1] for line in texts[name("convergence")]] == ["2.0", "4.0"]
    assert any(line.startswith("anchors, single-axis, robustness") for line in runs.sections()[0].left_out)


def test_costs_are_payload_per_round_without_evaluation(runs):
    traffic = Run(runs.add()).table("traffic")
    training = traffic[(traffic["phase"] == "train") & (traffic["round"] == 1)].groupby("direction")["payload_bytes"]
    line = runs.tables()["digits-costs-easy"].rows[0]
    assert [line[1].mean, line[2].mean] == pytest.approx([training.sum()[way] / 1024 for way in ("up", "down")])


def test_the_black_box_table_gives_the_gain_over_the_pretrained_models(runs):
    with (runs.add("fd", curve=[50, 60]) / "scores.csv").open("a") as file:
        file.write("0,0,0,0,global,personal,accuracy,26.5,9\n0,2,0,0,global,personal,accuracy,28,9\n")
    assert runs.texts()["digits-global-test-alpha-100"] == [["fd", "26.50", "28.00", "+1.50", "1"]]


def test_molecules_get_a_column_for_each_number_of_domains(runs):
    for domains in (15, 5):
        runs.add("power", metric="ap", stream__tasks=domains, stream__scenario="domain-il")
    (table,) = (table for name, table in runs.tables().items() if "scores" in name)
    assert [head.name for head in table.heads[1:6]] == [
        "tasks=5 AP", "tasks=5 Forgetting", "tasks=5 B10", "tasks=15 AP", "tasks=15 Forgetting"
    ]  # fmt: skip


def test_the_published_figure_stands_beside_a_run_of_the_papers_setting(runs):
    runs.add("fedavg", 30, **HERO_CORE)
    runs.add("fedavg", 45, train__replay=250, **HERO_CORE)
    runs.add("glfc", 48, train__replay=250, **HERO_CORE)
    runs.add("mine", 60, **HERO_CORE)
    assert [line[:3] for line in runs.texts()["cifar100-published-easy-table-1"]] == [
        ["fedavg", "30.00", "37.43 ± 2.43"],
        ["glfc + replay", "48.00", "50.11 ± 1.83"],
    ]


def test_htfllibs_figure_stands_beside_our_best_round(runs):
    keys = {"stream__partition": "natural", "stream__clients": 30, "stream__rounds": 500, "eval__every": 1}
    keys |= {"model__name": "HtFE-sen-8", "model__feature_dim": 512, "train__batch_size": 10, "train__lr": 0.01}
    data = {"dataset__name": "pfllib", "dataset__path": "/data/HAR", "audit": {"samples": {"train": 10_299}}}
    runs.add("fd", curve=[96, 95], **keys, **data)
    assert runs.texts()["har-published-table-10"] == [["fd", "96.00", "95.71 ± 0.01", "1"]]


@pytest.mark.parametrize(
    "change",
    [{"stream__rounds": 39}, {"cell": (1, 0)}, {"stream__train_per_class": 50}, {"audit": {"samples": {"train": 600}}}],
)
def test_no_published_figure_beside_another_setting(runs, change):
    runs.add(**HERO_CORE | change)
    assert not [name for name in runs.tables() if "published" in name]
