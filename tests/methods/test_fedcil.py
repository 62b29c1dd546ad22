import math

import numpy as np
import pytest
import torch
from inverting import SHAPE, small, whole
from support import fit, make_client, make_strategy, same_state

from hero_flwr import InputError
from hero_flwr.carriers import Arrays, Parcel, Weights
from hero_flwr.carriers.kinds import CarrierError
from hero_flwr.methods.fedcil.acgan import LabelledGenerator, balanced_sample, consistency
from hero_flwr.streams import Plan, Task

NETWORKS = ("weights", "realness", "generator")


def server(**keys):
    """Both clients go from the classes 0 and 1 to 2 and 3."""
    torch.manual_seed(0)
    strategy = make_strategy("fedcil", classes=4, width=64, shape=SHAPE, **small("fedcil", **keys))
    strategy._context.plan = Plan("0123", [], [Task((0, 1)), Task((2, 3))], [[0, 1]] * 2, [[[0]]] * 2)
    return strategy


def client(labels, state=None, round_number=1, seen=None, **keys):
    x = np.random.default_rng(0).standard_normal((len(labels), *SHAPE))
    keys = small("fedcil", train__epochs=1, **keys)
    return make_client(
        "fedcil", x, np.array(labels, int), classes=4, seen=seen, state=state, round_number=round_number, **keys
    )


def ready(carriers, *arguments, **keys):
    """A client as it is before its first step."""
    pupil = client(*arguments, **keys)
    pupil.receive(Parcel(carriers))
    pupil.optimizer()
    torch.manual_seed(0)
    return pupil


def gradient(pupil):
    pupil.loss(whole(pupil)).backward()
    return pupil.model.head.weight.grad


@pytest.fixture(scope="module")
def replies():
    carriers = server().configure(0)
    first, second = fit(client([0, 1] * 3), carriers), fit(client([0, 0]), carriers)
    second.client = 1
    return first, second


@pytest.fixture(scope="module")
def carriers(replies):
    strategy = server()
    strategy.aggregate(replies)
    return dict(strategy.configure(0))


@pytest.mark.parametrize("name", NETWORKS)
def test_only_consolidation_moves_the_weighted_mean(name, replies, carriers):
    plain, mean = server(method__server_steps=0), Weights.mean([reply[name] for reply in replies], [6, 2])
    plain.aggregate(replies)
    assert same_state(plain.configure(0)[name], mean)
    moved = [key for key, array in mean.arrays.items() if not np.array_equal(array, carriers[name][key])]
    assert moved
    assert name != "weights" or not any("running" in key for key in moved)


def test_the_sampler_balances_classes_and_asks_only_their_generators():
    class Constant:
        def __init__(self, value):
            self.sample = lambda labels: torch.full((len(labels),), value)

    torch.manual_seed(0)
    sources = [(Constant(0), torch.tensor([True, False, False]))] * 9 + [(Constant(2), torch.tensor([0, 0, 1]).bool())]
    images, labels = balanced_sample(sources, 2000)
    assert torch.equal(images, labels)
    assert (labels.bincount() / 2000).tolist() == pytest.approx([0.5, 0, 0.5], abs=0.04)


def test_the_old_generator_is_frozen_on_both_sides_and_draws_past_labels():
    strategy, state = server(), {}
    first = fit(client([0, 1], state), strategy.configure(0))
    strategy.aggregate([first])
    strategy.end_stage()
    client([2, 3], state).begin_task()
    asked = []
    for round_number in (1, 2):
        pupil = ready(strategy.configure(0), [2, 3], state, round_number)
        pupil.old_generator.register_forward_pre_hook(lambda _, labels: asked.extend(labels[0].tolist()))
        pupil.train()
        assert same_state(Weights.of(pupil.old_generator), first["generator"])
        strategy.aggregate([type(first)(0, 2, pupil.send())])
        assert same_state(state["old"], strategy.old[0])
        assert same_state(state["latest"], strategy.latest[0])
        assert same_state(state["old"][0], first["generator"])
    assert set(asked) == {0, 1}
    assert state["latest"][1].all()


