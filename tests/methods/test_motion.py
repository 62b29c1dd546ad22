import networkx
import numpy as np
import pytest
import torch
from graph_support import (
    graph_client,
    graph_strategy,
    inputs_of,
    molecule_rows,
    molecule_shard,
    node_shard,
    plain_model,
)
from support import parcel

from hero_flwr.carriers import Reply, Weights
from hero_flwr.methods.motion import node_scores
from hero_flwr.methods.motion.coarsening import NodeMerge, coarsen_molecule
from hero_flwr.methods.motion.reservoir import Reservoir
from hero_flwr.methods.motion.update_merging import merged
from hero_flwr.models import ModelSpec, build

PATH = node_shard([[1, 0], [0.9, 0.1], [0.1, 0.9], [0, 1]], [0, 0, 1, 1], [(0, 1), (1, 2), (2, 3)])
TEN_ATOMS = molecule_shard(["OC(=O)c1ccccc1N"], [[1, -1]])


def finish(shard, state, stage=0, model=None, **keys):
    client = graph_client("motion", shard, classes=4, model=model, state=state, stage=stage, **keys)
    client.end_task(parcel(weights=Weights.of(client.model)))
    return client.memory.samples(shard)


@pytest.mark.parametrize(
    ("differences", "step"), [([[4, 2, 1, 0], [-2, 2, 0, 6]], [2, 0, 0, 3]), ([[1, 2, 3, 4]] * 2, [0, 0, 0, 2])]
)
def test_the_merge_on_paper(differences, step):
    np.testing.assert_allclose(merged(list(np.array(differences) / 2), 0.5, 0), step)


@pytest.mark.parametrize("clients", [1, 3, 800])
def test_each_client_moves_at_most_its_share_of_coordinates(clients):
    step = merged(list(np.random.default_rng(0).normal(size=(clients, 200))), 0.1, 1e-4)
    assert np.isfinite(step).all()
    assert 0 < np.count_nonzero(step) <= clients * 20


def test_parameters_are_merged_and_batch_norm_statistics_averaged():
    strategy = graph_strategy("motion", inputs_of(TEN_ATOMS, 2), method__server_lr=2, method__clip=0)
    before, replies = strategy.weights, []
    for client, (examples, shift) in enumerate([(1, 8), (3, 4)]):
        arrays = {name: array.copy() for name, array in before.arrays.items()}
        arrays["head.bias"][client] += shift
        arrays["extractor.norms.0.running_mean"] += shift
        replies.append(Reply(client, examples, parcel(weights=Weights(arrays))))
    strategy.aggregate(replies)
    np.testing.assert_allclose(strategy.weights["head.bias"] - before["head.bias"], [4, 6], rtol=1e-6)
    assert (strategy.weights["extractor.norms.0.running_mean"] == 5).all()
    assert (strategy.weights["head.weight"] == before["head.weight"]).all()


def test_a_path_becomes_two_supernodes_and_one_edge():
    merge = NodeMerge.of(PATH.x.features, PATH.x.edges, 2, [0, 3], np.random.default_rng(0))
    assert merge.into.tolist() == [0, 0, 1, 1]
    torch.testing.assert_close(merge.mean(PATH.x.features), torch.tensor([[0.95, 0.05], [0.05, 0.95]]))
    assert merge.edges(PATH.x.edges)[0].tolist() == [[0, 1], [1, 0]]


def test_the_next_stage_trains_on_old_labels_within_the_budget():
    state, keys = {}, {"model": plain_model(2, 4), "method__reservoir": 2}
    assert len(finish(PATH, state, **keys)) == 2
    later = node_shard([[-1, 0], [-2, 0], [0, -1], [0, -2], [0, -3], [-3, 0]], [2, 2, 3, 3, 3, 2], [(0, 1)])
    data = graph_client("motion", later, classes=4, stage=1, state=state).training_data()
    assert data.y[:6].tolist() == later.y.tolist() and len(data) == 8 and set(data.y[6:].tolist()) <= {0, 1}
    assert len(finish(later, state, 1, train__replay=3, **keys)) == 3
    torch.testing.assert_close(state["soft_labels"].sum(1), torch.ones(3))
    assert state["protected"][1] == 10


def test_topology_agrees_with_networkx_and_is_finite_on_any_graph():
    graph = networkx.Graph(networkx.karate_club_graph().edges)
    graph = networkx.convert_node_labels_to_integers(graph)
    columns = node_scores.topology(networkx.to_numpy_array(graph)).numpy()
    np.testing.assert_allclose(columns[:, 2], list(networkx.clustering(graph).values()))
    np.testing.assert_allclose(columns[:, 3], list(networkx.eigenvector_centrality(graph).values()), atol=1e-4)
    around = [ego for node in graph for hops in (1, 2) if 20 in (ego := networkx.ego_graph(graph, node, hops))]
    measures = (networkx.average_clustering, networkx.diameter, networkx.density)
    np.testing.assert_allclose(columns[20, 9:12], [np.mean(list(map(measure, around))) for measure in measures])
    for count in (1, 5):
        edges = torch.zeros(2, 0, dtype=torch.long)
        assert node_scores.node_scores(torch.zeros(count, 3), edges, np.random.default_rng(0)).isfinite().all()


def test_a_reservoir_is_uniform_and_loses_nothing():
    rng, times = np.random.default_rng(0), np.zeros(10)
    for _ in range(1000):
        reservoir = Reservoir(3, [])
        out = reservoir.offer(range(4), rng) + reservoir.offer(range(4, 10), rng)
        assert sorted(out + reservoir.held) == list(range(10))
        times[reservoir.held] += 1
    assert np.abs(times - 300).max() < 50


@torch.no_grad()
def test_a_coarse_molecule_keeps_its_atoms_in_sum_and_without_reduction_its_logits():
    model, x = build(ModelSpec("gin-small"), inputs_of(TEN_ATOMS, 2), 0).eval(), TEN_ATOMS.x
    whole, half = (coarsen_molecule(x, model.extractor.atom_states(x), r, np.random.default_rng(0)) for r in (0, 0.5))
    torch.testing.assert_close(model(whole), model(x))
    assert (half.sizes.tolist(), half.weights.sum()) == ([5], 10)
    torch.testing.assert_close(half.weights @ half.atoms, x.soft().atoms.sum(0))
    torch.testing.assert_close(half.bonds.sum(1), torch.full([half.edge_counts.item()], 3.0))


def test_the_memory_has_intact_and_coarse_molecules_with_their_own_labels():
    """A molecule's labels spell its number here, and one that stays is never coarsened twice."""
    smiles = [row[0] for row in molecule_rows()[12:36]]
    shard, state = molecule_shard(smiles, [[number // 3**k % 3 - 1 for k in range(3)] for number in range(24)]), {}
    for stage in range(3):
        kept = finish(shard[8 * stage : 8 * stage + 8], state, stage, train__replay=6)
        numbers = (kept.y.long() + 1) @ 3 ** torch.arange(3)
        atoms = shard.x.sizes[numbers]
        assert len(set(numbers.tolist())) == 6
        assert kept.x.sizes.tolist() == [*atoms[:3].tolist(), *(atoms[3:] // 2).tolist()]
        assert kept.x.weights.sum() == atoms.sum()
