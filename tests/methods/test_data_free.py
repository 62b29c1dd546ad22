"""What TARGET, MFCL and LANDER share."""

import itertools
import math

import numpy as np
import pytest
import torch
from inverting import SHAPE, carriers_sent, deliveries, pupil, server, small
from support import client_states, same_state
from torch import nn

from hero_flwr import InputError
from hero_flwr.carriers import Arrays, Reply, Weights
from hero_flwr.errors import RunError
from hero_flwr.methods.families.conv_generators import pixel_generator
from hero_flwr.methods.families.image_pool import cycle, input_limits, pool_of, quantised
from hero_flwr.methods.families.synthesis import adversarial_loss, augmented
from hero_flwr.methods.mfcl.model_inversion import input_generator
from hero_flwr.models import Model
from hero_flwr.streams import Plan, Task
from hero_flwr.training.batch_statistics import moment_distance, moment_divergence, observe
from hero_flwr.training.data import Shard, crop_and_flip

POOLED = ["target", "lander"]


def moments(centre):
    """Of a batch with variance 1 around `centre`, at a layer that has stored mean 0 and variance 1."""
    model = Model(nn.BatchNorm1d(len(centre)), nn.Identity(), 1, 1).eval()
    found = observe(model, torch.tensor(centre) + torch.tensor([[1.0], [-1.0]]))[1]
    assert not model.extractor._forward_pre_hooks
    return found


def test_batch_norm_losses_on_paper():
    assert moment_distance(moments([3.0, 4.0])) == 5
    assert moment_divergence(moments([1.0])).item() == pytest.approx(0.5)
    assert moment_divergence(moments([1.0]) + moments([0.0, 0.0])).item() == pytest.approx(0.25)
    later = moments([3.0, 4.0])[0].blended(moments([0.0, 0.0])[0], 0.9)
    assert moment_distance([later]).item() == pytest.approx(0.5)


def test_the_adversary_counts_only_samples_on_which_both_agree():
    teacher = torch.tensor([[0.75, 0.25], [0.75, 0.25]]).log()
    student = torch.tensor([[0.6, 0.4], [0.1, 0.9]]).log()
    gap = 0.75 * math.log(0.75 / 0.6) + 0.25 * math.log(0.25 / 0.4)
    assert adversarial_loss(student, teacher).item() == pytest.approx(-gap / 2, rel=1e-4)


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 28, 28), (3, 7, 30), (5, 65, 33), (3, 224, 224)])
def test_generators_fit_any_image(shape):
    pixels, inputs = (make(4, shape, 2).sample(3) for make in (pixel_generator, input_generator))
    assert pixels.shape == inputs.shape == (3, *shape)
    assert 0 <= pixels.min() < pixels.max() <= 1
    assert inputs.mean().abs() < 1e-3


def test_augmented_images_are_those_of_the_clients_and_have_a_gradient():
    images = torch.rand(6, 3, 5, 9, requires_grad=True)
    found = augmented(images, np.random.default_rng(0))
    assert torch.equal(found, crop_and_flip(images, np.random.default_rng(0)))
    found.sum().backward()
    assert images.grad.sum() == (found != 0).sum()


def test_the_pool_spans_black_to_white_as_the_clients_normalise_them():
    grey = Shard(torch.full((2, 1, 2, 2), 100, dtype=torch.uint8), torch.zeros(2), lambda x: (x.float() - 51) / 51)
    limits = input_limits(grey)
    assert limits.tolist() == [[-1], [4]]
    pool = pool_of(quantised(torch.tensor([0, 100 / 255, 1]).view(3, 1, 1, 1)), limits)
    assert pool.batch(torch.arange(3)).x.flatten().tolist() == pytest.approx([-1, 49 / 51, 4])
    scans = Shard(torch.tensor([-900.0, 300]).view(2, 1, 1, 1), torch.zeros(2), lambda x: x / 100)
    assert input_limits(scans).tolist() == [[-9], [3]]


def test_the_server_covers_the_ranges_of_all_sites():
    strategy = server("target")
    for ends in ([[-3], [0]], [[0], [2]]):
        limits = Arrays.of(limits=np.array(ends, np.float32))
        strategy.aggregate([Reply(0, 1, {**strategy.expected("train"), "limits": limits})])
    strategy.end_stage()
    assert strategy.teacher_carriers["pool"]["limits"].tolist() == [[-3], [2]]


