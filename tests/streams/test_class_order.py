"""`stream.class_order`: an order or a list of tasks, by number or by name."""

import numpy as np
import pytest
from support import QUICK

import hero_flwr
from hero_flwr import InputError, streams
from hero_flwr.config import StreamSettings, validate
from hero_flwr.datasets import Dataset
from hero_flwr.engine.common import own_data
from hero_flwr.engine.experiment import prepare_for_own_data
from hero_flwr.reports import entries
from hero_flwr.streams import generation

PETS = ["cat", "dog", "eel", "fox"]


def tasks(order, names=PETS, **more):
    settings = validate(StreamSettings, {"class_order": order, "clients": 2, **more}, "stream.")
    settings = generation.resolve_tasks(settings, len(names), 0, "static")
    return [[names[number] for number in task.classes] for task in generation.make_plan(settings, names, [], 0).tasks]


def test_orders_and_task_lists():
    assert tasks([3, 2, 1, 0]) == [["eel", "fox"], ["cat", "dog"]]
    assert tasks(["dog", "fox", 0, "eel"], tasks=3) == [["dog", "fox"], ["cat"], ["eel"]]
    assert tasks([["eel"], [3, 0, 1]]) == [["eel"], ["cat", "dog", "fox"]]


def test_classes_whose_names_are_numbers():
    for order in ([[3], [1, 2]], [[2], [0, 1]], [["3"], ["1", "2"]]):
        assert tasks(order, ["1", "2", "3"]) == [["3"], ["1", "2"]]
    assert tasks([[1.5], [-1]], ["-1", "1.5"]) == [["1.5"], ["-1"]]


@pytest.mark.parametrize(
    ("order", "more", "message"),
    [
        ([0, 1, 2], {}, "lacks fox"),
        ([0, 1, 2, "cat"], {}, "lists cat more than once"),
        ([1, 2, 3, 4], {}, "lists 4, which is not a class. Use the numbers from 0 to 3"),
        ([0, 1, 2, -1], {}, "lists -1"),
        (["cat", "dogs", "eel", "fox"], {}, "Did you mean dog"),
        ([[0, 1], [2, 3]], {"tasks": 3}, "Set stream.tasks=2"),
        ([0, 1, 2, 3], {"scenario": "static"}, "Set stream.scenario=class-il"),
        ([True, False], {}, "in quotes"),
        *((order, {}, "must list classes") for order in ([], 3, "0,1", [[0, 1], 2], [[0, 1, 2, 3], []], [[[0]]])),
    ],
)
def test_what_is_refused(order, more, message):
    with pytest.raises(InputError, match=message):
        tasks(order, **more)


def test_a_saved_stream_keeps_its_order(tmp_path, no_pages):
    order = {"stream.class_order": list(range(9, -1, -1))}
    made = hero_flwr.stream(QUICK | order | {"stream.tasks": 5, "stream.rounds": 1}, out=tmp_path / "stream")
    assert made.plan.tasks[0].classes == (8, 9)
    result = hero_flwr.run({"engine.name": "inprocess", **order}, stream=tmp_path / "stream", out=tmp_path / "run")
    assert result.stream_hash == made.hash
    with pytest.raises(InputError, match="saved stream has other settings"):
        hero_flwr.run({"stream.class_order": list(range(10))}, stream=tmp_path / "stream")
    assert "class_order" not in StreamSettings().model_dump()


def test_a_sweep_tells_two_cuts_of_one_order_apart(tmp_path, no_pages, monkeypatch):
    monkeypatch.setattr("hero_flwr.reports.write_report", lambda *_: [])
    cuts = [[list(range(cut)), list(range(cut, 10))] for cut in (5, 8)]
    hero_flwr.sweep(QUICK | {"stream.rounds": 1, "sweep.stream.class_order": cuts}, out=tmp_path)
    found = entries.find([tmp_path])
    assert {len(streams.load(entry.folder / "stream").plan.tasks[0].classes) for entry in found} == {5, 8}
    assert len({entry.keys["stream.class_order"] for entry in found}) == 2


def test_a_site_that_lacks_a_class_follows_the_order():
    keys = {"stream.class_order": [["fox", "cat"], ["dog", "eel"]], "sites.labels": PETS}
    config = prepare_for_own_data(keys, clients=2).config
    data = Dataset(np.zeros((4, 1), np.float32), np.array([0, 1, 0, 1]), 2, ["dog", "fox"], "table")
    view, _ = own_data.site_stream(config, data, "static", 1)
    assert [[PETS[label] for label in shard.y] for shard in view] == [["fox"], ["dog"]]
