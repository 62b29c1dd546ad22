"""The cores and memory that this process may use: the machine's, within the limits of cgroups and of Slurm."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


@dataclass(frozen=True)
class Memory:
    """In bytes. The page cache counts as available, since the kernel gives it up."""

    total: int
    available: int


def usable_cpus() -> int:
    cores = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for folder in _groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # the other version of cgroups, or "max"
                quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
                cores.append(math.ceil(quota / period))
    return min(count for count in [*cores, _slurm("CPUS_ON_NODE")] if count > 0)


def usable_memory() -> Memory:
    machine = psutil.virtual_memory()
    limits = [Memory(machine.total, machine.available)]
    for folder in _groups("memory"):
        for name, held in (("memory.max", "anon"), ("memory.high", "anon"), ("memory.limit_in_bytes", "total_rss")):
            with suppress(OSError, ValueError):
                limit = int((folder / name).read_text())
                limits.append(Memory(limit, limit - _statistic(folder, held)))
    per_cpu, per_gpu = (_slurm(f"MEM_PER_{unit}") * _slurm(f"{unit}S_ON_NODE") for unit in ("CPU", "GPU"))
    if granted := (_slurm("MEM_PER_NODE") or per_cpu or per_gpu) << 20:  # not every Slurm enforces it by a cgroup
        limits.append(Memory(granted, granted - psutil.Process().memory_info().rss))
    return Memory(min(limit.total for limit in limits), max(0, min(limit.available for limit in limits)))


def _groups(controller: str) -> Iterator[Path]:
    """This process's cgroup and those above it. A container may see its own group as the root."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (CGROUPS / controllers / level for level in (group, *group.parents))


def _statistic(folder: Path, name: str) -> int:
    with suppress(OSError):
        return int(dict(line.split() for line in (folder / "memory.stat").read_text().splitlines()).get(name, 0))
    return 0


def _slurm(name: str) -> int:
    """0 where Slurm sets no limit."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0
