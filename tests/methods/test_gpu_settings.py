"""Whole runs under the GPU's settings, on a CPU and a stand-in for CUDA graphs."""

import pytest
from gpu_support import as_on_a_gpu
from release.cases import METHODS, OWN, RUN, settings
from support import FIXTURES, outcome

import hero_flwr
from hero_flwr.clients.fedavg import FedAvgClient
from hero_flwr.clients.fedproto import FedProtoClient
from hero_flwr.methods import method_for

pytestmark = pytest.mark.usefixtures("no_pages")
CAPTURED = [name for name in METHODS if name != OWN and method_for(name).client_class().captures_steps]
SHORT = {"stream.clients": 2, "stream.participation": 1.0, "stream.tasks": 2, "stream.alpha": 100}
NEVER_CAPTURED = ("fedta", "ofcl")
"""One has a pretrained backbone, and the other a loop of its own."""


def each(names, quick):
    return pytest.mark.parametrize(
        "name", [pytest.param(n, marks=[pytest.mark.exhaustive] * (n != quick)) for n in names]
    )


@each(CAPTURED, quick="fedproto")
def test_a_method_that_allows_graphs_gives_the_same_bits_with_them(name, monkeypatch, tmp_path):
    graphs, keys = as_on_a_gpu(monkeypatch), settings(name) | SHORT | {"engine.gpu_fast": True, "train.batch_size": 12}
    if keys["model.name"] == RUN["model.name"]:  # it has a layer of its own, which rules graphs out
        keys["model.name"] = f"{FIXTURES}/parts.py:with_batch_norm"
    hero_flwr.run(keys, out=tmp_path / "plain")
    assert not graphs
    hero_flwr.run(keys | {"engine.cuda_graphs": True}, out=tmp_path / "graphs")
    assert any(graph.replays > 1 for graph in graphs) == (name not in NEVER_CAPTURED)
    assert outcome(tmp_path / "graphs") == outcome(tmp_path / "plain")


@each(METHODS, quick="fedavg")
def test_every_method_runs_with_all_of_them(name, monkeypatch, tmp_path):
    as_on_a_gpu(monkeypatch)
    engine = {"engine.gpu_fast": True, "engine.cuda_graphs": True, "engine.precision": "bf16"}
    hero_flwr.run(settings(name) | SHORT | engine, out=tmp_path)
    assert "precision: bf16" in (tmp_path / "config.yaml").read_text()
    assert (tmp_path / "results.csv").exists()


def test_a_user_s_client_is_captured_only_if_it_says_so():
    class Silent(FedProtoClient):
        pass

    class Willing(FedAvgClient):
        captures_steps = True

    class Later(Willing):
        pass

    assert [cls.captures_steps for cls in (Silent, Willing, Later)] == [False, True, False]
