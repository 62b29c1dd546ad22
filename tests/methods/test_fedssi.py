import numpy as np
import pytest
import torch
from support import fit, linear_model, make_client, parcel, same_state
from torch import nn

from hero_flwr.carriers import Weights
from hero_flwr.errors import InputError
from hero_flwr.methods.fedssi import METHOD, FedSSISettings
from hero_flwr.methods.fedssi.synaptic_intelligence import SurrogatePath, stiffness
from hero_flwr.training.vectors import gradient_vector, parameter_vector

X, Y = [[1, 0], [0, 2], [3, 1]], [0, 1, 0]
ZERO = parcel(weights=Weights.of(linear_model()))


def walk(lam):
    """Two steps of a scalar v from 0 under the loss (v − 1)²/2: its positions and its path."""
    module = nn.ParameterList([torch.zeros(1)])
    path, positions = SurrogatePath(module, 0.5, FedSSISettings(lam=lam).pull), []
    for _ in range(2):
        module[0].grad = module[0].detach() - 1
        path.step()
        positions.append(module[0].item())
    return positions, path


def finish(x=X, y=Y, state=None, carriers=ZERO, **keys):
    client = make_client("fedssi", x, y, state=state, **{"model": linear_model(), **keys})
    client.end_task(carriers)
    return client.state


@pytest.mark.parametrize(("lam", "end", "credit"), [(0.5, 0.625, 0.5625), (0.2, 0.25, 0.375), (1, 0.75, 0.625)])
def test_the_surrogate_is_pulled_back_and_only_the_data_gradient_earns_credit(lam, end, credit):
    positions, path = walk(lam)
    assert positions == [0.5, end]
    assert path.credit.item() == credit
    assert path.importance(1e-3).item() == pytest.approx(credit / (end**2 + 1e-3))


def test_an_importance_is_never_negative():
    _, path = walk(0.5)
    path.credit.neg_()
    assert path.importance(1e-3).item() == 0


def test_the_penalty_and_its_gradient():
    model = linear_model()
    state = {"importance": torch.tensor([0.0, 0, 0, 0, 2, 0]), "anchor": torch.tensor([0.0, 0, 0, 0, -1, -5])}
    client = make_client("fedssi", X, Y, model=model, state=state, method__strength=0.5)
    client.receive(ZERO)
    penalty = client.penalty()
    penalty.backward()
    assert penalty.item() == 1
    assert gradient_vector(model).tolist() == [0, 0, 0, 0, 2, 0]


@pytest.mark.parametrize("lr", [0, 0.01, 0.5])
def test_no_penalty_step_passes_the_anchor(lr):
    importance = torch.tensor(10 ** np.random.default_rng(0).uniform(-3, 9, 100))
    assert (2 * lr * stiffness(importance, 3, lr) <= 1 + 1e-12).all()
    assert stiffness(torch.tensor(0.25), 3, lr) == 0.75


def test_importances_are_each_clients_own_and_add_up_while_the_anchor_moves():
    first, other = finish(), finish([[5, 1], [1, 1]], [1, 0])
    assert len(first["importance"].unique()) > 1
    assert not torch.equal(first["importance"], other["importance"])
    assert not first["anchor"].any()

    later = linear_model()
    later.head.bias.data[0] = 1
    carriers = parcel(weights=Weights.of(later))
    both = finish(state=dict(first), carriers=carriers)
    assert torch.equal(both["importance"], first["importance"] + finish(carriers=carriers)["importance"])
    assert torch.equal(both["anchor"], parameter_vector(later))


def test_it_is_fedavg_in_the_first_task_or_without_strength_and_training_leaves_the_state():
    def upload(method, state=None, **keys):
        return dict(fit(make_client(method, X, Y, model=linear_model(), state=state, **keys), ZERO))

    state = finish()
    assert same_state(upload("fedssi"), upload("fedavg"))
    assert same_state(upload("fedssi", state, method__strength=0), upload("fedavg"))
    held, free = (reply["weights"]["head.weight"] for reply in (upload("fedssi", state), upload("fedavg")))
    assert np.linalg.norm(held) < np.linalg.norm(free)
    assert same_state(state, finish())


def test_unseen_classes_and_an_empty_shard_gain_no_importance():
    carriers = parcel(weights=Weights.of(linear_model(classes=3)))
    importance = finish(model=linear_model(classes=3), classes=3, seen=[0, 1], carriers=carriers)["importance"]
    assert (importance > 0).tolist() == [True] * 4 + [False] * 2 + [True, True, False]
    assert not finish(np.empty((0, 2)), np.empty(0, int))["importance"].any()


def test_the_surrogate_is_never_scored_and_a_memory_is_still_filled():
    client = make_client("fedssi", X, Y, model=linear_model(), train__replay=2)
    client.end_task(ZERO)
    assert len(client.memory) == 2
    assert not parameter_vector(client.predictor(ZERO)).any()


@pytest.mark.parametrize(("key", "value"), [("lam", 0), ("lam", 1.5), ("strength", -1), ("damping", 0), ("epochs", 0)])
def test_bad_settings_are_refused(key, value):
    with pytest.raises(InputError, match=f"method.{key}"):
        make_client("fedssi", X, Y, **{f"method.{key}": value})


def test_a_pull_that_would_diverge_is_refused():
    with pytest.raises(InputError, match=r"method\.lam above 0\.0123"):
        METHOD.check(make_client("fedssi", X, Y).config, FedSSISettings(lam=0.01))
