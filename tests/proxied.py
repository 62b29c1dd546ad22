"""The halves of GLFC and LGA without an engine, for the tests of both."""

import numpy as np
import torch
from plane import filled
from support import make_client, make_strategy

from hero_flwr.carriers import Arrays, ClassRows, Reply
from hero_flwr.streams import Plan, Task
from hero_flwr.training.data import Batch, Shard

SHAPE = (1, 4, 4)


def images(count, seed=0):
    return torch.tensor(np.random.default_rng(seed).uniform(-1, 1, (count, *SHAPE)), dtype=torch.float32)


def client_in_stage(method, stage, tasks, x, y, exemplars=None, **keys):
    """A client that has finished `tasks[:stage]`. `exemplars` is an (x, y) for its memory."""
    client = make_client(method, x, y, seen=sorted({c for task in tasks[: stage + 1] for c in task}), **keys)
    client.stage, client.task_classes = stage, tasks[stage]
    if exemplars:
        old = Shard(torch.as_tensor(exemplars[0], dtype=torch.float32), torch.tensor(exemplars[1]), torch.nn.Identity())
        client.memory.add(old, np.arange(len(old)))
    return client


def whole_batch(client):
    data = client.training_data()
    return Batch(data.x, data.y, torch.arange(len(data)))


def server(method, rounds=3, **keys):
    """In round 1 of two stages, with two clients on the classes 0 and 1 and then on 2."""
    keys = {"method.inversion_steps": 3, "method.iterates": 2, "stream.rounds": rounds} | keys
    torch.manual_seed(0)
    strategy = make_strategy(method, classes=3, shape=SHAPE, **keys)
    strategy._context.plan = Plan("abc", [], [Task((0, 1)), Task((2,))], [[0, 1]] * 2, [[[0, 1]] * rounds] * 2)
    strategy.records = []
    strategy._context.record = lambda name, value: strategy.records.append((name, value))
    return strategy


def recorded(strategy, name):
    return [value for key, value in strategy.records if key == name]


def upload(strategy, value=0, labels=(), client=0, examples=1):
    """A reply whose weights are all `value`, with a gradient for each of `labels`."""
    encoder = strategy._encoder
    rows = torch.zeros(len(labels), encoder.size)
    for row, image, label in zip(rows, images(len(labels), client), labels, strict=True):
        row.copy_(encoder.gradient(image, label))
    carriers = {
        "weights": filled(strategy.weights, value),
        "classes": Arrays.of(mask=np.array([True, True, False])),
        "gradients": ClassRows.of(np.arange(len(labels)), rows),
    }
    return Reply(client, examples, carriers)


def number_of(weights):
    return round(float(weights["head.bias"][0]))


def play_stage(strategy, scores, labels=((0,),)):
    """Round n's aggregate is all n, and scores `scores(n, monitor size)`. `labels` lists each round's gradients."""
    strategy.score = lambda model, monitor, columns: scores(round(float(model.head.bias[0])), len(monitor))
    for number in range(1, strategy.plan.rounds + 1):
        strategy._context.round = number
        sent = labels[number - 1] if number <= len(labels) else ()
        strategy.aggregate([upload(strategy, number, sent, client=len(strategy.uploaded) % 2)])
    strategy.end_stage()
    return strategy.configure(0)
