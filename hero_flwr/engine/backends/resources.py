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
        raise InputError(
            f"engine.threads={settings.threads} fits no worker: this process may use {cores} cores. Lower it."
        )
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


def _fitting(share: float, gpus: float) -> float:
    """A fraction cannot span two GPUs."""
    if not share:
        return math.inf
    return gpus * int(1 / share) if share < 1 else gpus / share


def divide(settings: EngineSettings, clients: int, nodes: Sequence[Mapping[str, float]]) -> Shares:
    """Flower starts as many workers as fit on each node, so their shares are what sets their number."""
    wanted = min(settings.workers or clients, clients)
    all_gpus = sum(node.get("GPU", 0) for node in nodes) if settings.allows_gpu else 0
    if settings.device == "cuda" and not all_gpus:
        raise InputError("engine.device=cuda, but no node of Ray has a GPU. Add one, or set engine.device=cpu.")
    if settings.gpus_per_client and settings.gpus_per_client > 1 and settings.gpus_per_client % 1:
        raise InputError("engine.gpus_per_client must be a whole number when it is above 1.")

    def count(cpus: float, gpus: float) -> int:
        return sum(int(min(n.get("CPU", 0) / cpus, _fitting(gpus, n.get("GPU", 0)))) for n in nodes)

    cpus, gpus = settings.threads, (settings.allows_gpu and settings.gpus_per_client) or 0.0
    if all_gpus and not gpus:
        per_gpu = math.ceil(min(wanted, count(cpus, 1e-3)) / all_gpus)
        # Flower's pool is a stack, so it would send a round's few clients to the workers of one GPU.
        most = 1 if settings.routing == "flower" and all_gpus > 1 else MOST_PER_GPU
        gpus = math.floor(1000 / max(1, per_gpu if settings.workers else min(per_gpu, most))) / 1000
    if not count(cpus, gpus):
        have = "; ".join(f"{node.get('CPU', 0):g} CPUs and {node.get('GPU', 0):g} GPUs" for node in nodes)
        raise InputError(
            f"No worker fits: each needs {cpus} CPUs and {gpus:g} GPUs, and Ray's nodes have {have}. "
            "Lower engine.gpus_per_client or engine.threads."
        )
    while count(cpus, gpus) > wanted and count(cpus + 1, gpus) >= (1 if settings.workers else wanted):
        cpus += 1
    return Shares(count(cpus, gpus), cpus, gpus)
