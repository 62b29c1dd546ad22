import numpy as np
import pytest
import torch
from inverting import carriers_sent, pupil, server, whole
from plane import filled
from support import same_state

from hero_flwr.carriers import Arrays, ClassRows, Reply, Weights
from hero_flwr.methods.lander.anchored_synthesis import NoisyLayer, even_labels
from hero_flwr.methods.lander.losses import balance, bounding_loss


@pytest.fixture(scope="module")
def carriers():
    return carriers_sent("lander")


def test_the_bounding_loss_on_paper():
    assert bounding_loss(torch.tensor([[0.0], [0.2]]), torch.zeros(2, 1), 0.015).item() == pytest.approx(0.005)
    near = torch.full((2, 3), 0.1, requires_grad=True)
    loss = bounding_loss(near, torch.zeros(2, 3), 0.015)
    loss.backward()
    assert loss == 0
    assert not near.grad.any()


def test_the_weights_of_old_and_new_on_paper():
    current, previous = balance(10, 10)
    assert (0.2 * current, 0.4 * previous) == pytest.approx((0.3646, 0.9785), abs=1e-4)


def test_permuted_anchors_change_the_first_update():
    first = carriers_sent("lander", known=())
    anchors = first["anchors"]
    assert anchors.classes.tolist() == [2, 3]
    updates = []
    for rows in (anchors.rows, anchors.rows, anchors.rows[::-1]):
        client = pupil("lander", first | {"anchors": ClassRows.of(anchors.classes, rows)})
        client.train()
        updates.append(client.send()["weights"])
    assert same_state(updates[0], updates[1])
    assert not same_state(updates[0], updates[2])


def test_noisy_layers_are_redrawn_and_the_body_is_not():
    synthesis = server("lander").synthesis()
    synthesis.round()
    noisy, body = synthesis.noisy.weight.detach().clone(), Weights.of(synthesis.generator)
    labels, _ = synthesis.begin_round()
    assert (synthesis.noisy.weight - noisy).std() > 1
    assert same_state(Weights.of(synthesis.generator), body)
    assert len(synthesis.generate(labels).unique(dim=0)) == len(labels)


def test_a_noisy_layer_serves_one_group():
    rows = NoisyLayer(3, 5, batch=5, group=4)(torch.eye(3)[[0, 1, 0, 1, 0]])
    assert torch.allclose(rows[0], rows[2])
    assert not torch.allclose(rows[0], rows[4])


@pytest.mark.parametrize(("classes", "size"), [(10, 256), (1, 4), (100, 7)])
def test_labels_are_as_even_as_the_batch_allows(classes, size):
    counts = np.bincount(even_labels(classes, size, np.random.default_rng(0)), minlength=classes)
    assert counts.sum() == size
    assert set(counts) <= {size // classes, size // classes + 1}


def test_only_the_feature_term_sees_the_projection(carriers):
    client = pupil("lander", carriers)
    client.model.eval()
    images = next(client.synthetic).x
    distilled, drift = client.transfer(images)
    assert drift == 0
    client.projection.bias.data += 0.5
    assert [term.item() for term in client.transfer(images)] == pytest.approx([distilled.item(), 0.25])


def test_without_old_classes_the_loss_is_that_of_the_first_stage():
    untaught = pupil("lander", carriers_sent("lander", known=()))
    taught = pupil("lander", carriers_sent("lander", known=(2, 3)))
    assert taught.teacher is not None
    assert taught.loss(whole(taught)) == untaught.loss(whole(untaught))


@pytest.mark.parametrize(("keep", "value"), [("last", 3), ("lowest_loss", 1)])
def test_a_stage_ends_with_the_chosen_model(keep, value):
    strategy = server("lander", known=(), method__keep=keep)
    for number, loss in enumerate([5.0, 2.0, 4.0], 1):
        parts = {name: filled(getattr(strategy, name), number) for name in ("weights", "projection")}
        strategy.aggregate([Reply(0, 1, {**strategy.expected("train"), **parts, "loss": Arrays.of(total=loss)})])
    strategy.end_stage()
    assert strategy.weights["head.bias"][0] == strategy.projection["bias"][0] == value


def test_the_learned_scale_gives_clients_what_the_teacher_saw():
    images = 0.4 + 0.2 * torch.rand(2, 1, 8, 8)
    raw, learned = (server("lander", method__pool_scale=scale).synthesis() for scale in ("raw", "learned"))
    assert torch.equal(raw.for_pool(images), images)
    assert torch.allclose(2 * learned.for_pool(images) - 1, learned.normalize(images), atol=1e-6)


def test_the_cosine_ends_at_its_floor(carriers):
    client, rates = pupil("lander", carriers, stream__rounds=1000), []
    for client.round_number in (1, 501, 1000):
        rates.append(client.lr)
    assert rates == pytest.approx([0.04, 0.0205, 0.001], abs=1e-6)


def test_the_radius_follows_the_anchors_unless_it_is_set():
    assert server("lander").radius == pytest.approx(2 / 7)  # the digits 2 and 3 differ in two of seven segments
    assert server("lander", method__radius=0.5).radius == 0.5