@pytest.mark.parametrize(("images", "size"), [(1, 4), (5, 3), (6, 6), (4, 10)])
def test_batches_are_full_and_use_the_pool_evenly(images, size):
    pool = pool_of(torch.zeros(images, *SHAPE, dtype=torch.uint8), torch.tensor([[0.0], [1.0]]))
    drawn = [batch.index for batch in itertools.islice(cycle(pool, size, True, np.random.default_rng(0)), images)]
    assert torch.cat(drawn).bincount().tolist() == [size] * images


@pytest.mark.parametrize("method", POOLED)
def test_synthesis_lowers_its_loss_and_leaves_the_teacher_alone(method):
    strategy = server(method, method__synthesis_steps=8, method__bn_momentum=0, method__pool_size=20)
    synthesis = strategy.synthesis()
    labels, _ = synthesis.begin_round()
    before = synthesis.generator_loss(synthesis.generate(labels), labels)[0].item()
    student = Weights.of(synthesis.student)
    pool = synthesis.run()
    assert synthesis.losses[-1] < before
    assert (pool.shape, pool.dtype) == ((20, *SHAPE), torch.uint8)
    assert same_state(Weights.of(synthesis.teacher), strategy.weights)
    assert not same_state(student, strategy.weights)
    assert not same_state(student, Weights.of(synthesis.student))


@pytest.mark.parametrize("method", POOLED)
def test_the_student_changes_only_the_rounds_that_it_is_the_adversary_of(method):
    with_it, without = (carriers_sent(method, method__w_div=weight)["pool"]["images"] for weight in (1e4, 0))
    same = [np.array_equal(first, second) for first, second in zip(with_it[::8], without[::8], strict=True)]
    assert (same[0], same[-1]) == (True, False)


@pytest.mark.parametrize("method", POOLED)
def test_the_strict_mask_keeps_to_classes_that_the_client_has_met(method):
    carriers = carriers_sent(method, known=(0, 1, 2))
    shared = pupil(method, carriers, task=(3,), seen=(0, 1, 3))
    strict = pupil(method, carriers, task=(3,), seen=(0, 1, 3), method__client_mask="strict")
    assert (shared.old.index.tolist(), strict.old.index.tolist()) == ([0, 1, 2], [0, 1])
    strict.teacher = lambda x: nn.functional.one_hot(x[:, 0, 0, 0].round().long(), 4).float()
    pool = pool_of(torch.tensor([0, 2, 1, 2], dtype=torch.uint8).view(4, 1, 1, 1), torch.tensor([[0.0], [255.0]]))
    assert strict.of_old_classes(pool).x.flatten().tolist() == [0, 1]
    assert pupil(method, carriers, task=(3,), seen=(3,), method__client_mask="strict").synthetic is None


def test_no_pool_is_made_when_no_client_could_use_it():
    strategy = server("lander", known=range(4))
    strategy._context.plan = Plan("0123", "ab", [Task((0, 1, 2, 3), (d,)) for d in (0, 1)], [[0, 1]], [[[0]]] * 2)
    strategy.end_stage()
    assert strategy.teacher_carriers == {}


@pytest.mark.parametrize(("method", "carrier"), [("target", "pool"), ("lander", "pool"), ("mfcl", "generator")])
def test_a_participant_gets_each_teacher_once_and_keeps_no_real_sample(run, method, carrier):
    stream = {"stream.tasks": 3, "stream.participation": 0.5, "stream.rho": 1, "stream.train_per_class": 8}
    keys = small(method, method__name=method, method__client_mask="strict", train__augment=True, **stream)
    result = run(**keys, **{"stream.clients": 6})
    sent, trained = deliveries(result, carrier)
    assert sent == deliveries(result, "teacher")[0] == sorted(pair for pair in trained if pair[0])
    assert any((1, client) not in trained for stage, client in trained if stage == 2)
    assert {"pool", "generator"} & set(result.traffic["carrier"]) == {carrier}
    assert all(key.startswith("cached/") for state in client_states(result.folder).values() for key in state)
    assert "strict" in (result.folder / "method.yaml").read_text()


@pytest.mark.parametrize("method", ["target", "mfcl", "lander"])
def test_a_model_without_batch_norm_is_refused(run, method, tmp_path):
    with pytest.raises(InputError, match="needs models with BatchNorm"):
        run(**small(method, method__name=method, model__name="mlp"))
    assert not (tmp_path / "run").exists()


def test_errors_name_the_setting_to_change():
    with pytest.raises(InputError, match=r"method\.warmup=9 is part of method\.synthesis_rounds=3"):
        server("target", method__warmup=9)
    with pytest.raises(RunError, match=r"Lower method\.student_lr"):
        carriers_sent("target", method__student_lr=1e20)
    with pytest.raises(RunError, match=r"Lower method\.generator_lr"):
        carriers_sent("mfcl", method__generator_lr=1e30)
