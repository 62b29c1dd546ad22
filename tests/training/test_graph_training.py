"""Graph batches, the GIN, masked BCE and AP."""

import numpy as np
import pytest
import torch
from graph_support import molecule_shard, node_shard

from hero_flwr import trees
from hero_flwr.datasets import Inputs, graphs
from hero_flwr.graph_extra import library
from hero_flwr.models import ModelSpec, build
from hero_flwr.models.graphs import _encode
from hero_flwr.training.assays import Assays, average_precisions
from hero_flwr.training.memory import ReplayMemory

SMILES = ["CCO", "[Na+]", "c1ccccc1N", "C/C=C/Cl"]


@pytest.mark.parametrize("seed", range(5))
def test_ap_equals_ogbs_evaluator(seed):
    """With ties, missing labels, and assays that lack positives, negatives or both."""
    rng = np.random.default_rng(seed)
    labels = np.where(rng.random((60, 128)) < 0.4, -1, rng.random((60, 128)) < 0.1)
    labels[:, :3] = (-1, 0, 1)
    scores = rng.normal(size=labels.shape).round(seed)
    given = {"y_true": np.where(labels < 0, np.nan, labels), "y_pred": scores}
    ours = average_precisions(scores, labels)
    assert np.isnan(ours[:3]).all()
    assert np.nanmean(ours) == pytest.approx(
        library("ogb.graphproppred").Evaluator("ogbg-molpcba").eval(given)["ap"], 1e-12
    )


def test_the_loss_is_the_mean_over_measured_labels():
    assays = Assays([0, 1], 2, torch.device("cpu"))
    logits = torch.tensor([[0.0, 50.0], [np.log(3.0), np.log(3.0)]], requires_grad=True)
    loss = assays.cross_entropy(logits, torch.tensor([[1, -1], [1, 0]]))
    loss.backward()
    assert loss.item() == pytest.approx(-np.log([1 / 2, 3 / 4, 1 / 4]).mean())
    assert logits.grad[0, 1] == 0
    assert assays.cross_entropy(logits, torch.full((2, 2), -1)) == 0


def test_the_gin_has_ogbs_size_and_its_encoders_give_ogbs_values():
    model = build(ModelSpec("gin"), Inputs("molecule", (9,), 128), 0)
    # OGB's leaderboard has 1,923,433, from when chirality had four codes and not five.
    assert sum(parameter.numel() for parameter in model.parameters()) == 1_923_433 + 300
    x, gin = molecule_shard(SMILES, [[0]] * 4).x, model.extractor
    torch.testing.assert_close(_encode(gin.atom_encoder, x.soft().atoms), gin.atom_encoder(x.atoms))
    torch.testing.assert_close(_encode(gin.bond_encoders[0], x.soft().bonds), gin.bond_encoders[0](x.bonds))
    features = library("ogb.utils.features")
    assert [
        *graphs.ATOM_CODES,
        *graphs.BOND_CODES,
    ] == features.get_atom_feature_dims() + features.get_bond_feature_dims()


def test_a_molecules_output_does_not_depend_on_its_batch():
    model, shard = (
        build(ModelSpec("gin-small"), Inputs("molecule", (9,), 2), 0).eval(),
        molecule_shard(SMILES, [[0]] * 4),
    )
    alone = torch.cat([model(molecule_shard([text], [[0]]).x) for text in SMILES])
    torch.testing.assert_close(model(shard.x[torch.tensor([3, 1, 0])] + shard.x[2:].soft()), alone[[3, 1, 0, 2, 3]])


def test_a_batch_of_nodes_hears_its_neighbours_but_the_memory_keeps_none_of_them():
    model = build(ModelSpec("gat"), Inputs("node", (2,), 2), 0).eval()
    shard = node_shard([[1, 0], [0, 1], [2, 2], [7, 7]], [0, 1, 0, 1], [(0, 1), (1, 2), (2, 3)])
    torch.testing.assert_close(model(shard.batch(torch.tensor([2, 0])).x), model(shard.x)[[2, 0]])
    state = {}
    ReplayMemory(state, 2).add(shard, np.array([2, 1, 0, 3]))
    kept = ReplayMemory(trees.loads(trees.dumps(state), "state"), 2).samples(shard)
    assert (kept.x.features.tolist(), kept.x.edges.tolist()) == ([[2, 2], [0, 1]], [[1, 0], [0, 1]])
    torch.testing.assert_close(model((shard + kept).x), torch.cat([model(shard.x), model(kept.x)]))
