import numpy as np
import pytest
import torch
from support import fit, make_client, make_strategy, parcel, same_state
from torch import nn

from hero_flwr import InputError
from hero_flwr.carriers import Arrays, Reply, Weights
from hero_flwr.carriers.kinds import CarrierError
from hero_flwr.methods.fedas.feature_alignment import alignment_loss
from hero_flwr.models import Model


def scaling(theta):
    """h(x) = θ·x under a zero head without a bias."""
    model = Model(nn.Linear(1, 1, bias=False), nn.Linear(1, 2, bias=False), 1, 1)
    nn.init.constant_(model.extractor.weight, theta)
    nn.init.zeros_(model.head.weight)
    return model


def message(theta):
    return parcel(extractor=Weights.of(scaling(theta).extractor))


def reply(client, theta, trace, examples):
    return Reply(client, examples, {**message(theta), "fisher": Arrays.of(trace=np.float32(trace))})


@pytest.mark.parametrize(
    ("traces", "weighting", "mean"),
    [
        ((1, 3), "fisher", 3),
        ((1e38, 3e38), "fisher", 3),
        ((-1, 1), "fisher", 4),
        ((0, 0), "fisher", 4 / 101),
        ((1, 3), "counts", 4 / 101),
    ],
)
def test_extractors_are_weighted_by_their_traces(traces, weighting, mean):
    server = make_strategy("fedas", model__name="mlp", method__weighting=weighting)
    server.aggregate([reply(0, 0, traces[0], 100), reply(1, 4, traces[1], 1)])
    assert server.extractor["weight"].item() == pytest.approx(mean)


@pytest.mark.parametrize("batches", [1, 2])
def test_the_trace_is_a_sum_over_batches(batches):
    client = make_client("fedas", [[1]] * batches, [0] * batches, model=scaling(1), train__batch_size=1)
    assert client.fisher_trace() == pytest.approx(0.5 * batches)


def test_the_trace_covers_the_extractor():
    model = scaling(0)
    model.head.weight.data[0] = 2
    assert make_client("fedas", [[1]], [0], model=model).fisher_trace() == pytest.approx(1)


def test_one_alignment_step_changes_only_the_extractor():
    client = make_client("fedas", [[1], [3]], [0, 0], model=scaling(1), state={"model": {}})
    client.receive(carriers := message(2))
    assert client.metrics["alignment_loss"] == 8
    assert client.model.extractor.weight.item() == pytest.approx(1.88)
    assert not client.model.head.weight.any()
    assert carriers["extractor"]["weight"] == 2


@pytest.mark.parametrize(("state", "epochs"), [({}, 1), ({"model": {}}, 0)])
def test_no_alignment_on_first_contact_or_if_it_is_off(state, epochs):
    client = make_client("fedas", [[1], [3]], [0, 0], model=scaling(1), state=state, method__alignment_epochs=epochs)
    client.receive(message(2))
    assert client.model.extractor.weight == 2


def test_a_frozen_extractor_is_not_aligned():
    client = make_client("fedas", [[1], [3]], [0, 1], model=scaling(1), state={"model": {}})
    client.model.extractor.requires_grad_(False)
    assert fit(client, message(2))["extractor"]["weight"] == 2


@pytest.mark.parametrize("seed", range(3))
def test_every_class_in_a_batch_counts_alike(seed):
    torch.manual_seed(seed)
    features, labels, means = torch.randn(9, 3), torch.randint(4, (9,)), torch.randn(5, 3)
    by_class = sum((features[labels == c] - means[c]).square().mean() for c in labels.unique())
    assert alignment_loss(features, labels, means).item() == pytest.approx(by_class.item())


def test_the_head_stays_on_the_client_and_a_trained_client_scores_its_own_model():
    server = make_strategy("fedas", model__name="mlp")
    client = make_client("fedas", [[1, 0], [0, 1]], [0, 1], model__name="mlp")
    answer = fit(client, server.configure(0))
    assert answer.keys() == server.expected("train").keys()
    for name, form in server.expected("train").items():
        answer[name].check_like(form)
    with pytest.raises(CarrierError):
        Weights.of(client.model).check_like(server.expected("train")["extractor"])

    server.aggregate([answer])
    assert server.evaluation_carriers(0) == {}
    assert client.predictor(parcel()) is client.model
    newcomer = make_client("fedas", [[1, 0]], [0], model__name="mlp").predictor(server.evaluation_carriers(1))
    assert same_state(Weights.of(newcomer.extractor), server.extractor)


@pytest.mark.parametrize(("key", "value"), [("alignment_lr", -1), ("alignment_batch", 0), ("weighting", "plain")])
def test_bad_settings(key, value):
    with pytest.raises(InputError, match=key):
        make_strategy("fedas", **{f"method.{key}": value})
