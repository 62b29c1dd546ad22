"""How many workers a machine or cluster gets, and what each of them holds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hero_flwr.config import EngineSettings
from hero_flwr.engine.backends.limits import usable_cpus, usable_memory
from hero_flwr.errors import InputError

WORKER_BYTES = 1 << 30
"""What a worker is assumed to need when the number of workers is chosen: torch, Ray and a ResNet-18."""
MOST_PER_GPU = 4


@dataclass(frozen=True)
class Shares:
    workers: int
    cpus: float
    gpus: float


def local_workers(settings: EngineSettings, clients: int, gpus: int) -> int:
    """Workers for a Ray that is started here. More than cores is allowed, more than memory holds is not."""
    cores, memory = usable_cpus(), usable_memory()
    if settings.threads > cores:
        raise InputError(f"engine.threads={settings.threads} fits no worker: this process may use {cores} cores. Lower it.")
    workers = min(cores // settings.threads, max(1, memory.available // WORKER_BYTES))
    if gpus and settings.gpus_per_client is None:
        workers = min(workers, gpus * MOST_PER_GPU)
    workers = min(settings.workers or workers, clients)
    if workers * WORKER_BYTES / 2 > memory.total:
        raise InputError(
            f"{workers} workers do not fit in {memory.total / 2**30:.1f} GiB of memory. "
            "Lower engine.workers, or give the job more memory."
        )
    return workers


def divide(settings: EngineSettings, clients: int, nodes: Sequence[Mapping[str, float]]) -> Shares:
    """Flower starts as many workers as fit on each node, so their shares are what sets their number."""
    wanted = min(settings.workers or clients, clients)
    use_gpus = settings.gpus_per_client != 0 and any(node.get("GPU") for node in nodes)
    if settings.gpus_per_client and settings.gpus_per_client > 1 and settings.gpus_per_client % 1:
        raise InputError("engine.gpus_per_client must be a whole number when it is above 1.")

    def count(cpus: float, gpus: float) -> int:
        return sum(int(min(n.get("CPU", 0) / cpus, n.get("GPU", 0) / gpus if gpus else math.inf)) for n in nodes)

    cpus, gpus = settings.threads, settings.gpus_per_client or 0.0
    if use_gpus and not gpus:
        reach = min(wanted, count(cpus, 1e-3))
        per_gpu = math.ceil(reach / sum(node.get("GPU", 0) for node in nodes))
        gpus = math.floor(1000 / max(1, per_gpu if settings.workers else min(per_gpu, MOST_PER_GPU))) / 1000
    if not count(cpus, gpus):
        have = "; ".join(f"{node.get('CPU', 0):g} CPUs and {node.get('GPU', 0):g} GPUs" for node in nodes)
        raise InputError(
            f"No worker fits: each needs {cpus} CPUs and {gpus:g} GPUs, and Ray's nodes have {have}. "
            "Lower engine.gpus_per_client or engine.threads."
        )
    while count(cpus, gpus) > wanted and count(cpus + 1, gpus) >= (1 if settings.workers else wanted):
        cpus += 1
    return Shares(count(cpus, gpus), cpus, gpus)
