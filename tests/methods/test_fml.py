import math

import pytest
import torch
from plane import batch, constant_model, filled, points, with_other_neighbour
from support import fit, make_client, make_strategy, same_state

from hero_flwr.carriers import AuxiliaryModel, Reply


def on_paper(**keys):
    client = make_client("fml", *points(0), model=constant_model([0, 0]), **keys)
    client.auxiliary = constant_model([math.log(3), 0])
    return client


@pytest.mark.parametrize(("per_class", "scale"), [(False, 1), (True, 0.5)])
def test_both_divergences_on_paper(per_class, scale):
    client = on_paper(method__kl_per_class=per_class)
    private, shared = client.model(torch.zeros(1, 2)), client.auxiliary(torch.zeros(1, 2))
    assert client.imitation(private, shared).item() == pytest.approx(scale * 0.130812, abs=1e-6)
    assert client.imitation(shared, private).item() == pytest.approx(scale * 0.143841, abs=1e-6)


def test_the_loss_on_paper():
    client = on_paper()
    loss = client.loss(batch([[0, 0]], [0]))
    loss.backward()
    assert loss.item() == pytest.approx(0.411980 + 0.215762, abs=1e-5)
    assert client.model.head.bias.grad[0].item() == pytest.approx(0.5 * -0.5 + 0.5 * -0.25)


def test_each_model_is_clipped_by_itself():
    client = on_paper(method__clip=1)
    client.model.head.bias.grad, client.auxiliary.head.bias.grad = torch.tensor([3.0, 4.0]), torch.tensor([0.3, 0.4])
    client.before_step()
    assert [model.head.bias.grad.norm().item() for model in client.trainable()] == pytest.approx([1, 0.5], abs=1e-5)


def test_the_mean_ignores_sample_counts():
    strategy = make_strategy("fml")
    ones, fives = (filled(strategy.auxiliary, value) for value in (1, 5))
    strategy.aggregate([Reply(0, 30, {"auxiliary": ones}), Reply(1, 10, {"auxiliary": fives})])
    assert same_state(strategy.auxiliary, filled(ones, 3))


@pytest.mark.parametrize(("alpha", "detach", "same"), [(0.5, True, False), (1, True, True), (1, False, False)])
def test_the_download_reaches_the_private_model_only_by_distillation(alpha, detach, same):
    first, second = with_other_neighbour("fml", method__alpha=alpha, method__detach=detach)
    assert same_state(first.run(2).weights(), second.run(2).weights()) == same


@pytest.mark.parametrize("private", ["mlp", "cnn"])
def test_the_upload_does_not_depend_on_the_private_model(private):
    client = make_client("fml", torch.rand(2, 1, 8, 8), [0, 1], model__name=private)
    client.auxiliary = make_strategy("fml", shape=(1, 8, 8)).new_auxiliary_model()
    sent = fit(client, {"auxiliary": AuxiliaryModel.of(client.auxiliary)})
    assert sum(array.size for carrier in sent.values() for array in carrier.arrays.values()) == 65 * 128 + 3 * 2
