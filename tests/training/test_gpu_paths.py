"""The GPU's paths against the plain ones, as far as a CPU can show them. `gpu_check.py` checks them on a GPU."""

import copy
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from gpu_support import Traffic, as_on_a_gpu
from support import ROOT
from torch import nn
from torch.nn.functional import cross_entropy

from hero_flwr import RunError
from hero_flwr.config import EngineSettings, TrainSettings
from hero_flwr.datasets import Inputs
from hero_flwr.models import Model, ModelSpec, build
from hero_flwr.training import inference, loop
from hero_flwr.training.data import Shard
from hero_flwr.training.evaluation import count_correct
from hero_flwr.training.losses import Columns
from hero_flwr.training.optimizers import make_optimizer
from hero_flwr.training.runtime import Tuning, reproducible, tuned, tuning
from hero_flwr.training.vectors import parameter_vector

IMAGES = Inputs("image", (3, 16, 16), 4)
TRAIN = TrainSettings(batch_size=4, epochs=3, lr=0.01, momentum=0.9, weight_decay=0.01, augment=True)


@pytest.fixture
def graphs(monkeypatch):
    return as_on_a_gpu(monkeypatch)


def small_model(*extra):
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 4, 3, 2), nn.BatchNorm2d(4), nn.Tanh(), nn.Conv2d(4, 2, 3, 2), nn.Dropout(0.2), *extra]
    return Model(nn.Sequential(*layers), nn.Linear(18, 4), 18, 18)


def shard_of(count, inputs=IMAGES, device="cpu"):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(count, *inputs.shape)).astype(np.float32), rng.integers(4, size=count)
    return Shard.of(x, y, nn.Identity(), torch.device(device))


def trained(model, settings=TRAIN, shard=None, extra=lambda batch: 0, **engine):
    """The mean loss, and a trained copy of the model."""
    model, rng, shard = copy.deepcopy(model), np.random.default_rng(1), shard or shard_of(10)
    with reproducible(0, EngineSettings(device="cpu", fast=False, **engine)):
        mean = loop.descend(
            [model],
            (batch for _ in range(settings.epochs) for batch in shard.epoch(settings, rng)),
            lambda batch: cross_entropy(model(batch.x), batch.y) + extra(batch),
            make_optimizer(model.parameters(), settings, settings.lr),
            capturable=True,
        )
    return mean, model


