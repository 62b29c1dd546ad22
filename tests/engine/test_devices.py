"""`engine.device`, and GPUs that are made up: unusable ones, several, and full ones."""

import contextlib
from types import SimpleNamespace

import pytest
import torch
from support import QUICK

import hero_flwr
from hero_flwr import HeroWarning, InputError, RunError
from hero_flwr.clients.base import Client
from hero_flwr.config import Config, EngineSettings
from hero_flwr.deployment import local
from hero_flwr.engine.backends.simulation import private_resources
from hero_flwr.engine.common import devices
from hero_flwr.engine.common.failures import explain
from hero_flwr.training.runtime import choose_device

pytestmark = pytest.mark.usefixtures("no_pages")
FULL = torch.OutOfMemoryError(
    "CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 15.77 GiB of which 1.12 GiB is "
    "free. If reserved but unallocated memory is large try setting PYTORCH_CUDA_ALLOC_CONF"
)


@pytest.fixture
def gpus(monkeypatch):
    def make_up(count, usable=True):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: usable and count > 0)

    return make_up


@pytest.mark.parametrize(
    ("keys", "expected"),
    [({}, "cuda"), ({"device": "cuda"}, "cuda"), ({"device": "cpu"}, "cpu"), ({"gpus_per_client": 0}, "cpu")],
)
def test_the_device_and_what_ray_declares_agree(gpus, keys, expected):
    gpus(2)
    assert choose_device(EngineSettings(**keys)).type == expected
    assert private_resources(EngineSettings(**keys), 4)[1] == (2 if expected == "cuda" else 0)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"device": "cuda"}, "engine.device=cuda, but torch .* or set engine.device=cpu"),
        ({"device": "cuda:1"}, "CUDA_VISIBLE_DEVICES=1"),
        ({"device": "gpu"}, "'auto', 'cpu' or 'cuda'"),
        ({"device": "cuda", "gpus_per_client": 0}, "gives none"),
    ],
)
def test_a_device_that_cannot_be_had_is_refused_before_a_folder_is_made(gpus, run, tmp_path, keys, message):
    gpus(0)
    with pytest.raises(InputError, match=message):
        run(engine=keys)
    assert not (tmp_path / "run").exists()


def test_with_an_old_driver_a_run_says_so_and_claims_no_gpu(gpus, run):
    gpus(2, usable=False)
    assert private_resources(EngineSettings(), 4)[1] == 0
    with pytest.warns(HeroWarning, match="Training on the CPU, because .* driver is too old"):
        run(stream__rounds=1)
    with pytest.raises(InputError, match="driver is too old"):
        run(engine__device="cuda")


def test_a_worker_that_holds_an_unusable_gpu_refuses(gpus, monkeypatch):
    gpus(1, usable=False)
    monkeypatch.setattr("ray.is_initialized", lambda: True)
    monkeypatch.setattr("ray.get_gpu_ids", lambda: [0])
    with pytest.raises(InputError, match="driver is too old"):
        devices.require_device(EngineSettings())


@pytest.mark.parametrize(("visible", "expected"), [(None, "0 1 2 0"), ("5, 7,GPU-a", "5 7 GPU-a 5")])
def test_deploy_local_deals_the_gpus_to_its_sites(gpus, monkeypatch, tmp_path, visible, expected):
    seen = []

    def program(name, arguments, work, variables):
        seen.append(variables["CUDA_VISIBLE_DEVICES"])
        return SimpleNamespace()

    @contextlib.contextmanager
    def serving(kit):
        gpus(3)
        yield

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible) if visible else monkeypatch.delenv(
        "CUDA_VISIBLE_DEVICES", False
    )
    monkeypatch.setattr(local, "serving", serving)
    monkeypatch.setattr(local.supernode, "Program", program)
    monkeypatch.setattr(local.Program, "stop", lambda _: None)
    monkeypatch.setattr(local.submission, "submit", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        hero_flwr.deploy.local(QUICK, out=tmp_path / "run")
    assert seen == expected.split()


def test_a_full_gpu_names_the_settings_to_change(run, monkeypatch):
    def train(self):
        raise FULL

    monkeypatch.setattr(Client, "train", train)
    with pytest.raises(
        RunError, match=r"ran out of memory .*1\.12 GiB is free\)\. Lower train.batch_size \(now 16"
    ) as e:
        run()
    assert "Traceback" not in str(e.value)
    assert "engine.gpus_per_client=1" in explain(FULL, Config())
    assert "engine.gpus_per_client" not in explain(FULL, Config(engine={"gpus_per_client": 1}))
    assert "train.batch_size" in explain(
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate")
    )
