import numpy as np
import pytest
import torch
from frozen_support import IMAGES, WIDTH, backbone_values, frozen_client, frozen_strategy, shapes
from support import fit, parcel, rows, same_state

from hero_flwr import InputError
from hero_flwr.carriers import Prototypes, Reply, Weights
from hero_flwr.methods.pilora.incremental_lora import IncrementalLoRA, distances, prototype_weights


def lora(a, earlier, sum_factors=True):
    """Each B is the transpose of its A."""
    a, earlier = torch.tensor([a]).float(), torch.tensor([[earlier]]).float()
    return IncrementalLoRA(a, a.mT, earlier, earlier.mT, sum_factors)


def in_second_stage(**keys):
    server = frozen_strategy("pilora", **keys)
    server.factors = Weights({"a": server.factors["a"], "b": server.factors["a"].swapaxes(2, 3)})
    server._context.stage = 1
    server.begin_stage()
    return server


def test_the_prototype_nearest_the_class_means_counts_most():
    server = frozen_strategy("pilora")
    before, unit = server.prototypes.rows, np.eye(WIDTH)[0]
    means = [rows(Prototypes, [0], [0 * unit]), Prototypes.empty(WIDTH), Prototypes.empty(WIDTH)]
    offers = [rows(Prototypes, [0, 1], [value * unit] * 2) for value in (1, 2, 4)]
    server.aggregate(
        [Reply(k, 1, {"factors": server.factors, "prototypes": offers[k], "means": means[k]}) for k in range(3)]
    )
    weights = prototype_weights(np.array([[1.0], [2], [4]]), np.zeros((1, 1)), 0.2)
    assert weights == pytest.approx([0.9593, 0.0342, 0.0065], abs=1e-4)
    assert server.prototypes.rows[0] == pytest.approx(1.0536 * unit, abs=1e-4)
    assert np.array_equal(server.prototypes.rows[1:], before[1:])  # nobody holds a sample of these


def test_weights_are_defined_for_one_candidate_for_ties_and_at_distance_zero():
    assert prototype_weights(np.ones((1, 2)), np.ones((1, 2)), 0.2).tolist() == [1]
    assert prototype_weights(np.array([[1.0], [-1]]), np.zeros((1, 1)), 0.2).tolist() == [0.5, 0.5]
    rng = np.random.default_rng(0)
    for _ in range(20):
        weights = prototype_weights(rng.normal(size=(2, 3)), rng.normal(size=(4, 3)), 0.2)
        assert sorted(weights) == pytest.approx([0.0067, 0.9933], abs=1e-4)


def test_distances_are_root_mean_squares_with_a_gradient_at_zero():
    features = torch.tensor([[1.0, 1]], requires_grad=True)
    found = distances(features, torch.tensor([[1.0, 1], [2, 8]]))
    found.sum().backward()
    assert found[0].tolist() == pytest.approx([0, 5], abs=1e-5)
    assert features.grad.isfinite().all()


def test_the_overlap_with_earlier_factors():
    assert lora([0, 1], [1, 0]).overlap() == 0
    assert 0.5 * lora([2, 1], [1, 0]).overlap() == 1


def test_the_two_ways_to_merge():
    assert lora([0, 1], [1, 0])().tolist() == [[1, 1], [1, 1]]
    assert lora([0, 1], [1, 0], sum_factors=False)().tolist() == [[1, 0], [0, 1]]


def test_the_loss_adds_its_weighted_terms():
    carriers, losses = parcel(**in_second_stage().configure(0)), []
    for weight in (0, 1):
        terms = {"method.pull": weight, "method.orthogonality": 2 * weight, "method.sparsity": 3 * weight}
        client = frozen_client("pilora", [2], **terms)
        client.receive(carriers)
        batch = client.shard.batch(torch.arange(1))
        losses.append(client.loss(batch).item())
    own = (client.features(batch.x)[0] - client.rows()[2]).square().mean().sqrt()
    expected = own + 2 * client.adapter.overlap() + 3 * client.adapter.a.abs().sum()
    assert losses[1] - losses[0] == pytest.approx(expected.item(), rel=1e-4)


def test_a_later_stage_trains_only_its_own_factors_and_prototypes():
    server, backbone = in_second_stage(), backbone_values()
    before = server.configure(0)
    assert before["earlier"]["b"].any()
    assert not before["factors"]["b"].any()
    client = frozen_client("pilora", [2, 3, 2, 3])
    reply = fit(client, before)
    server.aggregate([reply])
    assert shapes(reply) == {
        "factors/a": (1, 2, 4, WIDTH),
        "factors/b": (1, 2, WIDTH, 4),
        **{f"{name}/classes": (2,) for name in ("prototypes", "means")},
        **{f"{name}/rows": (2, WIDTH) for name in ("prototypes", "means")},
    }
    assert same_state(server.earlier.arrays, before["earlier"].arrays)
    assert np.array_equal(client.adapter.earlier_a, before["earlier"]["a"])
    assert (server.prototypes.rows != before["classifier"].rows).any(1).tolist() == [False, False, True, True]
    assert 0 < np.abs(server.factors["b"]).max() < 1e-4  # two steps at the adapter's own rate
    assert torch.equal(backbone_values(), backbone)
    assert client.state == {}


@pytest.mark.parametrize("merge", ["factors", "products"])
def test_the_newest_factors_change_the_scores(merge):
    server, scores = in_second_stage(), []
    for b in (0, 1):
        server.factors = Weights({"a": server.factors["a"], "b": np.full_like(server.factors["b"], b)})
        predictor = frozen_client("pilora", [2], method__merge=merge).predictor(parcel(**server.configure(0)))
        scores.append(predictor(torch.tensor(IMAGES)))
    assert not torch.allclose(*scores)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"method.blocks": 3}, "the ViT has 2 blocks"),
        ({"method.rank": 0}, "method.rank=0 is out of range"),
        ({"model.name": "mlp"}, "Set model.name to frozen-dinov2-small"),
    ],
)
def test_bad_settings(keys, message):
    with pytest.raises(InputError, match=message):
        frozen_strategy("pilora", **keys)
