from dataclasses import replace

import numpy as np
import pytest
import torch
from support import fit, linear_model, make_client, make_strategy, parcel
from torch import nn

from hero_flwr.carriers import Arrays, CarrierError, Reply, Weights
from hero_flwr.errors import InputError
from hero_flwr.methods.fot import subspaces
from hero_flwr.methods.fot.subspaces import grown_basis, input_rows, matrix_layers, projected_layer, sketch_inputs
from hero_flwr.models import Model
from hero_flwr.strategies import fot
from hero_flwr.training.data import Shard


def empty(width):
    return np.empty((width, 0), np.float32)


def normed():
    torch.manual_seed(0)
    layers = [nn.Conv2d(1, 4, 3, 2, 1, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(16, 8)]
    return Model(nn.Sequential(*layers), nn.Linear(8, 2), 8, 8)


def server(model=normed, exchange=None, stages=3, **keys):
    """On `model`, with three clients, of which 0 and 1 train in each stage's last round."""
    strategy = make_strategy("fot", exchange=exchange)
    context = strategy._context
    context.plan = replace(context.plan, orders=[[0] * stages] * 3, participation=[[[2], [0, 1]]] * stages)
    context.settings = context.settings.model_copy(update=keys)
    strategy.new_model = model
    strategy.setup()
    return strategy


def federation(**keys):
    """A server whose clients hold 2, 3 and 4 new images in each stage, and the exchanges so far."""
    log = []

    def exchange(name, requests):
        log.append((name, list(requests)))
        return [answer(client, name, carriers) for client, carriers in requests.items()]

    def answer(number, name, carriers):
        x = np.random.default_rng([number, strategy.stage]).normal(size=(2 + number, 1, 4, 4))
        own = {f"method.{key}": value for key, value in keys.items()}
        client = make_client("fot", x, np.arange(len(x)) % 2, model=normed(), **own)
        client.stage = strategy.stage
        reply = fit(client, carriers, name)
        for key, form in strategy.expected(name).items():
            reply[key].check_like(form)
        return reply

    strategy = server(exchange=exchange, **keys)
    return strategy, log


def second_stage_step(strategy):
    strategy.round([0, 1])
    strategy.end_stage()
    strategy._context.stage, before = 1, strategy.weights
    strategy.round([0, 2])
    return {key: strategy.weights[key] - array for key, array in before.arrays.items()}


def test_the_uniform_mean_update_loses_its_part_in_the_basis():
    def bare():
        return Model(nn.Identity(), nn.Linear(2, 1, bias=False), 2, 2)

    for basis, step in [(empty(2), [3, 4]), (np.float32([[1], [0]]), [0, 4])]:
        strategy = server(bare)
        strategy.weights, strategy.bases = Weights({"head.weight": np.float32([[1, 1]])}), Arrays.of(head=basis)
        uploads = [(1, [[1, 1]]), (9, [[7, 9]])]
        strategy.aggregate([Reply(0, n, parcel(weights=Weights({"head.weight": np.float32(w)}))) for n, w in uploads])
        assert (strategy.weights["head.weight"] - 1).tolist() == [step]


@pytest.mark.parametrize(("ratio", "added"), [(1, 2), (0.25, 1), (0.1, 0), (0, 0)])
def test_the_less_is_uncovered_the_fewer_vectors_are_added(ratio, added):
    basis = grown_basis(empty(3), np.diag([1.0, 3, 2]), ratio, 0.87)
    assert np.abs(basis).tolist() == np.eye(3)[:, [1, 2][:added]].tolist()


def test_a_basis_never_outgrows_its_space_and_ignores_a_sketch_of_zeros():
    assert grown_basis(np.float32([[1], [0]]), np.eye(2) * 1e300, 1, 0.99).shape == (2, 2)
    assert grown_basis(empty(2), np.zeros((2, 2)), 1, 0.87).shape == (2, 0)


def test_sketches_add_up_ratios_are_weighted_by_samples_and_the_threshold_rises():
    """u = 0.25 puts t at 0.48 in the first stage and 0.72 in the second; the shares are 0.64, 0.93 and 1."""
    parts = [(1, [3, 0, 0], 0.7), (3, [0, 2, 1], 0.1)]
    replies = [
        Reply(0, n, parcel(sketches=Arrays.of(head=np.diag(values)), ratios=Arrays.of(head=u)))
        for n, values, u in parts
    ]
    for stage, rank in enumerate([1, 2]):
        strategy = server(linear_model, threshold_step=0.06)
        strategy._context.stage = stage
        strategy.grow(replies)
        assert strategy.bases["head"].shape == (3, rank)


LAYERS = [
    lambda: nn.Linear(5, 3),
    lambda: nn.Conv2d(4, 3, (2, 3), stride=2, padding=(1, 0), bias=False),
    lambda: nn.Conv2d(4, 2, 3, padding="same", dilation=2, padding_mode="reflect"),
    lambda: nn.Conv2d(4, 4, 3, groups=2),
]


@pytest.mark.parametrize("make", LAYERS)
def test_a_projected_step_leaves_the_outputs_on_sketched_inputs(make):
    torch.manual_seed(0)
    model, other = (nn.Sequential(make()).requires_grad_(False) for _ in range(2))
    x = torch.randn(1, 4, 1, 1).expand(2, 4, 5, 5) * torch.tensor([1.0, -2]).view(2, 1, 1, 1)
    before, start = model(x), empty(subspaces.input_width(model[0]))
    sketch = sketch_inputs(model, Shard(x, torch.zeros(2), nn.Identity()), {"0": torch.tensor(start)}, 2)["0"]
    basis = grown_basis(start, sketch.matrix.numpy(), sketch.ratio, 1 - 1e-7)
    fresh = torch.randn_like(x)
    fresh_before = model(fresh)
    Weights(projected_layer("0", Weights.of(model).arrays, Weights.of(other).arrays, basis)).load_into(model)
    assert torch.allclose(model(x), before, atol=1e-5)
    assert not torch.allclose(model(fresh), fresh_before, atol=1e-2)


@pytest.mark.parametrize("make", LAYERS[1:3])
def test_patches_are_what_the_kernel_meets(make):
    torch.manual_seed(0)
    layer, x = make(), torch.randn(2, 4, 5, 6)
    matrix = torch.cat([p.reshape(len(p), -1) for p in layer.parameters()], 1)
    assert torch.allclose(input_rows(layer, x) @ matrix.T, layer(x).permute(0, 2, 3, 1).flatten(0, 2), atol=1e-5)


@pytest.mark.parametrize("block", [1, 1 << 22])
@pytest.mark.parametrize(("x", "ratio"), [([[3, 4]], 0.8), ([[3, 0], [0, 4]] * 5, 0.8), ([[0, 0]], 0)])
def test_a_sketch_lies_outside_the_basis_and_its_shape_hides_the_shard_size(x, ratio, block, monkeypatch):
    monkeypatch.setattr(subspaces, "BLOCK_VALUES", block)
    model = Model(nn.Identity(), nn.Linear(2, 2, bias=False), 2, 2)
    request = {"weights": Weights.of(model), "bases": Arrays.of(head=np.float32([[1], [0]]))}
    reply = fit(make_client("fot", x, [0] * len(x), model=model, method__sketch_width=1.5), request, "sketch")
    assert (reply["sketches"]["head"] != 0).tolist() == [[False] * 3, [ratio > 0] * 3]
    assert (reply["ratios"]["head"], reply.examples) == (pytest.approx(ratio), len(x))


def test_later_updates_are_orthogonal_to_bases_that_keep_their_old_vectors():
    strategy, log = federation()
    step, bases = second_stage_step(strategy), strategy.bases
    strategy.end_stage()
    assert list(bases.arrays) == ["extractor.0", "extractor.4", "head"]
    for name, basis in bases.arrays.items():
        update = np.hstack([part.reshape(len(part), -1) for key, part in step.items() if key.startswith(name)])
        assert np.abs(update @ basis).max() < 1e-5 < np.abs(update).max()
        grown = strategy.bases[name]
        assert grown.T @ grown == pytest.approx(np.eye(grown.shape[1]), abs=1e-5)
        assert grown @ grown.T @ basis == pytest.approx(basis, abs=1e-5)
    strategy._context.stage = 2
    strategy.end_stage()
    assert [clients for name, clients in log if name == "sketch"] == [[0, 1]] * 2


@pytest.mark.parametrize("freeze", [True, False])
def test_batch_norm_is_fixed_after_the_first_stage(freeze):
    step = second_stage_step(federation(freeze_others=freeze)[0])
    assert [step[key].any() for key in step if key.startswith("extractor.1")] == [not freeze] * 5


def test_a_client_trains_under_the_statistics_that_will_be_scored():
    client = make_client("fot", np.arange(32).reshape(2, 1, 4, 4), [0, 1], model=normed())
    client.stage, start = 1, Weights.of(normed())
    trained = fit(client, {"weights": start})["weights"]
    assert all((trained[key] == start[key]).all() == key.startswith("extractor.1") for key in start.arrays)


def test_a_free_head_still_learns_and_all_clients_can_be_asked():
    strategy, log = federation(project_head=False, sketchers="all")
    assert second_stage_step(strategy)["head.weight"].any()
    assert "head" not in strategy.bases.arrays
    assert ("sketch", [0, 1, 2]) in log


def test_a_transformer_is_sketched_in_its_dense_layers():
    torch.manual_seed(0)
    model = nn.Sequential(nn.TransformerEncoderLayer(4, 2, 6, batch_first=True))
    bases = {name: torch.empty(subspaces.input_width(layer), 0) for name, layer in matrix_layers(model).items()}
    sketches = sketch_inputs(model, Shard(torch.randn(2, 3, 4), torch.zeros(2), nn.Identity()), bases, 1)
    assert {name: sketch.ratio for name, sketch in sketches.items()} == {"0.linear1": 1, "0.linear2": 1}


def test_a_sketch_of_another_shape_is_refused():
    with pytest.raises(CarrierError, match="head"):
        Arrays.of(head=np.zeros((3, 2), np.float32)).check_like(server(linear_model).expected("sketch")["sketches"])


@pytest.mark.parametrize(("key", "value"), [("threshold", 1), ("threshold_step", -1), ("sketch_width", 0)])
def test_bad_settings_are_refused(key, value):
    with pytest.raises(InputError, match=f"method.{key}"):
        make_strategy("fot", **{f"method.{key}": value})


def test_impossible_runs_are_refused(monkeypatch):
    with pytest.raises(InputError, match=r"would reach 1\.07 within 3 stages"):
        server(threshold_step=0.2)
    with pytest.raises(InputError, match="no Linear or Conv2d"):
        server(linear_model, project_head=False)
    monkeypatch.setattr(fot, "MAX_SKETCH_MIB", 0)
    server(stages=1)
    with pytest.raises(InputError, match=r"method\.sketch_width"):
        server()
