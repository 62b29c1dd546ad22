"""Flower's stock strategies on our streams, and our methods in Flower's own loop."""

import numpy as np
import pytest
from flwr.app import ArrayRecord, Message
from support import FIXTURES, fit, make_client, make_strategy, same_state

from hero_flwr import trees
from hero_flwr.carriers import Reply, Weights, records
from hero_flwr.flower_internals import DirectGrid
from hero_flwr.methods.flower import REPLAYED as STOCK


def step(strategy, *shifts):
    moved = [Weights({name: array + shift for name, array in strategy.weights.arrays.items()}) for shift in shifts]
    strategy.aggregate([Reply(client, 1, {"weights": weights}) for client, weights in enumerate(moved)])
    strategy._context.round += 1


@pytest.mark.parametrize("name", STOCK)
def test_a_stock_strategy_keeps_types_and_resumes(name):
    keys = {"method__strategy": name, "method__options": {"server_momentum": 0.9} if name == "FedAvgM" else {}}
    whole, resumed = (
        make_strategy("flower", shape=(1, 8, 8), model=f"{FIXTURES}/parts.py:with_batch_norm", **keys) for _ in range(2)
    )
    start = whole.weights
    step(whole, 1, 2, 6)
    resumed.load_state_dict(trees.loads(trees.dumps(whole.state_dict()), FIXTURES))
    resumed._context.round = 2
    for strategy in (whole, resumed):
        step(strategy, 3, 1, 1)
    whole.weights.check_like(start)
    assert same_state(whole.weights, resumed.weights)
    assert (whole.weights["head.bias"] > start["head.bias"]).all()


@pytest.mark.parametrize(
    ("name", "options", "moved"), [("FedAvg", {}, 6), ("FedMedian", {}, 4), ("FedAvgM", {"server_momentum": 0.5}, 7.5)]
)
def test_the_stock_rule_is_applied(name, options, moved):
    strategy = make_strategy("flower", method__strategy=name, method__options=options)
    start = strategy.weights["head.bias"]
    step(strategy, 1, 2, 6)
    step(strategy, 1, 2, 6)
    assert strategy.weights["head.bias"] - start == pytest.approx(moved)


@pytest.mark.parametrize("name", STOCK)
def test_a_stock_strategy_learns_on_a_stream(run, name):
    options = {"eta": 0.01} if name in ("FedAdam", "FedYogi", "FedAdagrad") else {}
    stream = {"tasks": 1, "rounds": 5, "alpha": 100, "participation": 0.75}
    assert run(method={"name": "flower", "strategy": name, "options": options}, stream=stream).accuracy > 50


def test_flowers_own_loop_can_drive_a_method():
    x, y = np.eye(2), [0, 1]

    def node(message):
        client, (_, carriers) = (
            make_client("fedavg", x, y, model__feature_dim=2, train__lr=1),
            records.unpack(message.content),
        )
        if message.metadata.message_type == "evaluate":
            correct = int((client.predictor(carriers)(client.shard.x).argmax(1) == client.shard.y).sum())
            return Message(records.pack({"scores": [["test", 0, correct, 2]]}, {}), reply_to=message)
        reply = fit(client, carriers)
        return Message(records.pack({"examples": reply.examples}, reply), reply_to=message)

    result = make_strategy("fedavg").start(DirectGrid(range(2), node), ArrayRecord(), num_rounds=20)
    assert result.train_metrics_clientapp[20]["num-examples"] == 4
    assert result.evaluate_metrics_clientapp[20]["accuracy"] == 100
