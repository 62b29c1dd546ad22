import numpy as np
import torch
from graph_support import OwnFeatures, graph_client, graph_strategy, inputs_of, node_shard
from official.cases._extended import digest, draw, flat, network
from official.comparison import Comparison
from support import parcel

from hero_flwr.carriers import Reply, Weights
from hero_flwr.methods.motion.node_scores import node_scores

SOURCE = "GuanchengWan/MOTION@a6fe742 algorithm/"
PAIRS = [(n, n + 1) for n in range(11)] + [(0, 2), (0, 5), (3, 9), (3, 5), (7, 11)]
GRAPH = node_shard(draw(0, 12, 3).tolist(), [0, 1, 2] * 4, PAIRS)
SIZES = [10, 25, 40]


def wide(client=None):
    """As many parameters as the model for Cora has, so that the clamp at a quantile matters."""
    model = network(0, inputs=24_000)
    if client is not None:
        for number, parameter in enumerate(model.parameters()):
            shared, own = (draw([seed, number], *parameter.shape) for seed in (50, client + 1))
            parameter.detach().add_(0.1 * (shared + own))
    return model


def merged_step():
    server = graph_strategy("motion", inputs_of(GRAPH, 3))
    server.weights = Weights.of(model := wide())
    server._names, before = list(server.weights.arrays), flat(model)
    server.aggregate([Reply(k, size, parcel(weights=Weights.of(wide(k)))) for k, size in enumerate(SIZES)])
    server.weights.load_into(model)
    step = (flat(model) - before).double()
    return [*digest(step), step.norm().item()]


def scores():
    hidden = network(0, OwnFeatures()).features(GRAPH.x)
    return node_scores(hidden, GRAPH.x.edges, np.random.default_rng(0)).tolist()


def coarse_graph():
    model = network(0, OwnFeatures())
    client = graph_client("motion", GRAPH, classes=3, model=model, method__reservoir=0)
    client.rng = lambda purpose: np.random.default_rng(0)
    client.end_task(parcel(weights=Weights.of(model)))
    kept = client.memory.samples(GRAPH)
    adjacency = torch.zeros(len(kept), len(kept))
    adjacency[tuple(kept.x.edges)] = 1
    return digest(torch.cat([kept.x.features, client.state["soft_labels"], adjacency], 1))


COMPARISONS = [
    Comparison(
        "The server's merge of three updates",
        SOURCE + "MOTION.py",
        official=[3.578732, 0.7684985, 14.6913, 49.44274, 14.98518],
        ours=merged_step,
        tolerance=1e-2,
    ),
    Comparison(
        "The scores of twelve nodes, with equal experts",
        SOURCE + "utils/node_moe_utils.py",
        official=[
            0.202617,
            0.1952179,
            0.2986088,
            0.203647,
            0.2266563,
            0.1875612,
            0.2209173,
            0.2129281,
            0.2200977,
            0.1766229,
            0.1647079,
            0.1978898,
        ],
        ours=scores,
    ),
    Comparison(
        "The coarse graph's features, labels and edges",
        SOURCE + "utils/node_moe_utils.py",
        official=[5.152769, -4.248358, -1.659581, -0.6372051],
        ours=coarse_graph,
        settings="method.reservoir=0",
    ),
]
