import copy
import dataclasses

import numpy as np
import pytest
import torch
from support import fit, linear_model, make_client, make_strategy, parcel, same_state
from torch import nn

from hero_flwr import InputError
from hero_flwr.carriers import Arrays, CarrierError, Reply, Sparse
from hero_flwr.methods import method_for
from hero_flwr.methods.fedweit.decomposition import DecomposedWeight, TaskParts, strongest_units
from hero_flwr.models import Model
from hero_flwr.strategies.fedweit import FedWeIT

NAME = "extractor.1.weight"
X = [[1, 0], [0, 1], [1, 1], [0, 0]]
PLAIN = {"train.optimizer": "sgd", "train.lr": 0.005, "train.epochs": 1}


def parts(addition=0.5, attention=()):
    one = {"w": torch.full((1, 1), addition)}
    return TaskParts({"w": torch.zeros(1)}, one, {"w": torch.tensor(attention)}, {}, {}, [0], 0)


def size(carrier):
    return sum(array.nbytes for array in carrier.arrays.values())


def at(position, state, y=(0, 1, 0, 1), **keys):
    """A client of four classes on the task of the labels `y`."""
    client = make_client("fedweit", np.array(X)[: len(y)], list(y), classes=4, state=state, **PLAIN | keys)
    client.stage, client.task_classes = position, sorted(set(y)) or [0, 1]
    return client


def two_tasks(**keys):
    """The server, a client in its second task, and that client's state after the first."""
    torch.manual_seed(0)
    server, state = make_strategy("fedweit", classes=4), {}
    fit(at(0, state), server.configure(0))
    server.knowledge = [(1, fit(at(0, state), {}, "share")["additions"])]
    client, before = at(1, state, (2, 3, 2, 3), **keys), copy.deepcopy(state)
    client.receive(parcel(**server.configure(0)))
    return server, client, before


def test_the_composed_weight_on_paper():
    layer = DecomposedWeight("w", torch.full((1, 1), 2.0), [parts(attention=[0.25])], [], torch.tensor([[4.0]]), True)
    assert layer().item() == 2.5
    assert layer.penalty(l1=1, drift=0, mask_l1=0, decay=2).item() == 0.5 + 0.5**2 + 2**2


def test_the_drift_starts_at_zero_and_the_base_no_longer_decays():
    base, earlier = torch.full((1, 1), 2.0), parts()
    layer = DecomposedWeight("w", base, [earlier, parts(0.0)], [earlier.own("w", base)], torch.zeros(0, 1), True)
    assert layer.drift().item() == 0
    layer.base.detach().add_(0.1)
    assert layer.penalty(l1=0, drift=100, mask_l1=0, decay=1).item() == pytest.approx(0.125, rel=1e-4)


def test_a_unit_is_averaged_over_its_senders_and_otherwise_stays_local():
    server = make_strategy("fedweit")

    def reply(examples, *values):
        base = np.zeros((128, 2), np.float32)
        base[: len(values)] = np.array(values)[:, None]
        return Reply(0, examples, {"base": Sparse.of({NAME: base}, {NAME: np.arange(128) < len(values)})})

    server.aggregate([reply(1, 2), reply(99, 4, 6)])
    client = at(0, {"base": {NAME: torch.full((128, 2), 7.0)}})
    client.receive(parcel(**server.configure(0)))
    assert client.layers[0].base[:3, 0].tolist() == [3, 6, 7]


def test_the_units_with_the_smallest_mask_logits_are_withheld():
    assert strongest_units(torch.tensor([-3, 0.1, 2, -0.2]), 0.5).tolist() == [True, False, True, False]
    assert strongest_units(torch.zeros(1), 0.9).all()


def test_uploads_are_smaller_than_their_tensors_and_have_the_expected_form():
    server, state = make_strategy("fedweit", classes=4), {}
    base = fit(at(0, state), server.configure(0))["base"]
    assert size(base) == (128 - 38) * 2 * 4 + 128 // 8
    state["tasks"][0].additions[NAME] = torch.full((128, 2), 1e-3).index_fill(0, torch.tensor(5), -1)
    additions = fit(at(0, state), {}, "share")["additions"]
    assert size(additions) == 2 * 4 + 256 // 8
    assert [part.tolist() for part in additions.parts(NAME)] == [[10, 11], [-1, -1]]
    base.check_like(server.expected("train")["base"])
    additions.check_like(server.expected("share")["additions"])


def test_attention_learns_and_foreign_additions_stay():
    _, client, _ = two_tasks()
    layer = client.layers[0]
    foreign = layer.foreign.clone()
    client.train()
    assert foreign.any()
    assert layer.attention.grad.abs().item() > 0
    assert torch.equal(layer.foreign, foreign)


@pytest.mark.parametrize("retroactive", [True, False])
def test_of_an_earlier_task_only_the_addition_can_change(retroactive):
    _, client, before = two_tasks(method__retroactive=retroactive)
    client.train()
    old, new = before["tasks"][0], client.tasks[0]
    assert same_state(old.additions, new.additions) != retroactive
    assert same_state(old, dataclasses.replace(new, additions=old.additions))


