"""Runs on streams whose clients skip tasks or move at different rates."""

import itertools

import numpy as np
import pytest
import torch
from support import FIXTURES, client_states, outcome, rounds_done

import hero_flwr
from hero_flwr import InputError, datasets, files, streams
from hero_flwr.config import DatasetSettings
from hero_flwr.engine.common import own_data
from hero_flwr.engine.experiment import prepare_for_own_data
from hero_flwr.engine.server.journal import Journal, read_checkpoint

UNEVEN = {"clients": 3, "tasks": 3, "rounds": 1, "rho": 1.0, "skip": 0.2, "slowdown": 1.7, "train_per_class": 12}
NOTING = {"method": {"name": f"{FIXTURES}/task_log.py:METHOD"}, "stream": UNEVEN | {"participation": 0.4}}


def test_task_hooks_run_once_a_task_and_the_run_resumes_and_exports(run, tmp_path, monkeypatch):
    result = run(**NOTING, train__replay=1000)
    stream = streams.load(result.folder / "stream")
    assert (result.skip, result.slowdown, result.tasks, result.missing_scores) == (0.2, 1.7, 3, 0)
    for client, state in client_states(result.folder).items():
        expected, seen, start = [], [], 0
        for position, (task, stages) in enumerate(itertools.groupby(stream.plan.orders[client])):
            end, seen = start + len(list(stages)) - 1, sorted([*seen, *stream.plan.tasks[task].classes])
            expected += [
                ["begin", start, task, position, seen, start == 4],
                ["end", end, task, position, seen, end == 4],
            ]
            start = end + 1
        assert state["calls"] == expected
        assert len(state["memory"]["y"]) == stream.shards["train"].sizes[client].sum()

    commit = Journal.commit

    def dying(journal, state):
        if journal.round == 4:
            raise OSError("the disk is full")
        commit(journal, state)

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "commit", dying)
        with pytest.raises(hero_flwr.RunError):
            run("broken", **NOTING, train__replay=1000)
    assert rounds_done(tmp_path / "broken") == 3
    with pytest.raises(InputError, match="not finished"):  # though it has had as many stages as tasks
        hero_flwr.export(tmp_path / "broken", tmp_path / "early")
    resumed = run("broken", **NOTING, train__replay=1000)
    assert outcome(resumed.folder) == outcome(result.folder)

    models = hero_flwr.export(result.folder, tmp_path / "models")
    client, data = int(stream.plan.held().sum(1).argmin()), datasets.load(stream.dataset)
    program = torch.export.load(models / files.read(models / "manifest.json")["clients"][client]["program"]).module()
    predicted = program(torch.tensor(data.x)).argmax(1).numpy()
    assert set(predicted) <= set(stream.plan.seen_classes(client, 4)) < set(range(10))
    for row in result.scores.query(f"stage == 4 and client == {client}").itertuples():
        test = stream.shards["test"].of(client, row.task)
        assert row.score == pytest.approx(100 * np.mean(predicted[test] == data.y[test]))


def test_fedcbdr_draws_from_a_shard_once_and_only_when_it_is_finished(run):
    result = run(stream=UNEVEN, method={"name": "fedcbdr", "per_stage": 1000})
    stream = streams.load(result.folder / "stream")
    for client, state in client_states(result.folder).items():
        assert len(state["memory"]["y"]) == stream.shards["train"].sizes[client, stream.plan.met(client)[:-1]].sum()


def test_fedgen_counts_a_shard_once(run):
    result = run(stream=UNEVEN, method={"name": "fedgen", "server_steps": 1, "hidden_dim": 8})
    assert read_checkpoint(result.folder)["strategy"]["counts"].sum() == len(
        streams.load(result.folder / "stream").shards["train"].indices
    )


def test_tagfed_has_one_sub_model_for_each_task_of_the_client(run):
    result = run(stream=UNEVEN, method={"name": "tagfed", "server_width": 4, "server_epochs": 1})
    plan = streams.load(result.folder / "stream").plan
    for client, state in client_states(result.folder).items():
        count = len(plan.met(client))
        assert [(part["position"], part["tasks"]) for part in state["finished"]] == [
            (n + 1, count) for n in range(count)
        ]


def test_a_site_with_its_own_data_follows_the_shared_plan_and_leaves_skipped_tasks_unused():
    config = prepare_for_own_data({"stream.skip": 0.2, "stream.slowdown": 2}, clients=3).config
    data = datasets.load(DatasetSettings())
    plan = hero_flwr.stream(stream={"clients": 3, "skip": 0.2, "slowdown": 2}).plan
    for client in range(3):
        view, _ = own_data.site_stream(config, data, "class-il", client)
        assert view.plan == plan
        used = np.concatenate([part.indices for part in view.shards.values()])
        assert sorted(used) == np.flatnonzero(np.isin(data.y, plan.seen_classes(client, 9))).tolist()
