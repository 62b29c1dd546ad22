"""Every backbone trains, and each family fits other inputs and can be exported."""

import copy
import io

import pytest
import torch
from torch.nn.functional import cross_entropy, pad

from hero_flwr.datasets import Inputs
from hero_flwr.errors import InputError
from hero_flwr.models import ModelSpec, architectures, build, groups
from hero_flwr.models.heads import dense_head
from hero_flwr.training.data import Batch
from hero_flwr.training.loop import descend
from hero_flwr.training.optimizers import SGD

INPUTS = {
    "image": Inputs("image", (3, 32, 32), 3),
    "sensor": Inputs("sensor", (9, 1, 128), 3),
    "text": Inputs("text", (4,), 3, 20),
}
BACKBONES = sorted(
    {member.partition("-htc")[0] for name, group in groups().items() if "Ht" in name for member in group.members}
)
IMAGE_WIDTHS = {
    **dict.fromkeys(["cnn", "resnet10", "resnet18", "resnet34"], 512),
    **dict.fromkeys(["resnet50", "resnet101", "resnet152"], 2_048),
    "googlenet": 1_024,
    "mobilenet-v2": 1_280,
    "vit-b16": 768,
    "vit-b32": 768,
    "resnet4": 64,
    "resnet6": 128,
    "resnet8": 256,
}


def inputs_for(name):
    return INPUTS[architectures()[name].modalities[0]]


def samples(inputs, count):
    if inputs.modality != "text":
        return torch.randn(count, *inputs.shape)
    tokens = torch.randint(1, inputs.vocabulary, (count, *inputs.shape))
    return tokens.tril(1) * (torch.arange(count) != 1)[:, None]  # lengths 2, 0, 4, 4, ...


def train(model, inputs, sizes):
    batches = [Batch(samples(inputs, n), torch.arange(n), torch.arange(n)) for n in sizes]
    optimizer = SGD(model.parameters(), lr=0.01)
    return descend([model], batches, lambda batch: cross_entropy(model(batch.x), batch.y), optimizer)


@pytest.mark.parametrize("name", [*BACKBONES, "mlp-1000-500-200-100", "mobilenet-v2-htc2"])
def test_a_training_step_changes_the_weights_from_first_layer_to_last(name):
    inputs = inputs_for(name)
    model = build(ModelSpec(name, 512), inputs, seed=0)
    weights = [parameter for parameter in model.extractor.parameters() if parameter.ndim > 1]
    watched = [weights[0], weights[-1], *model.head.parameters()]
    before = [parameter.detach().clone() for parameter in watched]
    assert train(model, inputs, sizes=[2]) > 0
    assert not any(torch.equal(old, new) for old, new in zip(before, watched, strict=True))
    with torch.no_grad():
        native = model.eval().extractor(samples(inputs, 1))
        assert model.head(model.pool(native)).shape == (1, 3)
    if name in IMAGE_WIDTHS:
        assert native.shape == (1, IMAGE_WIDTHS[name])


@pytest.mark.parametrize("name", ["googlenet", "mobilenet-v2", "resnet10", "bilstm", "transformer1-h1"])
def test_a_copy_trains_on_a_single_sample_and_leaves_the_original_alone(name):
    inputs = inputs_for(name)
    original = build(ModelSpec(name), inputs, seed=0)
    trained = copy.deepcopy(original)
    train(trained, inputs, sizes=[1])
    x, fresh = samples(inputs, 2), build(ModelSpec(name), inputs, seed=0)
    assert not torch.equal(trained.eval()(x), original.eval()(x))
    assert torch.equal(original(x), fresh.eval()(x))


@pytest.mark.parametrize("shape", [(1, 8, 8), (1, 28, 28), (3, 64, 64), (3, 96, 96), (2, 20, 45)], ids=str)
@pytest.mark.parametrize("name", ["cnn", "googlenet", "mobilenet-v2", "resnet4"])
def test_convolutional_models_fit_the_image(name, shape):
    model = build(ModelSpec(name, 512), Inputs("image", shape, 7), seed=0)
    assert model(torch.randn(2, *shape)).shape == (2, 7)


@pytest.mark.parametrize(
    ("name", "shape", "patches"),
    [
        ("vit-b16", (3, 64, 64), 16),
        ("vit-b16", (2, 20, 45), 9),
        ("vit-b32", (1, 28, 28), 1),
        ("vit-b32", (3, 96, 96), 9),
    ],
)
def test_a_vit_covers_the_image_with_patches(name, shape, patches):
    with torch.device("meta"):
        vit = architectures()[name].extractor(Inputs("image", shape, 7))
        assert vit(torch.zeros(2, *shape)).shape == (2, 768)
    assert vit.encoder.pos_embedding.shape[1] == patches + 1


def test_a_vit_centres_an_image_between_zeros():
    model = build(ModelSpec("vit-b16"), Inputs("image", (1, 28, 28), 7), seed=0)
    seen = []
    model.extractor.conv_proj.register_forward_pre_hook(lambda _, arguments: seen.extend(arguments))
    x = torch.randn(1, 1, 28, 28)
    model(x)
    assert torch.equal(seen[0], pad(x, (2, 2, 2, 2)))


@pytest.mark.parametrize("name", ["googlenet", "mobilenet-v2"])
def test_dropout_stays_in_the_extractor(name):
    layers = build(ModelSpec(name), INPUTS["image"], seed=0).extractor.modules()
    assert [layer.p for layer in layers if isinstance(layer, torch.nn.Dropout)] == [0.2]


def test_only_a_final_relu_keeps_logits_from_being_negative():
    features = torch.randn(8, 16)
    assert dense_head((32,), 16, 10)(features).min() < 0
    assert dense_head((32,), 16, 10, final_relu=True)(features).min() == 0


@pytest.mark.filterwarnings("ignore:The tensor attributes .*_flat_weights")
@pytest.mark.parametrize("name", ["mobilenet-v2", "harcnn2-s2", "fasttext", "lstm", "gru", "bilstm", "transformer1-h8"])
def test_an_exported_model_takes_any_batch_size(name):
    inputs = inputs_for(name)
    model = build(ModelSpec(name, 512), inputs, seed=0).eval()
    program = torch.export.export(model, (samples(inputs, 2),), dynamic_shapes=({0: torch.export.Dim("n")},))
    file = io.BytesIO()
    torch.export.save(program, file)
    exported = torch.export.load(io.BytesIO(file.getvalue())).module()
    for x in (samples(inputs, 1), samples(inputs, 5)):
        torch.testing.assert_close(exported(x), model(x))


def test_a_model_of_another_modality_is_refused_with_those_that_fit():
    with pytest.raises(InputError, match=r"googlenet does not take text data.*fasttext"):
        build(ModelSpec("googlenet"), INPUTS["text"], seed=0)
