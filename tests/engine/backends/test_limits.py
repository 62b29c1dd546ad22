"""Limits of cgroups and of Slurm, on a made-up machine of 64 cores and 256 GiB."""

import os
from types import SimpleNamespace

import pytest

from hero_flwr import InputError
from hero_flwr.config import EngineSettings
from hero_flwr.engine.backends import limits
from hero_flwr.engine.backends.resources import local_workers

GIB = 1 << 30


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=256 * GIB, available=200 * GIB))
    monkeypatch.setattr("psutil.Process.memory_info", lambda _: SimpleNamespace(rss=GIB))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


@pytest.mark.parametrize(
    ("files", "workers"),
    [
        ({}, 64),
        ({"membership": "0::/", "memory.max": "max", "cpu.max": "max 100000"}, 64),
        ({"membership": "0::/", "memory.max": 8 * GIB, "memory.stat": f"anon {2 * GIB}\nfile {5 * GIB}"}, 6),
        ({"membership": "0::/job/step", "job/memory.max": 4 * GIB, "job/step/memory.max": "max"}, 4),
        ({"membership": "0::/job", "job/memory.high": 3 * GIB, "other/memory.max": GIB}, 3),
        ({"membership": "4:memory:/docker/hidden", "memory/memory.limit_in_bytes": 5 * GIB}, 5),
        ({"membership": "4:memory:/", "memory/memory.limit_in_bytes": 2**63 - 4096}, 64),
        ({"membership": "0::/", "memory.max": GIB, "memory.stat": f"anon {2 * GIB}"}, 1),
        ({"membership": "0::/job", "job/cpu.max": "250000 100000"}, 3),
        ({"membership": "1:cpu:/", "cpu/cpu.cfs_quota_us": 200, "cpu/cpu.cfs_period_us": 100}, 2),
        ({"membership": "1:cpu:/", "cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100}, 64),
    ],
)
def test_cgroups_bound_the_workers(machine, files, workers):
    machine(files)
    assert local_workers(EngineSettings(), 100, 0) == workers


@pytest.mark.parametrize(
    ("variables", "workers"),
    [
        ({"MEM_PER_NODE": 8192}, 7),
        ({"MEM_PER_NODE": 0}, 64),
        ({"MEM_PER_CPU": 512, "CPUS_ON_NODE": 8}, 3),
        ({"MEM_PER_GPU": 3072, "GPUS_ON_NODE": 2}, 5),
        ({"CPUS_ON_NODE": 12}, 12),
    ],
)
def test_slurm_bounds_the_workers(machine, monkeypatch, variables, workers):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert local_workers(EngineSettings(), 100, 0) == workers


def test_more_workers_than_a_limit_holds_are_refused(machine):
    machine({"membership": "0::/", "memory.max": 2 * GIB})
    with pytest.raises(InputError, match=r"16 workers do not fit in 2\.0 GiB"):
        local_workers(EngineSettings(workers=16), 100, 0)
