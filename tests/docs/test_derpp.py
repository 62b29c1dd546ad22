"""The example of DER++, on numbers that can be checked on paper."""

from math import log

import pytest
import torch
from support import ROOT, linear_model, make_client

DERPP = f"{ROOT}/examples/derpp.py:METHOD"


def client_of(x, y, **keys):
    """It has seen two of three classes, and all of its logits are 0."""
    return make_client(DERPP, x, y, classes=3, seen=[0, 1], model=linear_model(classes=3), **keys)


def step(client, *rows):
    return client.loss(client.shard.batch(torch.tensor(rows)))


@pytest.mark.parametrize(("alpha", "beta"), [(0, 0), (0.3, 0), (0, 0.7), (0.3, 0.7)])
def test_the_loss_adds_stored_logits_of_all_classes_and_stored_labels(alpha, beta):
    client = client_of([[1, 0], [0, 1]], [0, 1], method__alpha=alpha, method__beta=beta)
    assert step(client, 0).item() == pytest.approx(log(2))  # nothing is replayed in its own step

    bias = client.model.head.bias
    bias.data = torch.tensor([log(3), 0, 2])  # the seen classes now get 3/4 and 1/4
    loss = step(client, 1)
    assert loss.item() == pytest.approx(log(4) + alpha * (log(3) ** 2 + 2**2) / 3 + beta * log(4 / 3))

    loss.backward()
    gradient = [3 / 4 + alpha * 2 * log(3) / 3 - beta / 4, -3 / 4 + beta / 4, alpha * 2 * 2 / 3]
    assert bias.grad.tolist() == pytest.approx(gradient)
    assert client.memory.fields["logits"].flatten().tolist() == pytest.approx([0, 0, 0, log(3), 0, 2])


def test_each_term_draws_a_batch_of_its_own():
    client = client_of([[row, 0] for row in range(41)], [0] * 41, method__replay_batch=5)
    step(client, *range(40))
    inputs = []
    client.model.register_forward_pre_hook(lambda _, given: inputs.append(set(given[0][:, 0].tolist())))
    step(client, 40)
    new, for_logits, for_labels = inputs
    assert new == {40}
    assert len(for_logits) == len(for_labels) == 5
    assert for_logits != for_labels