def assert_same(first, second):
    assert first[0] == second[0]
    torch.testing.assert_close(first[1].state_dict(), second[1].state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("engine", [{}, {"gpu_fast": True}, {"gpu_fast": True, "precision": "bf16"}], ids=str)
def test_replayed_steps_give_the_same_bits_and_run_no_python(graphs, engine):
    calls = []
    replayed = trained(small_model(), extra=lambda batch: calls.append(len(batch.y)) or 0, cuda_graphs=True, **engine)
    assert_same(replayed, trained(small_model(), **engine))
    assert calls == [4, 4, 2, 2]
    assert [graph.replays for graph in graphs] == [5, 2]


def test_lone_samples_are_replayed_with_the_running_statistics(graphs):
    settings = TRAIN.model_copy(update={"batch_size": 1, "epochs": 1})
    assert_same(trained(small_model(), settings, cuda_graphs=True), trained(small_model(), settings))
    assert graphs[0].replays == 9


@pytest.mark.parametrize(
    "name",
    ["cnn", "mlp", "resnet4-cifar"]
    + [pytest.param(name, marks=pytest.mark.exhaustive) for name in ("resnet18", "googlenet", "mobilenet-v2")],
)
def test_a_built_in_model_s_step_is_one_graph(graphs, name):
    model, settings = build(ModelSpec(name, 24), IMAGES, 0), TRAIN.model_copy(update={"epochs": 1, "lr": 1e-4})
    both = [trained(model, settings, shard_of(12), gpu_fast=True, cuda_graphs=flag) for flag in (True, False)]
    assert_same(*both)
    assert [graph.replays for graph in graphs] == [2]


class Counting(nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return x.view(len(x), -1)  # which channels-last would break


@pytest.mark.parametrize(
    ("extra", "optimizer"),
    [([Counting()], "sgd"), ([nn.BatchNorm2d(2, momentum=None)], "sgd"), ([], "adam")],
    ids=["own layer", "cumulative statistics", "adam"],
)
def test_a_step_that_counts_on_the_host_is_not_captured(graphs, extra, optimizer):
    settings = TRAIN.model_copy(update={"optimizer": optimizer})
    both = [trained(small_model(*extra), settings, gpu_fast=True, cuda_graphs=flag) for flag in (True, False)]
    assert_same(*both)
    assert not graphs


def test_a_false_promise_names_the_setting(graphs):
    with pytest.raises(RunError, match=r"cannot be captured .* Set engine.cuda_graphs=false"):
        trained(small_model(), extra=lambda batch: float(batch.x.sum()), cuda_graphs=True)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_the_fast_paths_train_like_the_plain_ones(graphs, optimizer):
    model, settings = small_model(), TRAIN.model_copy(update={"optimizer": optimizer})
    model.extractor[4] = nn.Identity()  # its mask is drawn in the order of memory
    model.extractor[0].bias = None  # before a BatchNorm its gradient is noise, which Adam scales up
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        _, fast = trained(model, settings, gpu_fast=True)
    assert f"aten::_fused_{optimizer}_" in {event.name for event in profile.events()}
    torch.testing.assert_close(fast.state_dict(), trained(model, settings)[1].state_dict(), rtol=1e-4, atol=1e-5)


def test_only_the_extractor_changes_its_type_and_layout_and_only_in_training(graphs, monkeypatch):
    seen, forward = set(), nn.Tanh.forward

    def noting(self, x):
        seen.add((x.dtype, x.is_contiguous(memory_format=torch.channels_last)))
        return forward(self, x)

    model = small_model()
    model.extractor[4] = nn.Identity()
    start, plain = parameter_vector(model), parameter_vector(trained(model)[1])
    monkeypatch.setattr(nn.Tanh, "forward", noting)
    _, mixed = trained(model, gpu_fast=True, precision="bf16")
    assert seen == {(torch.bfloat16, True)}
    assert 0 < (parameter_vector(mixed) - plain).norm() < 0.05 * (plain - start).norm()
    assert all(p.dtype == torch.float32 and p.is_contiguous() for p in mixed.parameters())
    seen.clear()
    mixed(shard_of(2).x)
    assert seen == {(torch.float32, False)}


def test_the_gpu_s_settings_do_nothing_on_a_cpu():
    with reproducible(0, EngineSettings(device="cpu", precision="tf32", gpu_fast=True, cuda_graphs=True)):
        assert tuning() == Tuning()


def test_tf32_holds_only_within_a_message(graphs):
    before = torch.backends.cuda.matmul.fp32_precision
    with reproducible(0, EngineSettings(precision="tf32")):
        assert torch.backends.cuda.matmul.fp32_precision == "tf32"
    assert torch.backends.cuda.matmul.fp32_precision == before != "tf32"


@pytest.mark.parametrize(("augment", "copies"), [(False, 1), (True, 1 + 3)])
def test_an_epoch_never_waits_for_the_device(augment, copies):
    """Tensors on `meta` have no values, so any read would raise. Only the order and the crops' draws are copied."""

    class Ended(Exception):
        pass

    def epoch():
        with traffic:
            yield from shard.epoch(TRAIN.model_copy(update={"augment": augment}), np.random.default_rng(0))
        raise Ended

    model, shard, traffic = (
        build(ModelSpec("resnet4-cifar"), IMAGES, 0).to("meta"),
        shard_of(12, device="meta"),
        Traffic(),
    )
    columns, optimizer = Columns([0, 2], 4, torch.device("meta")), torch.optim.SGD(model.parameters(), 0.1, 0.9)
    with tuned(Tuning(gpu_fast=True)), pytest.raises(Ended):
        loop.descend([model], epoch(), lambda batch: columns.cross_entropy(model(batch.x), batch.y), optimizer)
    assert (traffic.reads, traffic.waiting_copies, traffic.queued_copies) == ([], 0, copies)


@pytest.mark.parametrize(("gib", "sizes"), [(0.01, [3] * 4), (0.5, [3, 5, 4]), (80, [3, 9])])
def test_evaluation_batches_grow_with_the_memory(monkeypatch, gib, sizes):
    as_on_a_gpu(monkeypatch, int(gib * 2**30))
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 4, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    shard, seen = shard_of(12, Inputs("image", (3, 224, 224), 4)), Columns([0, 1, 2, 3], 4, torch.device("cpu"))
    with tuned(Tuning(gpu_fast=True)), torch.no_grad():
        batches, scores = zip(*inference.outputs(model, shard), strict=True)
        assert [len(batch.y) for batch in batches] == sizes
        torch.testing.assert_close(torch.cat(scores), model(shard.x))
        with Traffic() as traffic:
            correct = count_correct(model, shard, seen)
    assert correct == count_correct(model, shard, seen) == (model(shard.x).argmax(1) == shard.y).sum() > 0
    assert len(traffic.reads) == 2  # the test for NaN and the count, however many batches there are


WITHOUT_PACKAGES = """
import runpy, sys
sys.modules |= dict.fromkeys(["flwr", "ray", "pydantic", "yaml", "rich", "safetensors", "pandas", "chardet"])
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


@pytest.mark.exhaustive
def test_the_check_for_gpus_runs_with_pytorch_alone():
    options = ["--device", "cpu", "--model", "cnn", "--samples", "8", "--rounds", "1", "--jobs"]
    command = [sys.executable, "-c", WITHOUT_PACKAGES, ROOT / "benchmarks" / "gpu_check.py", *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    plain, *fast, mixed = map(float, re.findall(r"\| (\d\.\de[+-]\d+) \|", done.stdout))
    assert plain == 0
    assert max(fast) < mixed
