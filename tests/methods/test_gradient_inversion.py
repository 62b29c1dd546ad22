import pytest
import torch
from torch.nn import functional

from hero_flwr import datasets
from hero_flwr.config import DatasetSettings
from hero_flwr.methods.families.gradient_inversion import Encoder, reconstruct


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_encoder_has_its_published_size_and_depends_on_the_seed_alone():
    first, again, other = (Encoder((3, 32, 32), 100, seed) for seed in (1, 1, 2))
    assert first.size == Encoder((3, 64, 64), 100, 1).size == 85_036
    assert torch.equal(first.head.weight, again.head.weight)
    assert not torch.equal(first.head.weight, other.head.weight)
    assert 0.49 < first.head.weight.abs().max() <= 0.5


def test_the_gradient_is_that_of_the_cross_entropy():
    encoder, image = Encoder((1, 8, 8), 4, 0), torch.randn(1, 8, 8)
    parts = torch.autograd.grad(functional.cross_entropy(encoder(image[None]), torch.tensor([2])), encoder.parameters())
    assert torch.allclose(encoder.gradient(image, 2), torch.cat([part.flatten() for part in parts]), atol=1e-6)


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 8, 8), (2, 5, 19), (3, 32, 32), (4, 100, 9)])
def test_every_label_is_recovered_at_any_shape(shape):
    encoder = Encoder(shape, 10, 0)
    assert [encoder.label(encoder.gradient(torch.randn(shape), label)) for label in range(10)] == list(range(10))


def test_a_class_that_the_encoder_is_sure_of_keeps_its_negative_row():
    encoder = Encoder((1, 8, 8), 3, 0)
    encoder.head.bias.data[1] = 40
    gradient = encoder.gradient(torch.randn(1, 8, 8), 1)
    assert gradient[-2] < 0
    assert encoder.label(gradient) == 1


def test_a_digit_is_rebuilt_from_its_gradient():
    digits, encoder = datasets.load(DatasetSettings()), Encoder((1, 8, 8), 10, 0)
    image = torch.tensor(digits.x[3]) * 2 - 1
    gradient = encoder.gradient(image, int(digits.y[3]))
    (early, far), (late, near) = (reconstruct(encoder, gradient, steps, 0.1, 3) for steps in (1, 12))
    assert (len(early), len(late)) == (1, 3)
    assert near < far / 100
    assert (late[-1] - image).square().mean() < image.var() / 100
