import math

import numpy as np
import pytest
import torch
from inverting import carriers_sent, pupil, server, whole
from support import same_state

from hero_flwr.carriers import Arrays, Weights
from hero_flwr.training.losses import soft_cross_entropy


@pytest.fixture(scope="module")
def carriers():
    return carriers_sent("target")


def head_gradient(client):
    client.loss(whole(client)).backward()
    return client.model.head.weight.grad


def test_distillation_on_paper():
    student = torch.zeros(1, 2, requires_grad=True)
    loss = soft_cross_entropy(student, torch.tensor([[2 * math.log(3), 0]]), 2)
    (25 * loss).backward()
    assert loss.item() == pytest.approx(math.log(2))
    assert student.grad[0].tolist() == pytest.approx([-3.125, 3.125])


def test_only_the_pool_reaches_the_old_rows(carriers):
    assert head_gradient(pupil("target", carriers, method__alpha=0)).any(1).tolist() == [False, False, True, True]
    taught = head_gradient(pupil("target", carriers))
    assert taught.any(1).all()
    pool = Arrays.of(images=255 - carriers["pool"]["images"], limits=carriers["pool"]["limits"])
    other = head_gradient(pupil("target", carriers | {"pool": pool}))
    assert not torch.equal(taught[:2], other[:2])
    assert torch.equal(taught[2:], other[2:])


def test_one_old_class_is_not_distilled(carriers):
    client = pupil("target", carriers, task=(1, 2))
    assert head_gradient(client).any(1).tolist() == [False, True, True, False]
    assert client.model.extractor[1].num_batches_tracked == 1


@pytest.mark.parametrize("meta", ["maml", "reptile"])
def test_the_generator_takes_one_step_a_round(meta):
    synthesis = server("target", known=(1, 3), method__meta=meta, method__synthesis_steps=5).synthesis()
    assert set(synthesis.begin_round()[0].tolist()) == {1, 3}
    before = synthesis.generator.linear.weight.detach().clone()
    synthesis.round()
    step, adapted = (g.linear.weight.detach() - before for g in (synthesis.generator, synthesis.adapted))
    assert step.abs().median().item() == pytest.approx(5 * 2e-3, rel=0.01)  # Adam's first step is its rate
    agreement = (step.sign() == adapted.sign()).float().mean()
    assert agreement == 1 if meta == "reptile" else 0.6 < agreement < 1


def test_the_pool_holds_the_newest_images():
    newest = carriers_sent("target", method__pool_size=24 - 4, method__w_div=0)["pool"]["images"]
    assert np.array_equal(newest, carriers_sent("target", method__w_div=0)["pool"]["images"][4:])


def test_the_teacher_stays_as_it_was_sent(carriers):
    client = pupil("target", carriers)
    client.train()
    assert same_state(Weights.of(client.teacher).arrays, carriers["teacher"].arrays)
    assert not same_state(Weights.of(client.model).arrays, carriers["teacher"].arrays)
