import numpy as np
import pytest
import torch
from graph_support import graph_client, graph_strategy, inputs_of, molecule_shard, node_shard, plain_model
from support import fit, parcel, same_state

from hero_flwr.carriers import ClassRows, Reply, Weights
from hero_flwr.methods.power.class_gradients import GradientEncoder
from hero_flwr.methods.power.coverage import best_covering, covers

NODES = [
    node_shard([[1, 0], [3, 2], [0, 5]], [0, 0, 1], [(0, 1)]),
    node_shard([[-1, 0], [4, 4], [0, 2]], [0, 1, 1], [(1, 2)]),
]
MOLECULES = [
    molecule_shard(["CCO", "CN", "c1ccccc1"], [[1, -1], [1, 0], [0, 0]]),
    molecule_shard(["CCCl", "[Na+]", "C1CC1"], [[0, 1], [1, 1], [-1, 0]]),
]


def one_round(shards, **keys):
    strategy = graph_strategy("power", inputs_of(shards[0], 2), **keys)
    torch.manual_seed(0)
    sent = [fit(graph_client("power", shard, **keys), strategy.configure(0)) for shard in shards]
    replies = [Reply(client, 3, reply) for client, reply in enumerate(sent)]
    strategy.aggregate(replies)
    return strategy, replies


def test_the_sample_that_covers_most_is_stored_not_the_one_nearest_the_mean():
    z = torch.tensor([[0], [0.01], [0.02], [5], [10]])
    assert covers(z, 0.1).sum(1).tolist() == [3, 3, 3, 1, 1]
    assert best_covering(z, 9, 0.1) == [0, 3, 4, 1, 2]
    model = plain_model(1)
    client = graph_client("power", node_shard([*z.flip(0).tolist(), [7]], [0] * 5 + [1]), model=model)
    client.end_task(parcel(weights=Weights.of(model)))
    assert client.memory.samples(client.shard).x.features[:, 0].tolist() == pytest.approx([0.02, 7])


def test_a_gradient_gives_back_its_label_and_class_mean_and_is_sent_once_a_stage():
    strategy, replies = one_round(NODES)
    assert strategy.labels.tolist() == [0, 1, 0, 1]
    np.testing.assert_allclose(strategy.means, [[2, 1], [0, 5], [-1, 0], [2, 3]], atol=1e-4)
    assert replies[0]["counts"].rows.tolist() == [[2], [1]]
    state, message = {}, strategy.configure(0)
    sent = [fit(graph_client("power", NODES[0], state=state, stage=stage), message) for stage in (0, 0, 1)]
    assert [len(reply["gradients"].rows) for reply in sent] == [2, 0, 2]
    assert GradientEncoder(1433, 7, 0).length == 208_775


def test_trust_follows_the_decayed_counts():
    strategy = graph_strategy("power", inputs_of(NODES[0], 2))
    strategy.counts = {0: {0: ClassRows.of([0], [[10]])}, 1: {1: ClassRows.of([0], [[3]])}}
    strategy._context.stage = 1
    np.testing.assert_allclose(strategy.teacher_weights([0, 1]), [[0.5, 0], [0.5, 0]])
    np.testing.assert_allclose(strategy.teacher_weights([0]), [[1, 0]])


@pytest.mark.parametrize("shards", [NODES, MOLECULES], ids=["nodes", "molecules"])
def test_the_transfer_lowers_its_loss_and_without_it_this_is_fedavg(shards):
    plain, replies = one_round(shards, method__server_steps=0)
    assert same_state(plain.weights, Weights.mean([reply["weights"] for reply in replies]))
    taught, _ = one_round(shards, method__server_lr=1e-4, method__molecule_server_lr=1e-4)
    before, after = (loss(batch).item() for _, batch, loss in (s.objective(replies) for s in (plain, taught)))
    assert 0 <= after < before
    changed = {name for name, array in plain.weights.arrays.items() if (array != taught.weights[name]).any()}
    assert {name.partition(".")[0] for name in changed} == ({"head", "extractor"} if shards is NODES else {"head"})
    alone, (reply,) = one_round(shards[:1])
    assert same_state(alone.weights, Weights.mean([reply["weights"]]))


def test_the_loss_weighs_task_and_memory_by_beta():
    model = plain_model()
    model.head.weight.data = torch.eye(2)
    task, old = (node_shard([[0, np.log(np.expm1(loss))]], [0]) for loss in (2, 1))
    client = graph_client("power", task, model=model)
    batch = task.batch(torch.tensor([0]))
    assert client.loss(batch).item() == pytest.approx(2)
    client = graph_client("power", task, model=model)
    client.memory.add(old, np.array([0]))
    assert client.loss(batch).item() == pytest.approx(1.01)


def test_a_missing_label_is_no_positive_in_a_prototype_a_count_or_a_pick():
    strategy = graph_strategy("power", inputs_of(MOLECULES[0], 2))
    client = graph_client("power", MOLECULES[0])
    reply = fit(client, strategy.configure(0))
    assert (reply["prototypes"].classes.tolist(), reply["counts"].rows.tolist()) == ([0], [[2]])
    expected = client.model.eval().features(MOLECULES[0].x[:2]).mean(0, keepdim=True)
    np.testing.assert_allclose(reply["prototypes"].rows, expected.detach(), atol=1e-5)
    assert sorted(client.exemplars(parcel(**strategy.configure(0)))) in ([0, 2], [1, 2])