def test_anchors_are_taken_before_the_server_overwrites_the_base_and_then_stay():
    server, client, before = two_tasks()
    client.train()
    fit(at(1, client.state, (2, 3)), server.configure(0))
    assert same_state(client.state["anchors"][NAME], [before["tasks"][0].own(NAME, before["base"][NAME])])


def test_prediction_takes_each_class_from_its_own_network_without_a_task():
    _, client, _ = two_tasks(method__l1=0)
    client.train()
    x, predictor = torch.tensor(X).float(), at(0, client.state, method__l1=0).predictor(parcel())
    trained = torch.func.functional_call(client.model, {NAME: client.layers[0]()}, (x,))
    torch.testing.assert_close(predictor(x)[:, 2:], trained[:, 2:])
    torch.testing.assert_close(predictor(x)[:, :2], predictor.members[0](x)[:, :2])


def test_a_client_without_samples_opens_no_task():
    server, state = make_strategy("fedweit", classes=4), {}
    reply = fit(at(0, state, ()), server.configure(0))
    reply["base"].check_like(server.expected("train")["base"])
    assert (reply.examples, state) == (0, {})


def test_embeddings_and_recurrent_layers_are_decomposed():
    class Text(nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding, self.layers = nn.Embedding(2, 3), nn.LSTM(3, 3, batch_first=True)

        def forward(self, x):
            return self.layers(self.embedding(x.long()))[0][:, -1]

    client = at(0, {}, model=Model(Text(), nn.Linear(3, 4), 3, 3))
    fit(client, {"base": Sparse.of(client.base), "foreign": Sparse({})})
    assert [bool(layer.mask.grad.abs().max() > 1e-6) for layer in client.layers] == [True] * 3
    assert client.predictor(parcel())(torch.tensor(X)).isfinite().all()


def test_the_server_holds_j_plus_one_additions_and_returns_nobody_their_own():
    def exchange(name, requests):
        return [Reply(k, 0, {"additions": Sparse.of({NAME: np.full(1, k)})}) for k in sorted(requests)]

    server = make_strategy("fedweit", clients=6, exchange=exchange, method__foreign=2)
    server._context.plan = dataclasses.replace(server.plan, orders=[[0, 1]] * 5 + [[0, 0]], participation=[[[0]]] * 2)
    server.learners = {0, 1, 2, 3, 5}
    server.end_stage()
    assert (len(server.knowledge), server.learners) == (3, {5})
    for client in range(6):
        foreign = server.configure(client)["foreign"]
        donors = {foreign.parts(name)[1].item() for name in foreign.names}
        assert len(donors) == 2
        assert donors <= {0, 1, 2, 3} - {client}


@pytest.mark.parametrize("seed", range(5))
def test_a_sparse_carrier_returns_the_kept_rows(seed):
    rng = np.random.default_rng(seed)
    tensor = rng.random(rng.integers(1, 20, rng.integers(1, 4)))
    kept = rng.random(len(tensor)) < rng.random()
    carrier = Sparse.of({"w": tensor}, {"w": kept})
    carrier.check()
    carrier.check_like(Sparse.of({"w": tensor}))
    assert same_state(carrier.parts("w"), (np.flatnonzero(kept), tensor[kept]))


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"w:rows": np.zeros((2, 2))}, "one row for each mark"),
        ({"w:rows": np.zeros(())}, "one row for each mark"),
        ({"w:kept": np.array([224.0])}, "one row for each mark"),
        ({"w:kept": np.packbits([1, 1, 0, 1])}, "does not exist"),
        ({"w:kept": np.array([224, 0], np.uint8)}, r"not uint8\[1\]"),
        ({"w:rows": np.zeros((3, 5))}, r"\[rows, 5\]"),
        ({"w:rows": np.full((3, 2), np.nan)}, "not finite"),
        ({"extra": np.zeros(1)}, "a bitmap and rows"),
    ],
)
def test_a_malformed_sparse_carrier_is_refused(change, problem):
    form = Sparse.of({"w": np.zeros((3, 2))})
    carrier = Sparse(form.arrays | change)
    with pytest.raises(CarrierError, match=problem):
        carrier.check() or carrier.check_like(form)
    with pytest.raises(CarrierError, match="Arrays was expected"):
        form.check_like(Arrays(form.arrays))


@pytest.mark.parametrize("keys", [{"method.withheld": 1}, {"method.foreign": 101}, {"method.l1": -1}])
def test_bad_settings(keys):
    with pytest.raises(InputError, match=next(iter(keys))):
        make_strategy("fedweit", **keys)


def test_unstable_sgd_and_a_model_without_weight_matrices_are_refused(monkeypatch):
    server = make_strategy("fedweit", train__optimizer="sgd", train__lr=0.05)
    with pytest.raises(InputError, match=r"train\.optimizer=adam"):
        method_for("fedweit").check(server.config, server.settings)
    monkeypatch.setattr(FedWeIT, "new_model", lambda self: linear_model())
    with pytest.raises(InputError, match="weight matrices"):
        make_strategy("fedweit")
