import numpy as np
import pytest
import torch
from plane import Federation, points
from support import FIXTURES, client_states, make_strategy, parcel, same_state
from torch.nn import functional

from hero_flwr.carriers import Arrays, CarrierError, Reply, Weights
from hero_flwr.methods.fedgen.feature_generator import FeatureGenerator

SMALL = {"method.hidden_dim": 16, "method.noise_dim": 4, "method.server_steps": 30}


def report(strategy, client, counts):
    return Reply(client, 4, {"head": strategy.head, "counts": Arrays.of(counts=np.array(counts, np.int32))})


def generated(weights, width=16):
    """Features of 100 labels from the generator with these weights."""
    generator = FeatureGenerator(2, 4, 16, width)
    weights.load_into(generator)
    drawn = generator.draw(np.array([0.5, 0.5]), 100, np.random.default_rng(0))
    return generator(drawn.x, drawn.y).detach(), drawn.y


def test_the_trained_generator_is_the_one_that_is_sent():
    torch.manual_seed(0)
    strategy = make_strategy("fedgen", width=16, **SMALL)
    head = strategy.new_model().head

    def loss():
        features, labels = generated(strategy.configure(0)["generator"])
        return functional.cross_entropy(head(features), labels).item()

    before = loss()
    strategy.aggregate([report(strategy, 0, [2, 2])])
    assert same_state(strategy.head, Weights.of(head))
    assert loss() < before / 2


def test_the_prior_counts_each_shard_once_and_keeps_old_tasks():
    strategy = make_strategy("fedgen", classes=3, **SMALL)
    strategy.aggregate([report(strategy, 0, [3, 1, 0])])
    strategy.aggregate([report(strategy, 0, [3, 1, 0]), report(strategy, 1, [1, 3, 0])])
    assert strategy.configure(0)["prior"]["prior"].tolist() == [0.5, 0.5, 0]
    drawn = FeatureGenerator(3, 4, 4, 4).draw(strategy.prior, 500, np.random.default_rng(0))
    assert set(drawn.y.tolist()) == {0, 1}
    strategy._context.stage = 1
    strategy.aggregate([report(strategy, 0, [0, 0, 8])])
    assert strategy.prior.tolist() == [0.25, 0.25, 0.5]


def test_a_negative_count_is_refused():
    strategy = make_strategy("fedgen", **SMALL)
    with pytest.raises(CarrierError, match="a count that is negative"):
        strategy.check_reply("train", report(strategy, 1, [5, -1]))


def test_the_generated_term_reaches_only_the_head():
    federation = Federation("fedgen", [points(0)], train__batch_size=1, **SMALL).run()
    client = federation.client(0)
    client.seen_classes = [0]  # the other class is one that only other clients have seen
    client.receive(parcel(**federation.strategy.configure(0)))
    client.generated_loss().backward()
    assert client.model.head.weight.grad.any(1).all()
    assert all(p.grad is None for p in [*client.model.extractor.parameters(), *client.generator.parameters()])


def test_without_the_generated_term_it_is_lg_fedavg(run):
    keys = {"model.name": f"{FIXTURES}/parts.py:with_batch_norm", "stream.train_per_class": 8, "stream.clients": 2}
    fedgen = run("fedgen", method__name="fedgen", method__lam=0, **SMALL, **keys)
    plain = run("plain", method__name="lg_fedavg", **keys)
    assert same_state(client_states(fedgen.folder), client_states(plain.folder))


def test_a_client_keeps_a_class_that_it_lacks():
    def recall(lam):
        data = [points(0, (0,)), points(1, (1,))]
        federation = Federation("fedgen", data, method__lam=lam, train__lr=0.5, **SMALL).run()
        features, labels = generated(federation.run(clients=[0]).download()["generator"])
        logits = federation.client(0).model.head(features[labels == 1])
        return (logits.argmax(1) == 1).float().mean().item(), logits.softmax(1)[:, 1].mean().item()

    (correct, confidence), (_, untaught) = recall(1), recall(0)
    assert correct > 0.95
    assert confidence > untaught
