import json
import sys

import pytest
from support import FIXTURES, QUICK, outcome

import hero_flwr
from hero_flwr import HeroWarning, InputError, RunError
from hero_flwr.engine.server.points import Points

LINES = """
import json, pathlib, random
import numpy, torch
import hero_flwr

class Lines(hero_flwr.Tracker):
    def start(self, run):
        self.path = run.folder / "lines.jsonl"
        self.write("start", [run.settings["seed"], bool(run.sweep)])

    def log(self, round_number, values):
        random.random(), numpy.random.rand(), torch.rand(1)
        if round_number == 2 and (self.path.parent.parent / "down").exists():
            raise ConnectionError("the service is down")
        self.write(round_number, values)

    def finish(self, summary):
        self.write("finish", summary and summary["afa"])

    def write(self, *entry):
        with self.path.open("a") as file:
            print(json.dumps(entry), file=file)

class Locked(hero_flwr.Tracker):
    def start(self, run):
        raise KeyError("token")
"""


@pytest.fixture
def own(tmp_path, no_pages):
    (tmp_path / "lines.py").write_text(LINES)
    return [f"{tmp_path}/lines.py:Lines"]


@pytest.fixture
def faulty(tmp_path):
    (tmp_path / "flag").touch()
    return {
        "name": f"{FIXTURES}/probes.py:FAULTY",
        "flag": str(tmp_path / "flag"),
        "faults": {1: "raise"},
        "in_round": 3,
    }


def lines(folder):
    return [tuple(json.loads(line)) for line in (folder / "lines.jsonl").read_text().splitlines()]


def test_a_resumed_run_gives_each_round_once_and_the_same_results(run, tmp_path, own, faulty):
    with pytest.raises(RunError, match="round 3"):
        run(method=faulty, engine__trackers=own)
    (tmp_path / "flag").unlink()
    for _ in range(2):
        result = run(method=faulty, engine__trackers=own)
    found = lines(result.folder)
    assert [name for name, _ in found] == ["start", 0, 1, 2, "finish", "start", 3, 4, "finish"]
    assert (found[4][1], found[-1][1]) == (None, result.afa)
    assert dict(found)[4]["accuracy/test"] == pytest.approx(result.accuracy)
    plain = run("plain", method=faulty)
    assert outcome(result.folder) == outcome(plain.folder)
    assert not (plain.folder / ".trackers.json").exists()
    assert "trackers" not in (plain.folder / "config.yaml").read_text()


def test_a_round_waits_for_an_evaluation_that_travels_with_the_next(run, own, monkeypatch):
    from hero_flwr.engine.backends import inprocess

    def valued(result):
        return [(number, values.get("accuracy/test")) for number, values in lines(result.folder)[1:-1]]

    direct, real = run("direct", eval__every=1, engine__trackers=own), inprocess.rounds.serve

    def overlapping(grid, job, runtime):
        runtime.overlaps = True
        real(grid, job, runtime)

    monkeypatch.setattr(inprocess.rounds, "serve", overlapping)
    assert valued(run("folded", eval__every=1, engine__trackers=own)) == valued(direct)


def test_a_tracker_that_fails_stops_no_run_and_catches_up(run, tmp_path, own):
    (tmp_path / "down").touch()
    with pytest.warns(HeroWarning, match="the service is down"):
        run(engine__trackers=own)
    (tmp_path / "down").unlink()
    found = lines(run(engine__trackers=own).folder)
    assert [name for name, _ in found] == ["start", 0, 1, "finish", "start", 2, 3, 4, "finish"]


