"""Parameter counts and feature widths equal those measured on HtFLlib's own classes."""

import pytest
import torch
from torch import nn

from hero_flwr.datasets import Inputs
from hero_flwr.models import ModelSpec, architectures, build

CIFAR_100 = Inputs("image", (3, 32, 32), 100)
AG_NEWS = Inputs("text", (200,), 4, 32_000)
SHAKESPEARE = Inputs("text", (80,), 80, 80)
HAR = Inputs("sensor", (9, 1, 128), 6)
PAMAP2 = Inputs("sensor", (9, 3, 256), 12)


def size(module):
    return sum(parameter.numel() for parameter in module.parameters())


def counts(name, inputs):
    """Parameters of the extractor, and with the head at width 512. No weights are allocated."""
    architecture = architectures()[name]
    with torch.device("meta"):
        extractor = size(architecture.extractor(inputs))
        return extractor, extractor + size(architecture.head(512, inputs.classes))


@pytest.mark.parametrize(
    ("name", "extractor", "total"),
    [
        ("cnn", 873_408, 924_708),
        ("googlenet", 5_599_904, 5_651_204),
        ("mobilenet-v2", 2_223_872, 2_275_172),
        ("resnet4", 83_520, 134_820),
        ("resnet6", 313_664, 364_964),
        ("resnet8", 1_232_704, 1_284_004),
        ("resnet10", 4_905_792, 4_957_092),
        ("resnet18", 11_176_512, 11_227_812),
        ("resnet34", 21_284_672, 21_335_972),
        ("resnet50", 23_508_032, 23_559_332),
        ("resnet101", 42_500_160, 42_551_460),
        ("resnet152", 58_143_808, 58_195_108),
        ("vit-b16", 85_651_200, 86_122_084),
        ("vit-b32", 87_418_368, 87_889_252),
    ],
)
def test_image_models(name, extractor, total):
    assert counts(name, CIFAR_100) == (extractor, total)


@pytest.mark.parametrize(
    ("inputs", "width", "flattened", "total"),
    [
        (Inputs("image", (1, 28, 28), 10), 512, 1_024, 582_026),
        (Inputs("image", (3, 64, 64), 100), 512, 10_816, 5_643_300),
        (CIFAR_100, 128, 1_600, 886_308),
    ],
)
def test_the_cnn_follows_the_input_and_the_feature_width(inputs, width, flattened, total):
    model = build(ModelSpec("cnn", width), inputs, seed=0)
    assert (model.extractor[-2].in_features, size(model)) == (flattened, total)


@pytest.mark.parametrize(
    ("name", "layers", "total"),
    [
        ("resnet34", [nn.Linear], 51_300),
        ("resnet34-htc1", [nn.Linear, nn.ReLU, nn.Linear], 313_956),
        ("resnet34-htc2", [nn.Linear, nn.ReLU, nn.Linear], 157_028),
        ("resnet34-htc3", [nn.Linear, nn.ReLU, nn.Linear], 78_564),
        ("vit-b16", [nn.Linear, nn.Tanh, nn.Linear], 470_884),
        ("vit-b32", [nn.Linear, nn.Tanh, nn.Linear], 470_884),
    ],
)
def test_heads(name, layers, total):
    head = architectures()[name].head(512, 100)
    assert [type(layer) for layer in head.modules() if not isinstance(layer, nn.Sequential)] == layers
    assert size(head) == total


@pytest.mark.parametrize(
    ("name", "ag_news", "shakespeare"),
    [
        ("fasttext", 16_648_708, 344_656),
        ("logreg", 16_386_052, 82_000),
        ("lstm", 20_588_548, 4_284_496),
        ("bilstm", 21_113_348, 4_809_296),
        ("gru", 19_537_924, 3_233_872),
        *((f"transformer1-h{heads}", 19_538_436, 3_234_384) for heads in (1, 8)),
        *((f"transformer2-h{heads}", 22_690_820, 6_386_768) for heads in (2, 8)),
        *((f"transformer4-h{heads}", 28_995_588, 12_691_536) for heads in (1, 2, 4, 8, 16)),
        ("transformer8-h8", 41_605_124, 25_301_072),
        *((f"transformer16-h{heads}", 66_824_196, 50_520_144) for heads in (8, 16)),
    ],
)
def test_text_models(name, ag_news, shakespeare):
    assert counts(name, AG_NEWS) == (ag_news - 2_052, ag_news)
    assert counts(name, SHAKESPEARE) == (shakespeare - 41_040, shakespeare)


@pytest.mark.parametrize(
    ("name", "extractor", "har", "pamap2"),
    [
        ("harcnn1-s1", 2_624, (1_920, 5_702), (7_936, 8_780)),
        ("harcnn1-s2", 2_624, (960, 5_702), (1_984, 8_780)),
        ("harcnn1-s3", 2_624, (640, 5_702), (1_312, 8_780)),
        ("harcnn2-s1", 21_120, (1_664, 24_198), (3_712, 27_276)),
        ("harcnn2-s2", 21_120, (320, 24_198), (832, 27_276)),
        ("harcnn2-s3", 21_120, (128, 24_198), (320, 27_276)),
        ("harcnn3-s1", 52_864, (1_536, 55_942), (3_584, 59_020)),
        ("harcnn3-s2", 52_864, (128, 55_942), (384, 59_020)),
    ],
)
def test_sensor_models(name, extractor, har, pamap2):
    for inputs, (native, total) in ((HAR, har), (PAMAP2, pamap2)):
        model = build(ModelSpec(name, 512), inputs, seed=0)
        assert model.extractor(torch.zeros(1, *inputs.shape)).shape == (1, native)
        assert (size(model.extractor), size(model)) == (extractor, total)


@pytest.mark.parametrize(
    ("name", "total"),
    [
        ("mlp-100", 501_126),
        ("mlp-200-100", 1_021_326),
        ("mlp-500-100", 2_551_626),
        ("mlp-1000-500-100", 5_552_626),
        ("mlp-1000-500-200-100", 5_622_826),
    ],
)
def test_mlps(name, total):
    assert counts(name, Inputs("table", (5_000,), 2))[1] == total
