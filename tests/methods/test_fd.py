import math

import numpy as np
import pytest
import torch
from plane import Federation, batch, constant_model, points, with_other_neighbour
from support import fit, make_client, make_strategy, parcel, rows, same_state

from hero_flwr.carriers import Logits, Reply
from hero_flwr.training.losses import masked_soft_cross_entropy

REPLIES = [
    Reply(0, 90, {"logits": rows(Logits, [0], [[2, 0]])}),
    Reply(1, 10, {"logits": rows(Logits, [0, 1], [[0, 2], [3, 4]])}),
]


def test_a_row_is_the_plain_mean_of_its_senders_and_outlives_them():
    strategy = make_strategy("fd")
    strategy.aggregate(REPLIES)
    assert strategy.configure(0)["logits"].rows.tolist() == [[1, 1], [3, 4]]
    strategy.aggregate(REPLIES[:1])
    assert strategy.configure(0)["logits"].rows.tolist() == [[2, 0], [3, 4]]


def test_leave_one_out_sends_the_others_rows():
    strategy = make_strategy("fd", method__leave_one_out=True)
    strategy.aggregate(REPLIES)
    assert same_state(strategy.configure(0)["logits"], REPLIES[1]["logits"])
    assert same_state(strategy.configure(1)["logits"], REPLIES[0]["logits"])


@pytest.mark.parametrize(("label", "term", "slope"), [(0, math.log(2), -0.5 - 0.25), (1, 0, 0.5)])
def test_the_loss_on_paper_with_and_without_a_row(label, term, slope):
    client = make_client("fd", *points(0), model=constant_model([0, 0]))
    client.receive(parcel(logits=rows(Logits, [0], [[math.log(3), 0]])))
    loss = client.loss(batch([[0, 0]], [label]))
    loss.backward()
    assert loss.item() == pytest.approx(math.log(2) + term)
    assert client.model.head.bias.grad.tolist() == pytest.approx([slope, -slope])


def test_the_term_is_never_negative_and_ignores_a_shift():
    logits, target, known = torch.tensor([[5.0, -5.0]]), torch.tensor([[2.0, -2.0]]), torch.ones(1, 2, dtype=torch.bool)
    term = masked_soft_cross_entropy(logits, target, known).item()
    assert term > 0
    assert masked_soft_cross_entropy(logits, target + 7, known).item() == pytest.approx(term, rel=1e-5)


@pytest.mark.parametrize(("rounds", "lam"), [(1, 1), (3, 0)])
def test_without_rows_or_weight_it_is_local_training(rounds, lam):
    data = [points(0), points(1)]
    distilled = Federation("fd", data, method__lam=lam).run(rounds)
    assert same_state(distilled.weights(), Federation("local", data).run(rounds).weights())


def test_another_client_matters_from_round_2():
    first, second = (federation.run(2) for federation in with_other_neighbour("fd"))
    assert not same_state(first.weights(), second.weights())


def test_a_row_covers_only_the_classes_that_its_sender_had_seen():
    client = make_client("fd", *points(0), classes=3, seen=[0, 1])
    sent = fit(client, {"logits": Logits.empty(3)})["logits"]
    assert np.array_equal(sent.known, [[True, True, False]] * 2)
