"""What an earlier release stored must open. Never regenerate the fixture: add one for a new format instead."""

import shutil

import pytest
from support import FIXTURES, client_states, rounds_done

import hero_flwr


def test_a_half_finished_run_of_format_1_resumes_reports_and_lends_its_stream(tmp_path):
    old = shutil.copytree(FIXTURES / "format-1", tmp_path / "old")
    settings = shutil.copy(old / "config.yaml", tmp_path / "settings.yaml")
    first_half = (old / "scores.csv").read_text()
    assert rounds_done(old) == 2

    resumed = hero_flwr.run(settings, out=old)
    fresh = hero_flwr.run(settings, stream=old / "stream", out=tmp_path / "fresh")
    assert (old / "scores.csv").read_text().startswith(first_half)
    assert resumed.afa == pytest.approx(fresh.afa, abs=1)  # another CPU type may differ in last bits
    for name, tensor in client_states(old)[0]["model"].items():
        assert tensor.numpy() == pytest.approx(client_states(fresh.folder)[0]["model"][name].numpy(), abs=1e-4)
    assert len(hero_flwr.report(old, fresh.folder, out=tmp_path / "report")) == 2
