"""TagFed's parts without a federation: tags, pruning, selection masks, the uploaded layer and the server's model."""

import copy
import math

import numpy as np
import pytest
import torch
from torch import nn

from hero_flwr.datasets import Inputs
from hero_flwr.errors import InputError
from hero_flwr.methods.families.task_networks import Ensemble, weight_matrices
from hero_flwr.methods.tagfed.group_model import GroupModel, group_loss
from hero_flwr.methods.tagfed.layer_outputs import LayerOutput, default_layer
from hero_flwr.methods.tagfed.submodels import SubModelOptimizer, SubModels, cubic_ramp
from hero_flwr.models import Model, ModelSpec, build
from hero_flwr.training.optimizers import SGD

NAME = "extractor.weight"
IMAGES = Inputs("image", (1, 28, 28), 2)


def one_layer(weights):
    """The sum of w·x, under a head that passes it on."""
    model = Model(nn.Linear(len(weights), 1, bias=False), nn.Linear(1, 1, bias=False), 1, 1)
    model.extractor.weight.data = torch.tensor([weights], dtype=torch.float32)
    nn.init.ones_(model.head.weight)
    return SubModels(model, {}, threshold=0.005), copy.deepcopy(model)


def start(parts, initial, position, tasks):
    parts.open(position, tasks, [0], initial, 0.01, np.random.default_rng(position))


def test_four_tasks_own_25_of_100_weights_each():
    parts, initial = one_layer(range(1, 101))
    sparsities = []
    for position in (1, 2, 3, 4):
        start(parts, initial, position, 4)
        available = int((parts.tags[NAME] == position).sum())
        sparsities.append(parts.prune(1) / available)
        parts.freeze()
    assert sparsities == pytest.approx([3 / 4, 2 / 3, 1 / 2, 0])
    assert parts.tags[NAME].flatten().bincount().tolist() == [0, 25, 25, 25, 25]
    assert (parts.tags[NAME][0, 75:] == 1).all()


@pytest.mark.parametrize("seed", range(10))
def test_any_tasks_share_any_layer_and_never_change_each_other(seed):
    """Some stages are missed, magnitudes tie, and a layer may have fewer weights than there are tasks."""
    rng = np.random.default_rng(seed)
    size, tasks = int(rng.integers(1, 40)), int(rng.integers(1, 9))
    parts, initial = one_layer(rng.choice([-2, -1, 1, 2], size).tolist())
    finals, free = [], size
    for position in (p for p in range(1, tasks + 1) if rng.random() < 0.8):
        start(parts, initial, position, tasks)
        parts.masks[NAME].copy_(torch.tensor(rng.uniform(0, 0.01, (1, size))))
        parts.prune(rng.random())
        parts.freeze()
        owned = int((parts.tags[NAME] == position).sum())
        assert owned == math.ceil(free / (tasks - position + 1))
        free -= owned
        finals.append(parts.model.extractor.weight.tolist())
    assert [member.extractor.weight.tolist() for member in parts.ensemble(1).members] == finals
    assert int((parts.tags[NAME] == 0).sum()) == free


def second_task():
    """The first task owns the weights 4 and −3. The second owns the other two, which are set to 0."""
    parts, initial = one_layer([4, -3, 2, 1])
    start(parts, initial, 1, 3)
    parts.freeze()
    start(parts, initial, 2, 3)
    parts.model.extractor.weight.data[0, 2:] = 0
    return parts


def step(parts, ramp):
    parts.model(torch.ones(1, 4)).sum().backward()
    SubModelOptimizer(parts, SGD(parts.model.extractor.parameters(), 0.5), ramp, mask_lr=0.006).step()
    return parts.model.extractor.weight[0].tolist()


def test_a_straight_through_step_drops_the_earlier_weight_that_raises_the_loss():
    parts = second_task()
    assert step(parts, {}) == [0, -3, -0.5, -0.5]
    assert parts.masks[NAME][0].tolist() == pytest.approx([0.004, 0.016, 0.01, 0.01])
    assert parts.selected_share() == 0.5
    assert parts.ensemble(1).members[0].extractor.weight.tolist() == [[4, -3, 0, 0]]


