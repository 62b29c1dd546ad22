"""What this process has used, and which worker it is."""

import os
import resource
import sys


def peak_memory_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def worker_name() -> str:
    """`node/pid/gpus` on Ray, else the pid. Its length is fixed, so that every engine meters the same bytes."""
    name = str(os.getpid())
    ray = sys.modules.get("ray")
    if ray and ray.is_initialized():
        gpus = "+".join(f"gpu{number}" for number in ray.get_gpu_ids()) or "cpu"
        name = f"{ray.get_runtime_context().get_node_id()[:8]}/{name}/{gpus}"
    return f"{name:32.32}"
