"""On Ray, a round's evaluation travels with the next round. Here one thread plays that out in either order."""

import dataclasses

import pytest
from support import FIXTURES, outcome

import hero_flwr
from hero_flwr.engine.server import rounds
from hero_flwr.engine.server.journal import Journal, read_checkpoint
from hero_flwr.engine.server.messenger import Messenger

pytestmark = pytest.mark.usefixtures("no_pages")
OFTEN = {"stream.rounds": 3, "eval.every": 1, "stream.participation": 0.75}
METHODS = ["fedproto", "fedavg", f"{FIXTURES}/probes.py:TALKATIVE"]


def fold(monkeypatch):
    serve = rounds.serve
    monkeypatch.setattr(
        rounds, "serve", lambda grid, job, runtime: serve(grid, job, dataclasses.replace(runtime, overlaps=True))
    )


@pytest.mark.parametrize("method", METHODS, ids=["fedproto", "fedavg", "two exchanges"])
def test_folding_changes_no_log_and_no_weight(run, monkeypatch, method):
    keys = OFTEN | {"method.name": method}
    expected, folded, defer = outcome(run("plain", **keys).folder), [], Messenger.defer_evaluation
    fold(monkeypatch)
    monkeypatch.setattr(Messenger, "defer_evaluation", lambda *given: folded.append(defer(*given)))
    assert outcome(run("folded", **keys).folder) == expected
    assert len(folded) == 4


@pytest.mark.parametrize("folds_again", [True, False])
def test_a_run_that_stops_before_a_round_is_scored_resumes_on_either_engine(run, tmp_path, monkeypatch, folds_again):
    keys = OFTEN | {"method.name": "fedproto"}
    expected, commit = outcome(run("plain", **keys).folder), Journal.commit

    def stopping(journal, state):
        commit(journal, state)
        if journal.round == 2:
            raise OSError("stopped")

    with monkeypatch.context() as patch, pytest.raises(hero_flwr.RunError, match="stopped"):
        fold(patch)
        patch.setattr(Journal, "commit", stopping)
        run("cut", **keys)
    assert "unscored" in read_checkpoint(tmp_path / "cut")
    if folds_again:
        fold(monkeypatch)
    assert outcome(run("cut", **keys).folder) == expected
