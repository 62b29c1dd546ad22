import numpy as np
import pytest
import torch
from inverting import SHAPE, carriers_sent, moved, pupil, server, whole
from plane import batch
from support import linear_model, same_state
from torch import nn
from torch.nn import functional

from hero_flwr.carriers import Weights
from hero_flwr.methods.mfcl.model_inversion import ModelInversion, blurred, imbalance, input_generator


@pytest.fixture(scope="module")
def carriers():
    return carriers_sent("mfcl")


@pytest.mark.parametrize(("change", "expected"), [([1.0, 2, 0, 0], 2.5), ([0.0, 0, 7, 7], 0)])
def test_feature_distillation_on_paper(carriers, change, expected):
    client = pupil("mfcl", carriers)
    client.teacher, client.model = linear_model(4, 4), linear_model(4, 4)
    client.teacher.head.weight.data, client.teacher.head.bias.data = torch.eye(4), torch.ones(4)
    client.model.features = lambda x: x + torch.tensor(change)
    client.generator.sample = lambda count: torch.rand(count, 4)
    assert client.terms(batch([[1, 2, 3, 4]], [2]))[2].item() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("term", "extractor", "rows"), [(0, True, [0, 0, 1, 1]), (1, False, [1, 1, 1, 1]), (2, True, None)]
)
def test_each_term_moves_only_its_part(carriers, term, extractor, rows):
    client = pupil("mfcl", carriers)
    client.terms(whole(client))[term].backward()
    gradient = client.model.head.weight.grad
    assert moved(client.model.extractor) == extractor
    assert (None if gradient is None else gradient.any(1).tolist()) == rows
    assert not moved(client.teacher)
    assert not moved(client.generator)
    assert client.model.extractor[1].num_batches_tracked == 1


def test_the_diversity_term_on_paper():
    assert imbalance(torch.tensor([[9.0, 0, 0], [0, 9, 0], [0, 0, 9]])).item() == pytest.approx(0, abs=1e-6)
    assert imbalance(torch.tensor([[500.0, 0, 0]])).item() == pytest.approx(1)
    assert imbalance(torch.ones(3, 1)) == 0


def test_the_blur_is_a_convolution_with_reflected_borders():
    images, offsets = torch.rand(2, 1, 6, 9), torch.arange(-2.0, 3)
    kernel = (-(offsets[:, None] ** 2 + offsets**2) / 4).exp()
    expected = functional.conv2d(nn.ReflectionPad2d(2)(images), (kernel / kernel.sum())[None, None])
    assert torch.allclose(blurred(images), expected, atol=1e-6)
    assert torch.allclose(blurred(torch.ones(1, 3, 1, 2)), torch.ones(1, 3, 1, 2))


def test_training_the_generator_lowers_its_loss_and_leaves_the_teacher_alone():
    strategy = server("mfcl")
    inversion = ModelInversion(strategy.frozen_teacher(), strategy.known_columns(), 1000, 1, 50, 1e-3)
    generator = input_generator(8, SHAPE, 2)
    before = inversion.loss(generator.sample(32)).item()
    assert inversion.train(generator, 20, 32, 0.01) < 0.9 * before
    assert same_state(Weights.of(inversion.teacher), strategy.weights)


def test_the_same_generator_trains_on_after_every_stage():
    strategy = server("mfcl")
    strategy.end_stage()
    first = strategy.teacher_carriers["generator"]["linear.weight"]
    strategy.end_stage()
    assert 0 < np.abs(strategy.teacher_carriers["generator"]["linear.weight"] - first).max() < 0.01


def test_every_step_draws_fresh_samples_of_known_classes():
    client = pupil("mfcl", carriers_sent("mfcl", known=(1, 3)), task=(0, 2))
    (first, labels, _), (second, *_) = client.draw(), client.draw()
    assert first.shape == (8, *SHAPE)
    assert not torch.equal(first, second)
    assert set(labels.tolist()) <= {1, 3}


@pytest.mark.parametrize(("mask", "drawn"), [("shared", 8), ("strict", 0)])
def test_the_strict_mask_drops_classes_that_the_client_has_not_met(carriers, mask, drawn):
    client = pupil("mfcl", carriers, seen=(0, 2, 3), method__client_mask=mask)
    client.teacher.head.bias[1] = 100
    assert len(client.draw()[0]) == drawn
    client.loss(whole(client)).backward()
    assert client.model.head.weight.grad.any(1).tolist() == [True, mask == "shared", True, True]


def test_without_old_classes_nothing_is_distilled(carriers):
    client = pupil("mfcl", carriers, task=(0, 1))
    assert client.terms(whole(client))[2] == 0


def test_the_rate_decays_within_each_stage(carriers):
    client, rates = pupil("mfcl", carriers, stream__rounds=2), []
    for client.round_number in (1, 2, 3):
        rates.append(client.lr)
    assert rates == pytest.approx([0.1, 0.1 * 0.1**0.5, 0.1])
