import numpy as np
import pytest
import torch
from support import fit, make_client, make_strategy, parcel, same_state

from hero_flwr import InputError
from hero_flwr.carriers import CarrierError, Reply, Weights
from hero_flwr.errors import RunError
from hero_flwr.methods.affcl.flow import ConditionalFlow, plausibility
from hero_flwr.training.vectors import parameter_vector

KEYS = {"method.hidden": 4, "model.feature_dim": 4}
X, Y = [[1, 0], [0, 1], [1, 1], [2, 0]], [0, 1, 0, 1]


def server_for(known=(), **keys):
    """With `known`, it has a teacher that knows these classes."""
    server = make_strategy("affcl", classes=4, width=4, **KEYS | keys)
    if known:
        server.trained[list(known)] = True
        server.teacher_carriers = server.prepare_teacher()
    return server


def client_of(server, x=X, y=Y, seen=(0, 1), **keys):
    torch.manual_seed(0)
    client = make_client("affcl", x, y, classes=4, seen=list(seen), **KEYS | keys)
    client.task_classes = [0, 1]
    client.receive(parcel(**server.configure(0)))
    return client


def snapshot(client):
    return [Weights.of(part) for part in (client.model.extractor, client.model.head, client.flow)]


def test_weights_on_paper():
    """Class 0 has μ = 0 and v = 1. Class 1 has one sample, class 2 none, and class 3 no variance."""
    real, real_labels = torch.tensor([1.0, -1, 5, 2, 2])[:, None].expand(-1, 3), torch.tensor([0, 0, 1, 3, 3])
    latents, labels = torch.tensor([0.0, 3, 0, 0, 2])[:, None].expand(-1, 3), torch.tensor([0, 0, 1, 2, 3])
    weights = plausibility(latents, labels, real, real_labels, torch.tensor(0.25))
    assert weights.tolist() == pytest.approx([0.3989, 0.0044, 0.25, 0.25, 3.9894], abs=1e-4)


@pytest.mark.parametrize("width", [2, 4, 7])
def test_the_flow_inverts_and_its_density_follows_the_jacobian(width):
    torch.manual_seed(width)
    flow, x, y = ConditionalFlow(width, 3, 4, 8, 2, seed=width), torch.randn(5, width), torch.randint(3, (5,))
    for parameter in flow.parameters():
        parameter.detach().add_(0.1 * torch.randn_like(parameter))
    latents, log_determinant = flow(x, y)
    torch.testing.assert_close(flow.inverse(latents, y), x, atol=1e-4, rtol=0)
    jacobian = torch.autograd.functional.jacobian(lambda row: flow(row[None], y[:1])[0][0], x[0])
    assert log_determinant[0].item() == pytest.approx(jacobian.slogdet()[1].item(), abs=1e-4)
    normal = torch.distributions.Normal(0, 1).log_prob(latents).sum(1)
    torch.testing.assert_close(flow.log_density(x, y)[0], normal + log_determinant)


def test_the_shuffles_come_from_the_seed_and_do_not_travel():
    first, second = (ConditionalFlow(16, 2, 4, 4, 1, seed=3) for _ in range(2))
    assert torch.equal(first.couplings[3].order, second.couplings[3].order)
    assert all(tensor.is_floating_point() for tensor in first.state_dict().values())


def test_the_flow_learns_where_each_class_lies():
    client = client_of(server_for(), method__flow_lr=0.03)
    labels = torch.arange(32) % 2
    for _ in range(40):
        client.flow_step(torch.randn(32, 4) + 6 * labels[:, None] - 3, labels)
    generated, drawn, _ = client.flow.sample(torch.arange(2), 200)
    assert ((generated.mean(1) > 0) == drawn).float().mean() > 0.9


@pytest.mark.parametrize(
    ("step", "changes"), [("flow_step", [False, False, True]), ("replay_step", [False, True, False])]
)
def test_each_step_changes_only_its_own_part(step, changes):
    client = client_of(server_for(known=[0, 2]))
    before, teacher = snapshot(client), Weights.of(client.teacher_flow)
    getattr(client, step)(torch.randn(4, 4), torch.tensor(Y))
    assert [not same_state(*pair) for pair in zip(before, snapshot(client), strict=True)] == changes
    assert same_state(teacher, Weights.of(client.teacher_flow))
    assert all(p.grad is None for module in (client.model, client.flow) for p in module.parameters())


