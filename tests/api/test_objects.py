"""Methods and models that are passed as objects, as a script or a notebook defines them."""

import subprocess
import sys
import textwrap
import threading

import pytest
import torch
from own_code import SMALL, losses, stopped_after
from support import hero
from torch import nn

import hero_flwr
from hero_flwr import InputError

pytestmark = pytest.mark.usefixtures("no_pages")
CELL = """
from collections import Counter
from functools import cached_property
from torch import nn
from hero_flwr import Method, Settings, setting
from hero_flwr.carriers import Weights
from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.strategies.fedavg import FedAvg

SCALE = {"of the loss": 1.0}

def scaled(loss):
    return SCALE["of the loss"] * loss * 1.0

class Own(Settings):
    gain: float = setting(1.0, "A factor.")

class Marked(Weights):
    pass

class Server(FedAvg):
    def setup(self):
        super().setup()
        self.seen = Counter()

    def aggregate(self, replies):
        assert all(type(reply["weights"]) is Marked for reply in replies)
        self.seen.update(reply.client for reply in replies)
        self.record("replies", self.seen.total())
        super().aggregate(replies)

class Mine(FedAvgClient):
    @cached_property
    def gain(self):
        return self.settings.gain

    def loss(self, batch):
        return self.gain * scaled(super().loss(batch))

    def send(self):
        return {"weights": Marked.of(self.model)}

class Net(nn.Module):
    def __init__(self, hidden=16):
        super().__init__()
        self.first, self.last = nn.Linear(64, hidden), nn.Linear(hidden, 10)

    def forward(self, x):
        return self.last(self.first(x.flatten(1)).relu()).log_softmax(1)

METHOD = Method(name="mine", strategy=Server, client=Mine, settings=Own, scored="global")
"""


def cell(old="", new=""):
    """What a notebook has after running the cell, which no file holds."""
    assert old in CELL
    names = {"__name__": "__main__"}
    exec(compile(CELL.replace(old, new, 1), "<cell>", "exec"), names)
    return {"method": names["METHOD"], "model": names["Net"]}


@pytest.fixture
def run(tmp_path):
    return lambda name="run", **keys: hero_flwr.run(SMALL, out=tmp_path / name, **keys)


def test_objects_resume_after_their_cell_has_run_again_with_other_comments_and_layout(run):
    whole = run("whole", **cell(), method__gain=0.5)
    with stopped_after(2):
        run(**cell(), method__gain=0.5)
    again = cell("def scaled(loss):", 'def scaled(\n  loss,\n):\n    """Words."""\n\n    # more')
    assert losses(run(**again, method__gain=0.5)) == losses(whole) != losses(run("other", **cell()))
    assert (whole.method, whole.fidelity) == ("mine", "undeclared")


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("loss * 1.0", "loss * 0.5", "mine"),
        ('loss": 1.0', 'loss": 0.5', "mine"),
        ("self.gain * scaled", "self.gain / 2 * scaled", "mine"),
        ("hidden=16", "hidden=8", "Net"),
        (".relu()", ".tanh()", "Net"),
    ],
)
def test_an_edited_cell_is_refused_until_fresh(run, old, new, name):
    first = losses(run(**cell()))
    with pytest.raises(InputError, match=rf"(?s){name} \(object\)\.py has changed.*fresh=True"):
        run(**cell(old, new))
    assert losses(run(**cell(old, new), fresh=True)) != first


def test_a_name_in_main_is_tied_to_its_object_too(run, monkeypatch):
    monkeypatch.setattr(sys.modules["__main__"], "METHOD", cell()["method"], raising=False)
    run(method="__main__:METHOD")
    sys.modules["__main__"].METHOD = cell("loss * 1.0", "loss * 0.5")["method"]
    with pytest.raises(InputError, match="has changed"):
        run(method="__main__:METHOD")


def classifier(outputs=10, *after):
    torch.manual_seed(0)
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 16), nn.ReLU(), nn.Linear(16, outputs), *after)