def test_the_mask_follows_torchs_adam():
    parts, reference = second_task(), torch.full((1, 4), 0.01)
    ours = SubModelOptimizer(parts, SGD(parts.model.parameters(), 0), {}, 0.001)
    torchs = torch.optim.Adam([reference], 0.001, foreach=True)
    for gradient in torch.tensor([[[1.0, 2, 3, 4]], [[-5, 1, 1, 1]], [[0.1, -3, 2, 2]]]):
        parts.model.extractor.weight.grad, reference.grad = gradient, gradient * torch.tensor([4, -3, 0, 0])
        ours.step()
        torchs.step()
    assert torch.equal(parts.masks[NAME], reference)


def test_the_mask_rests_while_pruning():
    parts = second_task()
    assert sorted(step(parts, {1: 1.0})) == [-3, -0.5, 0, 4]
    assert (parts.masks[NAME] == 0.01).all()


def test_the_ramp_is_cubic_and_always_arrives():
    assert cubic_ramp(0.2, 1.0, 4) == pytest.approx({2: 0.9, 4: 1.0})
    assert cubic_ramp(0.0, 0.5, 1) == {1: 0.5}


def test_only_trainable_matrices_are_tagged():
    fixed = nn.Linear(2, 2).requires_grad_(False)
    layers = nn.Sequential(nn.Conv2d(1, 2, 1), nn.BatchNorm2d(2), nn.LayerNorm((2, 2)), fixed, nn.Embedding(3, 2))
    assert list(weight_matrices(layers)) == ["0.weight", "4.weight"]


def test_the_ensemble_takes_each_class_from_the_members_that_cover_it():
    x, lowest = torch.tensor([[-1.0, 2, -3, 9]]), torch.finfo(torch.float32).min
    ensemble = Ensemble([(nn.Identity(), [0, 1]), (nn.Hardtanh(), [1, 2])], 4)
    assert ensemble(x).tolist() == [[-1, 2, -1, lowest]]
    assert Ensemble([], 4)(x).tolist() == [[lowest] * 4]


def test_the_loss_on_paper():
    logits, teacher, targets = torch.zeros(1, 2), torch.tensor([[5 * math.log(3), 0]]), torch.tensor([[1.0, 0]])
    assert group_loss(logits, targets, teacher, 0, 5).item() == pytest.approx(1.6352, abs=1e-4)
    assert group_loss(logits, targets, teacher, 0.9, 5).item() == pytest.approx(0.9 * math.log(2) + 0.16352, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "inputs", "layer", "shape"),
    [
        ("resnet6", Inputs("image", (3, 32, 32), 2), "layer2", (128, 4, 4)),
        ("resnet4", Inputs("image", (3, 32, 32), 2), "layer1", (64, 8, 8)),
        ("cnn", IMAGES, "5", (64, 4, 4)),
        ("cnn-bn", IMAGES, "5", (32, 7, 7)),
        ("mlp", IMAGES, "output", (128,)),
        ("mlp-200-100", IMAGES, "4", (100,)),
        ("harcnn2-s1", Inputs("sensor", (9, 1, 128), 2), "5", (64, 1, 26)),
        ("fasttext", Inputs("text", (6,), 2, vocabulary=5), "output", (512,)),
    ],
)
def test_the_default_layer_and_a_server_model_that_fits_it(name, inputs, layer, shape):
    model = build(ModelSpec(name, None), inputs, 0)
    assert default_layer(model.extractor) == layer
    assert LayerOutput(model, None).shape(inputs) == shape
    assert GroupModel(shape, 4, 3)(torch.zeros(2, *shape)).shape == (2, 3)


def test_a_named_layer_is_read_before_the_next_one_overwrites_it():
    model = Model(nn.Sequential(nn.Hardtanh(), nn.ReLU(inplace=True)), nn.Identity(), 2, 2)
    features, logits = LayerOutput(model, "0")(torch.tensor([[-5.0, 5]]))
    assert (features.tolist(), logits.tolist()) == ([[-1, 1]], [[0, 1]])


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.cell, self.unused = nn.Embedding(2, 2), nn.GRU(2, 2, batch_first=True), nn.ReLU()

    def forward(self, tokens):
        return self.cell(self.embedding(tokens[:, : 1 + tokens.max()]))[0][:, -1]


@pytest.mark.parametrize(
    ("layer", "error"),
    [("cel", "Did you mean cell"), ("cell", "one tensor"), ("unused", "one tensor"), ("embedding", "size depends")],
)
def test_an_unusable_layer_is_refused(layer, error):
    with pytest.raises(InputError, match=error):
        LayerOutput(Model(Recurrent(), nn.Linear(2, 2), 2, 2), layer).shape(Inputs("text", (3,), 2, vocabulary=2))
