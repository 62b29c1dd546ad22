"""A real Ray that declares GPUs which the machine need not have. Its workers only say where they are."""

import os

import pytest
from support import wait_until

from hero_flwr.config import EngineSettings
from hero_flwr.engine.backends import placement, ray_cluster, resources


@pytest.mark.slow
def test_six_workers_use_all_of_four_gpus_and_give_them_back(monkeypatch):
    import ray

    class Probe:
        def gpus(self):
            return os.environ["CUDA_VISIBLE_DEVICES"]

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    shares = resources.divide(EngineSettings(), 6, [{"CPU": 6, "GPU": 4}])
    with ray_cluster.private(6, 4):
        places = placement.worker_options(shares, 6)
        workers = [ray.remote(Probe).options(**place).remote() for place in places]
        gpus = ray.get([worker.gpus.remote() for worker in workers], timeout=300)
        assert sorted(gpus[:4]) == ["0", "1", "2", "3"]
        assert gpus[4:] == gpus[:2]
        placement.release(places[0], places[1:])  # the fifth worker is still on it
        placement.release(places[3], places[:3] + places[4:])
        wait_until(lambda: ray.available_resources().get("GPU") == 1)
        assert ray.get(workers[4].gpus.remote()) == gpus[0]


def test_a_cluster_gets_the_cache_folders_and_no_secret(monkeypatch, tmp_path):
    import ray

    monkeypatch.chdir(tmp_path)
    for name, value in {"HERO_CACHE": "cache", "HF_HOME": "/shared/hf", "HF_HUB_CACHE": "", "HF_TOKEN": "x"}.items():
        monkeypatch.setenv(name, value)
    sent = {}
    monkeypatch.setattr(ray, "init", lambda address, runtime_env, **_: sent.update(runtime_env["env_vars"]))
    with ray_cluster.attached("auto"):
        assert (sent["HERO_CACHE"], sent["HF_HOME"], sent["HERO_OFFLINE"]) == (f"{tmp_path}/cache", "/shared/hf", "1")
        assert not sent.keys() & {"HF_HUB_CACHE", "HF_TOKEN"}