def test_a_tracker_can_be_turned_on_for_a_finished_sweep(tmp_path, own, monkeypatch):
    monkeypatch.setattr("hero_flwr.reports.write_report", lambda roots, out: [])
    before = hero_flwr.sweep(QUICK, out=tmp_path / "sweep", sweep__seed=[3])
    after = hero_flwr.sweep(QUICK, out=tmp_path / "sweep", sweep__seed=[3, 4], engine__trackers=own)
    assert after.jobs[0]["folder"] == before.jobs[0]["folder"]
    for seed, result in zip((3, 4), after.results, strict=True):
        found = lines(result.folder)
        assert (found[0][1], [name for name, _ in found[1:]]) == ([seed, True], [0, 1, 2, 3, 4, "finish"])


def test_what_is_no_tracker_is_refused_before_round_one(run, tmp_path, own, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    for keys, message in [
        ({"engine__wandb": True}, r"hero-flwr\[wandb\]"),
        ({"engine__trackers": ["wandb"]}, "engine.tensorboard and engine.wandb"),
        ({"engine__trackers": [f"{tmp_path}/lines.py:json"]}, "subclass of hero_flwr.Tracker"),
    ]:
        with pytest.raises(InputError, match=message):
            run(**keys)
    assert not (tmp_path / "run").exists()
    with pytest.raises(InputError, match=r"lines\.py:Locked cannot start: KeyError"):
        run(engine__trackers=[f"{tmp_path}/lines.py:Locked"])
    assert not (tmp_path / "run" / "scores.csv").exists()


def test_further_metrics_and_costs_are_passed_on(tmp_path):
    (tmp_path / "metrics.csv").write_text(
        "stage,round,client,task,split,model,metric,score,samples\n"
        "0,1,0,0,test,local,accuracy,100,1\n0,1,1,0,test,local,accuracy,0,3\n0,1,2,0,test,local,accuracy,,0\n"
    )
    rows = [f"0,1,{client},train,{name},{client + 2}\n" for client in (0, 1) for name in ("flops", "epsilon")]
    (tmp_path / "costs.csv").write_text("".join(["stage,round,client,phase,name,value\n", *rows]))
    assert Points(tmp_path).take() == {1: {"accuracy/test/local": 25, "costs/epsilon": 3, "costs/flops": 5}}


def wandb_history(folder):
    from wandb.proto.wandb_internal_pb2 import Record

    (path,) = (folder / "wandb").glob("offline-run-*/*.wandb")
    content, at, pieces, rounds = path.read_bytes(), 7, b"", {}
    while at + 7 <= len(content):  # LevelDB's log: blocks of 32 KiB, and records in pieces with a header of 7 bytes
        if (room := -at % 32768) and room < 7:
            at += room
            continue
        size, kind = int.from_bytes(content[at + 4 : at + 6], "little"), content[at + 6]
        pieces, at = pieces + content[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):
            record, pieces = Record.FromString(pieces), b""
            values = {
                item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in record.history.item
            }
            if values:
                assert values["_step"] not in rounds
                rounds[values["_step"]] = {tag: value for tag, value in values.items() if tag[0] != "_"}
    return rounds


@pytest.mark.exhaustive
def test_wandb_gets_what_tensorboard_gets_offline(run, tmp_path, faulty, no_pages, monkeypatch):
    wandb = pytest.importorskip("wandb")
    loading = pytest.importorskip("tensorboard.backend.event_processing.event_file_loader")
    for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    keys = {"method": faulty, "engine__wandb": True, "engine__tensorboard": True, "eval__task_aware": True}
    try:
        with pytest.raises(RunError, match="round 3"):
            run(**keys)
        assert list(wandb_history(tmp_path / "run")) == [0, 1, 2]
        (tmp_path / "flag").unlink()
        folder = run(**keys).folder
    finally:
        wandb.teardown()
    events = loading.LegacyEventFileLoader(str(next((folder / "tensorboard").iterdir()))).Load()
    board = {event.step: {value.tag: value.simple_value for value in event.summary.value} for event in events}
    assert wandb_history(folder) == {number: pytest.approx(values) for number, values in board.items()}
    assert list(board) == [0, 1, 2, 3, 4]
