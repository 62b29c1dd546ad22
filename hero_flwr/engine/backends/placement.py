"""Which GPU each of Ray's workers gets.

Ray fills one GPU with fractional workers before it starts on the next, so six workers would leave one of four GPUs
idle. Here each GPU is reserved whole, as a placement group, and the workers are dealt to the groups in turn.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from hero_flwr.engine.backends import ray_cluster
from hero_flwr.engine.backends.resources import Shares

Gpu = tuple[int, int]
"""A node's position in a list of nodes, and a GPU's position on that node."""


def deal(shares: Shares, workers: int, nodes: Sequence[Mapping[str, float]]) -> list[Gpu]:
    """A GPU for each worker, as far as the nodes' cores reach. The first few workers are as spread out as all."""
    room = [int(node.get("CPU", 0) / shares.cpus) for node in nodes]
    gpus = sorted((gpu, index) for index, node in enumerate(nodes) for gpu in range(int(node.get("GPU", 0))))
    dealt: list[Gpu] = []
    for gpu, index in gpus * min(workers, int(1 / shares.gpus)):
        if room[index] and len(dealt) < workers:
            room[index] -= 1
            dealt.append((index, gpu))
    return dealt


def worker_options(shares: Shares, workers: int, reserve: bool = True) -> list[dict[str, Any]]:
    """What to pass to each actor's `options`. Without `reserve`, no GPU is held beyond the workers' own shares."""
    from ray.util.placement_group import placement_group
    from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

    plain, nodes = {"num_cpus": shares.cpus, "num_gpus": shares.gpus}, ray_cluster.live_nodes()
    if not reserve or not 0 < shares.gpus <= 0.5 or sum(node["Resources"].get("GPU", 0) for node in nodes) < 2:
        return [plain] * workers
    dealt = deal(shares, workers, [node["Resources"] for node in nodes])
    groups = {
        gpu: placement_group(
            [{"GPU": 1, "CPU": dealt.count(gpu) * shares.cpus}],
            bundle_label_selector=[{"ray.io/node-id": nodes[gpu[0]]["NodeID"]}],
        )
        for gpu in dict.fromkeys(dealt)
    }
    return [plain | {"scheduling_strategy": PlacementGroupSchedulingStrategy(groups[gpu], 0)} for gpu in dealt]


def release(options: Mapping[str, Any], others: Sequence[Mapping[str, Any]]) -> None:
    """Give a worker's GPU back to the cluster, unless one of the workers `others` is on it."""
    from ray.util.placement_group import remove_placement_group

    group, *kept = (getattr(one.get("scheduling_strategy"), "placement_group", None) for one in (options, *others))
    if group is not None and not any(group is other for other in kept):
        remove_placement_group(group)
