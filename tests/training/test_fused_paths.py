"""The fast paths with hand-written gradients against torch's own layers."""

import copy
import itertools

import pytest
import torch
from torch import nn

from hero_flwr.config import EngineSettings
from hero_flwr.datasets import Inputs
from hero_flwr.models import ModelSpec, build, sensors
from hero_flwr.training import fast_layers as forms
from hero_flwr.training.fast_convolutions import convolution_by_taps, fourier_convolution
from hero_flwr.training.fast_layers import fast_layers
from hero_flwr.training.optimizers import SGD
from hero_flwr.training.runtime import reproducible

HAR = Inputs("sensor", (9, 1, 128), 6)
IMAGES = Inputs("image", (3, 32, 32), 5)


def drawn(*shape):
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


def derivatives(output, tensors):
    """The output, its gradients, and the gradients of their size."""
    first = torch.autograd.grad(output.sin().sum(), tensors, create_graph=True)
    second = torch.autograd.grad(sum(gradient.square().sum() for gradient in first), tensors)
    return [value.contiguous() for value in (output, *first, *second)]


def assert_close(fast, plain):
    torch.testing.assert_close(fast, plain, rtol=1e-9, atol=1e-9)


def counted(monkeypatch, name):
    calls, form = [], getattr(forms, name)
    monkeypatch.setattr(forms, name, lambda *arguments: calls.append(name) or form(*arguments))
    return calls


@pytest.mark.parametrize(("kernel", "padding"), [(2, 0), (2, 1), (3, 0), (3, 1), (3, 2), (5, 0), (5, 2), (7, 3)])
def test_both_forms_are_the_convolution_with_its_first_two_derivatives(kernel, padding):
    torch.manual_seed(0)
    for size in itertools.product((1, 2, 5, 8), (1, 3, 8)):
        if min(size) + 2 * padding < kernel:
            continue
        tensors = [drawn(2, 3, *size), drawn(4, 3, kernel, kernel), drawn(4)]
        plain = derivatives(torch.conv2d(*tensors, 1, padding), tensors)
        assert_close(derivatives(fourier_convolution(*tensors, padding), tensors), plain)
        for stride in (1, 2):
            fast = convolution_by_taps(*tensors, (stride, stride), (padding, padding))
            assert_close(derivatives(fast, tensors), derivatives(torch.conv2d(*tensors, stride, padding), tensors))


def test_the_fourier_form_rounds_about_as_little_as_the_direct_one():
    torch.manual_seed(0)
    x, weight = torch.randn(8, 32, 14, 14), torch.randn(64, 32, 5, 5)
    exact = torch.conv2d(x.double(), weight.double())
    fourier, direct = ((y - exact).norm() for y in (fourier_convolution(x, weight, None, 0), torch.conv2d(x, weight)))
    assert fourier < 3 * direct


def trained(model, x, fast):
    model = copy.deepcopy(model)
    with reproducible(0, EngineSettings(fast=fast)):
        with fast_layers([model]):
            optimizer = SGD(model.parameters(), 1e-3)
            for _ in range(2):
                model.zero_grad()
                model(x).sin().mean().backward()
                optimizer.step()
        with torch.no_grad(), fast_layers([model.eval()]):
            outputs = model(x)
    assert all(parameter.is_contiguous() for parameter in model.parameters())
    return {"outputs": outputs, **model.state_dict()}


def exact(name, inputs, width=None):
    model = build(ModelSpec(name, width), inputs, 0).double()
    if not isinstance(model.pool, nn.Identity):  # its shares were built in float32
        model.pool.shares = (model.pool.shares > 0).double() / (model.pool.shares > 0).sum(0)
    return model


@pytest.mark.parametrize(
    ("name", "samples", "form"),
    [
        ("cnn", 10, "fourier_convolution"),
        ("resnet10", 3, "convolution_by_taps"),
        ("resnet4", 32, "fourier_convolution"),
    ],
)
def test_an_image_model_trains_alike_with_fewer_products(monkeypatch, name, samples, form):
    calls, model, x = counted(monkeypatch, form), exact(name, IMAGES), drawn(samples, *IMAGES.shape).detach()
    plain = trained(model, x, False)
    assert not calls
    assert_close(trained(model, x, True), plain)
    assert calls


@pytest.mark.parametrize("name", [architecture.name for architecture in sensors.ARCHITECTURES])
@pytest.mark.parametrize(("shape", "width"), [(HAR.shape, 512), ((9, 3, 256), None), ((2, 201), 7)])
def test_a_sensor_model_trains_alike_as_one_operation(monkeypatch, name, shape, width):
    torch.manual_seed(0)
    calls, model = counted(monkeypatch, "sensor_features"), exact(name, Inputs("sensor", shape, 6), width)
    x = drawn(3, *shape).detach()
    x[0] = 0.5  # every pair that is pooled is then a tie
    assert_close(trained(model, x, True), trained(model, x, False))
    assert len(calls) == 3


def test_a_sensor_model_has_gradients_by_its_input_and_second_ones():
    torch.manual_seed(0)
    model, x = exact("harcnn2-s1", HAR, 512), drawn(2, *HAR.shape)
    plain = derivatives(model(x), [x, *model.parameters()])
    with reproducible(0, EngineSettings()), fast_layers([model]):
        assert_close(derivatives(model(x), [x, *model.parameters()]), plain)


def test_a_hook_or_a_changed_layer_brings_back_a_sensor_model_s_own_layers(monkeypatch):
    calls, seen, x = counted(monkeypatch, "sensor_features"), [], drawn(2, *HAR.shape)
    hooked, changed = (exact("harcnn2-s1", HAR) for _ in range(2))
    changed.extractor[2] = nn.Tanh()
    with reproducible(0, EngineSettings()), fast_layers([hooked, changed]):
        hooked.extractor[0].register_forward_hook(lambda *_: seen.append(True))
        hooked(x), changed(x)
    assert (calls, seen) == ([], [True])


def test_a_run_of_form_1_takes_none_of_them(monkeypatch):
    calls = [counted(monkeypatch, name) for name in ("sensor_features", "fourier_convolution", "convolution_by_taps")]
    for name, inputs in (("harcnn2-s1", HAR), ("resnet10", IMAGES)):
        trained(build(ModelSpec(name, form=1), inputs, 0), torch.randn(32, *inputs.shape), True)
    assert calls == [[], [], []]