@pytest.mark.parametrize(
    "model", [classifier(), classifier(10, nn.LogSoftmax(1)), classifier, lambda inputs: classifier(inputs.classes)]
)
def test_a_classifier_keeps_its_head_and_its_weights(run, model):
    from hero_flwr.engine.server.journal import read_checkpoint

    weights = read_checkpoint(run(model=model, train__lr=0).folder)["strategy"]["weights"].arrays
    assert len(weights) == 4
    assert weights["head.weight"] == pytest.approx(classifier()[3].weight.detach().numpy())


def test_a_module_is_left_as_it_is_and_other_weights_are_another_run(run):
    model = classifier()
    run(model=model)
    assert torch.equal(model[3].weight, classifier()[3].weight)
    nn.init.zeros_(model[3].bias)
    with pytest.raises(InputError, match="seed torch before"):
        run(model=model)


def test_a_list_is_dealt_to_the_clients(run):
    extractor = nn.Sequential(nn.Flatten(), nn.Linear(64, 24), nn.ReLU())
    result = run(method="fd", model=[classifier(), extractor, "mlp"], stream__clients=3)
    assert result.model == "object:Sequential+object:Sequential_2+mlp"
    assert result.missing_scores == 0


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"model": classifier(7)}, r"gives \[7\] scores for a sample, and the data has 10 classes"),
        ({"model": nn.Linear(5, 10)}, "cannot take samples of shape"),
        ({"model": classifier().state_dict()}, "is not a setting"),
        ({"model": 3}, "a torch.nn.Module"),
        ({"model": lambda: 3}, "Return a torch.nn.Module"),
        ({"method": hero_flwr.Client}, "the class Client.*hero_flwr.Method"),
        ({"method": lambda: 3}, "must give a Flower strategy"),
        ({"mods": [3]}, "Give a function"),
    ],
)
def test_a_wrong_object_is_refused_before_a_folder_is_made(run, tmp_path, keys, words):
    with pytest.raises(InputError, match=words):
        run(**keys)
    assert not (tmp_path / "run").exists()


def test_what_cannot_reach_a_worker_or_a_site_is_refused_with_the_reason(run, tmp_path):
    lock = threading.Lock()
    with pytest.raises(InputError, match=r"cannot be sent to Ray's workers.*inprocess"):
        run(model=lambda: lock and classifier(), engine="ray")
    with pytest.raises(InputError, match="a file that they can import"):
        hero_flwr.deploy.local(SMALL, out=tmp_path / "run", **cell())


def test_a_run_of_objects_is_exported_by_its_own_process_alone(run, tmp_path):
    result = run(**cell())
    run("other", **cell("hidden=16", "hidden=8"))
    assert (hero_flwr.export(result.folder, tmp_path / "models") / "client-0.pt2").exists()
    assert "passed from Python" in hero("export", result.folder, "--out", tmp_path / "again", status=2).stderr


def test_check_takes_a_method():
    assert [finding.status for finding in hero_flwr.check(cell()["method"], only=["resume"])] == ["passed"]


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_scripts_objects_give_the_same_results_on_ray_in_a_run_and_in_a_sweep(run, tmp_path):
    program = f"""
        import hero_flwr
        keys = {SMALL | {"engine.name": "ray", "engine.workers": 1}} | {{"model": Net}}
        hero_flwr.run(keys, method=METHOD, out="on-ray")
        parts = {{"fedavg": {{"seed": 0}}, "mine": {{"method.gain": 0.5}}}}
        done = hero_flwr.sweep(keys, sweep={{"method": ["fedavg", METHOD]}}, per_method=parts, out="sweep")
        assert not done.failed, done.failed
        """
    (tmp_path / "script.py").write_text(CELL + textwrap.dedent(program))
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True, timeout=600)
    assert losses(hero_flwr.Result(tmp_path / "on-ray")) == losses(run(**cell()))
    assert "class Mine(FedAvgClient)" in (tmp_path / "on-ray/code/mine (object).py").read_text()
    (job,) = (tmp_path / "sweep/jobs").glob("mine*")
    assert losses(hero_flwr.Result(job)) == losses(run("half", **cell(), method__gain=0.5))
