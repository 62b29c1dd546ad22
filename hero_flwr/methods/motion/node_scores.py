"""MOTION's importance of each node, from its embedding and its place in the graph.

The score combines a mixture of experts (moe) with four measures of how the node's embedding compares with the others:
the cosine, the maximum mean discrepancy (mmd), the Mahalanobis distance and Pearson's correlation. A measure that is
undefined for a graph counts as 0.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from hero_flwr.graph_extra import library

EXPERTS, SELECTED, EXPERT_WIDTH = 4, 2, 64
PEARSON_NODES = 50
RIDGE = 1e-5


def node_scores(hidden: Tensor, edges: Tensor, rng: np.random.Generator) -> Tensor:
    """0.6·moe + 0.1·[(1 − cosine) + mmd + mahalanobis + (1 − pearson)], the last three normalised over the nodes."""
    hidden = hidden.detach().cpu().double()
    adjacency = np.zeros((len(hidden), len(hidden)))
    adjacency[tuple(edges.cpu().numpy())] = 1
    similar = similarities(hidden, rng)
    features = normalize(torch.cat([topology(adjacency), similar], 1), dim=0)
    mmd, mahalanobis, pearson, _ = features[:, -4:].T
    mixture = _experts(torch.cat([hidden, features], 1), rng)
    return 0.6 * mixture + 0.1 * ((1 - similar[:, 3]) + mmd + mahalanobis + (1 - pearson))


def _experts(features: Tensor, rng: np.random.Generator) -> Tensor:
    """The official experts are never trained and their gate is zero, so two random MLPs count equally."""

    def layer(before: int, after: int) -> Tensor:
        return torch.from_numpy(rng.normal(0, math.sqrt(2 / (before + after)), (before, after)))

    outputs = [
        (features @ layer(features.shape[1], EXPERT_WIDTH)).relu() @ layer(EXPERT_WIDTH, 1) for _ in range(SELECTED)
    ]
    return torch.cat(outputs, 1).mean(1) / EXPERTS


def similarities(hidden: Tensor, rng: np.random.Generator) -> Tensor:
    """Columns: the kernel mean's deviation, the Mahalanobis distance, mean |correlation| and mean cosine."""
    count, width = hidden.shape
    kernel = (-(torch.cdist(hidden, hidden) / width).square()).exp().mean(1)
    centred = hidden - hidden.mean(0)
    covariance = centred.T @ centred / max(1, count - 1) + RIDGE * torch.eye(width, dtype=hidden.dtype)
    mahalanobis = (centred * torch.linalg.solve(covariance, centred.T).T).sum(1).clamp(min=0).sqrt()
    chosen = torch.from_numpy(rng.permutation(count)[:PEARSON_NODES])
    others = torch.arange(count)[:, None] != chosen
    standard, unit = normalize(hidden - hidden.mean(1, keepdim=True)), normalize(hidden)
    pearson = ((standard @ standard[chosen].T).abs() * others).sum(1) / others.sum(1).clamp(min=1)
    cosine = (unit @ unit.T).fill_diagonal_(0).mean(1)
    return torch.stack([(kernel - kernel.mean()).abs(), mahalanobis, pearson, cosine], 1)


def topology(adjacency: np.ndarray) -> Tensor:
    """20 columns: eight of centrality and neighbours, four of the surrounding subgraphs, and a code of the degree."""
    networkx = library("networkx")
    graph, degrees = networkx.from_numpy_array(adjacency), adjacency.sum(1)
    betweenness, closeness, pagerank = (
        list(measure(graph).values())
        for measure in (networkx.betweenness_centrality, networkx.closeness_centrality, networkx.pagerank)
    )
    eigenvector = np.zeros(len(degrees))
    if networkx.is_connected(graph):  # by torch, whose threads a run fixes
        eigenvector = torch.linalg.eigh(torch.from_numpy(adjacency)).eigenvectors[:, -1].abs().numpy()
    first, second = adjacency @ degrees, adjacency @ degrees**2
    variation = np.sqrt(second * degrees - first**2) / np.maximum(first, 1)
    clustering = _clustering(adjacency)  # which is also the density among a node's neighbours
    columns = [degrees, betweenness, clustering, eigenvector, closeness, pagerank, variation, clustering]
    angles = degrees[:, None] * 10_000 ** -(np.arange(4) / 4)
    return torch.from_numpy(np.column_stack([*columns, _surroundings(adjacency), np.sin(angles), np.cos(angles)]))


def _clustering(adjacency: np.ndarray) -> np.ndarray:
    degrees = adjacency.sum(1)
    return (adjacency @ adjacency * adjacency).sum(1) / np.maximum(degrees * (degrees - 1), 1)


def _surroundings(adjacency: np.ndarray) -> np.ndarray:
    """Mean degree, clustering, diameter and density, averaged over the 1- and 2-hop subgraphs that hold a node."""
    step = adjacency + np.eye(len(adjacency))
    total, times = np.zeros((len(step), 4)), np.zeros((len(step), 1))
    for reached in (*step, *(step @ step)):
        members = np.flatnonzero(reached)
        part, size = adjacency[members[:, None], members], len(members)
        within, diameter = np.eye(size), 0
        while not within.all():
            within, diameter = within + within @ part, diameter + 1
        degree = part.sum() / size
        total[members] += (degree, _clustering(part).sum() / size, diameter, degree / max(1, size - 1))
        times[members] += 1
    return total / times