def test_a_client_that_stays_on_its_task_keeps_its_old_generator(replies):
    strategy = server(method__server_steps=0)
    strategy._context.plan = Plan("0123", [], strategy.plan.tasks, [[0, 0], [0, 1]], [[[0]]] * 2)
    strategy.aggregate(replies)
    strategy.end_stage()
    assert list(strategy.old) == [1]


def test_consistency_on_paper():
    even, skewed = torch.tensor([[0.5, 0.5]]).log(), torch.tensor([[0.9, 0.1]]).log()
    terms = consistency(skewed, even, skewed, even, torch.tensor([1]))
    assert terms.tolist() == pytest.approx([0.3681, 0.5108, math.log(10)], abs=1e-4)


@pytest.mark.parametrize(("round_number", "weight", "matters"), [(1, 1, False), (2, 1, True), (2, 0, False)])
def test_the_global_generator_matters_from_a_stages_second_round(carriers, round_number, weight, matters):
    def with_generator(scale):
        pupil = ready(carriers, [0, 1, 2], round_number=round_number, method__consistency=weight)
        pupil.global_generator.layers[-1].weight.data *= scale
        return gradient(pupil)

    assert torch.equal(with_generator(1), with_generator(-9)) != matters


@pytest.mark.parametrize("labels", [[2], [2, 3], [1, 2]])
def test_labels_that_the_client_has_not_met_stay_out_of_its_loss(carriers, labels):
    pupil = ready(carriers, labels, round_number=2, seen=[1, 2, 3])
    assert pupil.shared.tolist() == [False, True, False, False]
    assert gradient(pupil).any(1).tolist() == [False, True, True, True]


def test_the_loss_on_paper(carriers):
    pupil = ready(carriers, [0, 1], method__new_weight=0.25)
    for parameter in (*pupil.model.head.parameters(), pupil.realness.weight):
        parameter.data.zero_()
    pupil.realness.bias.data.fill_(math.log(3))  # s = 3/4
    pupil.model.head.bias.data[0] = math.log(3)  # p = (1/2, 1/6, 1/6, 1/6)
    x, zeros, ones = whole(pupil).x, torch.tensor([0, 0]), torch.tensor([1, 1])
    real, replayed, fake = -math.log(3 / 4 / 2), -math.log(3 / 4 / 6), -math.log(1 / 4 / 2)
    assert pupil.gan.loss(x, zeros, None, zeros)[0].item() == pytest.approx(real + fake)
    assert pupil.gan.loss(x, zeros, (x, ones), zeros)[0].item() == pytest.approx(real / 4 + 3 * replayed / 4 + fake)


def test_a_client_without_samples_keeps_no_generator(carriers):
    state = {}
    assert fit(client([], state), carriers).examples == 0
    assert not state


def test_the_generator_fits_any_shape():
    rng = np.random.default_rng(0)
    for shape in [(1, 1, 1), (3, 32, 32), *rng.integers(1, [4, 70, 70], (10, 3)).tolist()]:
        images = LabelledGenerator(2, 3, shape, 1)(torch.tensor([0, 2]))
        assert images.shape == (2, *shape)
        assert 0 <= images.min() <= images.max() <= 1


def test_a_malformed_reply_is_refused(replies):
    expected = server().expected("train")
    assert expected.keys() == replies[0].keys()
    with pytest.raises(CarrierError):
        Arrays.of(mask=np.ones(5, bool)).check_like(expected["classes"])


@pytest.mark.parametrize("key", ["new_weight=2", "server_steps=-1", "synthetic_batch=1", "consistency=-1"])
def test_bad_settings(key):
    name, value = key.split("=")
    with pytest.raises(InputError, match=name):
        server(**{f"method__{name}": int(value)})


def test_too_many_generators_are_refused(monkeypatch):
    monkeypatch.setattr("hero_flwr.strategies.families.memory_limit.MAX_HELD", 1000)
    with pytest.raises(InputError, match=r"two generators for each client.*method\.generator_width"):
        server()
