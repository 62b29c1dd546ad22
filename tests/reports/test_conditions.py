import html
import shutil

import numpy as np
import pandas as pd
import pytest
from support import QUICK

import hero_flwr
from hero_flwr.reports import canvas, classes, contents, entries, page, studies, trade_off_figures, trade_offs
from hero_flwr.reports.runs import Run


def figure_of(root):
    (family,) = studies.arrange(entries.find([root]))
    (one,) = trade_offs.comparisons(family)
    styles = {row.label: canvas.style(number) for number, row in enumerate(one.columns[0].rows)}
    return trade_off_figures.draw(one, trade_off_figures.panels(one), styles)


@pytest.mark.parametrize("key", ["codec.up", "codec.down", "network.up_mbps", "attack.share", "aggregation.rule"])
def test_a_condition_is_never_averaged_with_its_absence_and_keeps_the_plain_names(runs, key):
    runs.add("fedavg", 50, seed=0)
    names = set(runs.tables())
    runs.add("fedavg", 30, seed=1, **{key: 2})
    runs.add("fedprox", 20, seed=1, **{key: 2})
    assert names <= set(runs.tables())
    assert runs.texts()["digits-conditions-easy"] == [
        ["no condition", "50.00", "–", "1"],
        [f"{key}=2", "30.00", "20.00", "1"],
    ]
    assert "no condition" in runs.tables()["digits-results"].caption


def test_a_condition_that_all_runs_share_is_still_named(runs):
    runs.add(codec__up="int8")
    assert runs.tables()["digits-results-codec-up-int8"].caption.startswith("Results on digits, codec.up=int8, Easy")


def test_a_failed_job_stays_under_its_condition_even_if_the_sweep_spells_out_off(runs):
    runs.add("fedavg")
    runs.add("fedavg", codec__up="int8")
    runs.unfinished("fedprox")
    runs.jobs[-1]["varied"] = {"codec.up": "none"}
    runs.unfinished("fd", codec__up="int8")
    assert runs.texts()["digits-conditions-easy"] == [
        ["no condition", "50.00", "failed", "–", "1"],
        ["codec.up=int8", "50.00", "–", "failed", "1"],
    ]


def test_costs_to_a_target_need_every_seed_to_reach_it(runs):
    curves = {"fedavg": [[10, 75, 80], [10, 20, 80]], "fd": [[72, 9, 9], [9, 9, 9]], "fml": [[5, 5, 5]] * 2}
    folders = [runs.add(m, curve=c, seed=s, eval__every=1) for m in curves for s, c in enumerate(curves[m])]
    table = hero_flwr.tables(runs.root)["digits-target-alpha-100"]
    assert table.attrs["caption"].startswith("Costs of reaching 72% accuracy")
    assert table["Rounds mark"].tolist() == ["", "reached in 1 of 2", "not reached"]
    sent = Run(folders[0]).table("traffic").query("direction == 'up' and phase != 'eval'")
    expected = np.mean([sent[sent["round"] <= last]["serialized_bytes"].sum() for last in (2, 3)])
    assert (table["Rounds"][0], table["Upload"][0]) == (2.5, expected)
    assert hero_flwr.tables(runs.root, tables={"target": 5})["digits-target-alpha-100"]["Rounds"].tolist() == [1, 1, 1]


def test_an_early_stage_does_not_reach_the_target(runs):
    runs.add(afa=50, af=20)  # 90 after the first stage
    assert hero_flwr.tables(runs.root, tables={"target": 80})["digits-target-easy"]["Rounds mark"][0] == "not reached"


