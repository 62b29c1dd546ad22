import numpy as np
import pytest
import torch
from frozen_support import IMAGES, WIDTH, backbone_values, frozen_client, frozen_strategy, shapes
from support import fit, parcel, rows, same_state

from hero_flwr import InputError
from hero_flwr.carriers import Arrays, Prototypes, Reply, Weights
from hero_flwr.methods.pfedmxf.frequencies import shuffled_frequencies, slot_positions, weight_change

FEW = {"method.frequencies": 8}


def reply(client, value, count=1):
    carriers = {
        "coefficients": Weights({"coefficients": np.full((1, 2, 8), value, np.float32)}),
        "rows": rows(Prototypes, [2], [[value] * WIDTH]),
        "counts": Arrays.of(counts=np.array([0, 0, count, 0])),
    }
    return Reply(client, count, carriers)


def test_one_coefficient_is_a_cosine():
    change = weight_change(torch.tensor([4.0]), torch.tensor([4]), 4)
    assert change.numpy() == pytest.approx(np.repeat([[1], [0], [-1], [0]], 4, 1), abs=1e-6)


@pytest.mark.parametrize("width", [5, 6, 16])
def test_the_changes_of_all_slots_are_orthogonal(width):
    rng, slots = np.random.default_rng(width), len(shuffled_frequencies(width, 0)) // 2
    positions = torch.tensor(slot_positions(np.arange(slots), 2, width, 0)).view(slots, 2)
    values = torch.tensor(rng.normal(size=(slots, 2)))
    changes = torch.stack([weight_change(*slot, width).flatten() for slot in zip(values, positions, strict=True)])
    assert torch.allclose(changes @ changes.T, values.square().sum(1).diag() / 2, atol=1e-9)


def test_coefficients_are_kept_whole_and_head_rows_are_averaged_by_count():
    server = frozen_strategy("pfedmxf", **FEW)
    before = server.head.rows
    server.aggregate([reply(0, 1, count=3), reply(1, 5)])
    assert server.current["coefficients"][:, 0, 0, 0].tolist() == [1, 5]
    assert server.head.rows[2].tolist() == [2] * WIDTH
    assert np.array_equal(server.head.rows[[0, 1, 3]], before[[0, 1, 3]])
    server.aggregate([reply(1, 7)])
    assert server.current["coefficients"][:, 0, 0, 0].tolist() == [1, 7]


def test_a_client_resumes_its_own_slot_and_all_score_the_same_model():
    server, scores = frozen_strategy("pfedmxf", **FEW), []
    server.aggregate([reply(0, 1), reply(1, 5)])
    for number, value in enumerate([1, 5]):
        client = frozen_client("pfedmxf", [2], **FEW)
        client.id = number
        scores.append(client.predictor(parcel(**server.configure(number)))(torch.tensor(IMAGES)))
        assert (client.adapter.coefficients == value).all()
    assert torch.allclose(*scores, atol=1e-4)


def test_a_later_stage_trains_only_its_own_slot_and_rows():
    server, backbone = frozen_strategy("pfedmxf", **FEW), backbone_values()
    server.aggregate([reply(0, 1)])
    client = frozen_client("pfedmxf", [2, 2, 2], **FEW)
    client.stage = server._context.stage = 1
    server.begin_stage()
    before = server.configure(0)
    answer = fit(client, before)
    server.aggregate([answer])
    assert shapes(answer) == {
        "coefficients/coefficients": (1, 2, 8),
        "rows/classes": (1,),
        "rows/rows": (1, WIDTH),
        "counts/counts": (4,),
    }
    assert (server.earlier["slots"].tolist(), server.current["slots"].tolist()) == ([0], [2])
    assert same_state(server.earlier.arrays, before["earlier"].arrays)
    assert 0 < np.abs(server.current["coefficients"]).max() < 0.01
    assert (server.head.rows != before["classifier"].rows).any(1).tolist() == [False, False, True, False]
    assert torch.equal(backbone_values(), backbone)


def test_the_slots_must_fit_the_spectrum():
    assert [len(shuffled_frequencies(width, 0)) // 200 for width in (384, 768)] == [368, 1_474]
    frozen_strategy("pfedmxf", method__frequencies=63)
    with pytest.raises(InputError, match=r"126 frequencies for 2 clients in 1 stages\. Set it to at most 63"):
        frozen_strategy("pfedmxf", method__frequencies=64)
    with pytest.raises(InputError, match="Use fewer clients or tasks"):
        frozen_strategy("pfedmxf", clients=127, method__frequencies=1)