def test_the_flow_rehearses_everyones_classes_and_the_classifier_only_its_own():
    server = server_for(known=[2, 3])
    client = client_of(server, seen=[0, 1, 2])
    chosen = [columns.index.tolist() for columns in (client.teacher_columns, client.replayed, client.distilled)]
    assert chosen == [[2, 3], [0, 1, 2], [2]]


def test_a_late_client_is_taught_by_the_end_of_the_last_stage():
    server = server_for(known=[2])
    frozen = (server.weights, server.flow)
    server.aggregate([fit(client_of(server), server.configure(0))])
    client = client_of(server)
    assert same_state((Weights.of(client.teacher), Weights.of(client.teacher_flow)), frozen)
    assert not same_state(Weights.of(client.flow), frozen[1])


def test_without_replay_and_distillation_it_is_fedavg():
    server, shared = server_for(known=[0, 2]), {"train.optimizer": "adam", "train.lr": 0.01, "train.batch_size": 2}
    off = {"method.replay_weight": 0, "method.feature_kd": 0, "method.output_kd": 0}
    plain = make_client("fedavg", X, Y, classes=4, seen=[0, 1], model__feature_dim=4, **shared)
    reply = fit(client_of(server, **shared, **off), server.configure(0))
    assert same_state(reply["weights"], fit(plain, server.configure(0))["weights"])
    assert same_state(reply["flow"], server.flow)


def test_flows_are_averaged_by_samples_and_one_of_another_size_is_refused():
    server = server_for()
    reply = fit(client_of(server), server.configure(0))
    flows = [Weights({name: np.full_like(a, value) for name, a in server.flow.arrays.items()}) for value in (0, 4)]
    server.aggregate([Reply(0, examples, reply | {"flow": flow}) for examples, flow in zip((3, 1), flows, strict=True)])
    assert all((array == 1).all() for array in server.flow.arrays.values())
    with pytest.raises(CarrierError):
        server_for(method__hidden=5).flow.check_like(server.expected("train")["flow"])


def test_two_samples_of_two_classes_stay_finite():
    client = client_of(server_for(known=[2, 3]), X[:2], Y[:2])
    client.train()
    assert all(np.isfinite(value) and value > 0 for value in client.metrics.values())


def test_a_diverged_flow_names_its_own_rate():
    with pytest.raises(RunError, match=r"method\.flow_lr"):
        client_of(server_for(), method__flow_lr=1e20).train()


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_a_diverged_flow_recommends_adam_only_under_sgd(optimizer):
    with pytest.raises(RunError) as raised:
        client_of(server_for(), method__flow_lr=1e20, train__optimizer=optimizer).train()
    assert ("train.optimizer=adam" in str(raised.value)) == (optimizer == "sgd")


@pytest.mark.parametrize("keys", [{"method.couplings": 1}, {"method.explore": 2}, {"method.hidden": 4096}])
def test_bad_settings(keys):
    with pytest.raises(InputError, match=next(iter(keys))):
        server_for(**keys)


@pytest.mark.parametrize("width", [1, 8193])
def test_an_impossible_feature_width_is_refused(width):
    with pytest.raises(InputError, match=r"model\.feature_dim"):
        make_strategy("affcl", width=width)


def replay_a_stray_feature(**keys):
    """Returns the length of the head's step."""
    client = client_of(server_for(), train__optimizer="sgd", train__lr=0.05, **keys)
    client.flow.sample = lambda classes, count: (torch.full((2, 4), 1e6), torch.tensor([0, 1]), torch.zeros(2, 4))
    before = parameter_vector(client.model.head)
    client.replay_step(client.model.features(client.shard.x).detach(), client.shard.y)
    return float((parameter_vector(client.model.head) - before).norm())


def test_a_stray_feature_stops_a_run_under_sgd_unless_the_step_is_clipped():
    with pytest.raises(RunError, match=r"times as large\. Set method\.replay_clip=10"):
        replay_a_stray_feature()
    assert replay_a_stray_feature(method__replay_clip=10) == pytest.approx(0.05 * 10, rel=1e-4)