def test_each_panel_draws_the_runs_own_numbers_under_its_conditions(real_run, tmp_path):
    coded = hero_flwr.run(QUICK | {"codec.up": "int8"}, out=tmp_path / "coded")
    slow = hero_flwr.run(QUICK | {"network.up_mbps": 0.5}, out=tmp_path / "slow")
    shutil.copytree(real_run, tmp_path / "plain")
    figure, _ = figure_of(tmp_path)
    of_bytes, of_time = figure.axes
    assert [text.get_text() for text in of_bytes.get_legend().texts] == ["no condition", "codec.up=int8"]
    expected = [
        [Run(folder).progress[key].iloc[-1] for key in ("bytes_up", "accuracy")] for folder in (coded.folder, real_run)
    ]
    assert of_bytes.lines[-1].get_xydata() == pytest.approx(np.array(expected))
    assert of_time.lines[0].get_xydata()[-1] == pytest.approx([slow.simulated_seconds, slow.accuracy])
    assert "fedavg [network.up_mbps=0.5]" in slow.report.read_text()


def test_recall_and_mistakes_on_paper():
    counts = pd.DataFrame([[3, 1, 0], [0, 2, 0], [0, 0, 0]], list("abc"), list("abc"))
    assert classes.recall(counts).to_dict() == {"a": 75, "b": 100}
    assert [line["mistake"] for line in classes.lines(counts)] == ["b (1 of 4)", ""]
    assert classes.matrices({"": counts}).axes[0].images[0].get_array()[0].tolist() == [75, 25, 0]


def test_the_mean_recall_is_the_balanced_accuracy_and_the_run_page_shows_it(real_run):
    frames, summary = hero_flwr.tables(real_run), Run(real_run).summary
    assert frames["digits-recall-alpha-1-rho-0"]["fedavg"].mean() == pytest.approx(summary["balanced_accuracy"])
    assert frames["digits-metrics-alpha-1-rho-0"]["BWT"][0] == summary["bwt"]
    assert f">{summary['balanced_accuracy']:.2f}<" in (real_run / "report.html").read_text()


def test_a_hundred_classes_keep_their_names():
    names = [f"class ${number}" for number in range(100)]
    axes = classes.matrices({"": pd.DataFrame(np.eye(100), names, names)}).axes[0]
    assert len(axes.get_yticklabels()) == 100
    assert axes.get_yticklabels()[0].get_fontsize() > 6


@pytest.mark.exhaustive
def test_an_epsilon_is_drawn_and_never_stands_without_what_it_leaves_out(real_run, tmp_path):
    found = [hero_flwr.run(QUICK | {"privacy.noise": noise}, out=tmp_path / str(noise)) for noise in (4, 2)]
    shutil.copytree(real_run, tmp_path / "plain")
    (figure, caption), notes = figure_of(tmp_path), Run(found[0].folder).privacy_notes
    line, plain = figure.axes[-1].lines
    assert line.get_xydata().astype(float) == pytest.approx(np.array([[one.epsilon, one.accuracy] for one in found]))
    assert plain.get_ydata()[0] == Run(real_run).summary["accuracy"]
    assert figure.axes[-1].get_xticklabels()[-1].get_text() == "∞"
    frames = hero_flwr.tables(tmp_path)
    assert frames["digits-results-privacy-noise-2"]["ε"][0] == found[1].epsilon
    texts = [frame.attrs["notes"] for name, frame in frames.items() if "privacy" in name or "conditions" in name]
    for text in (caption, html.unescape(found[0].report.read_text()), *texts):
        assert "δ=1e-05, for one record" in text
        assert [text.count(note) for note in notes] == [1] * len(notes)


def test_settings_that_change_with_the_condition_are_named(runs):
    runs.add("fedprox", method__mu=1)
    runs.add("fedprox", method__mu=2, codec__up="int8")
    assert "also differ between conditions: method.mu for fedprox." in runs.tables()["digits-conditions-easy"].legend


def test_a_secure_sum_that_clipped_or_was_skipped_is_said(real_run):
    found = entries.find([real_run])
    found[0].summary.update(clipped_values=1200, skipped_sums=0)
    (section,) = contents.tabulated(studies.arrange(found))
    assert "Values clipped in the secure sums: 1,200." in section.tables[0].legend
    assert "too few clients" not in section.tables[0].legend
    found[0].summary.update(skipped_sums=2)
    assert "<b>Secure sums that had too few clients and were left out: 2.</b>" in page.excerpt(found[0].run)
