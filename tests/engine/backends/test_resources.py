import pytest

from hero_flwr import InputError
from hero_flwr.config import EngineSettings
from hero_flwr.engine.backends.placement import deal
from hero_flwr.engine.backends.resources import Shares, divide


@pytest.mark.parametrize(
    ("settings", "clients", "nodes", "expected"),
    [
        ({}, 20, [{"CPU": 8}], Shares(8, 1, 0)),
        ({"threads": 2}, 20, [{"CPU": 8}, {"CPU": 3}], Shares(5, 2, 0)),
        ({"workers": 4}, 20, [{"CPU": 8}, {"CPU": 8}], Shares(4, 3, 0)),
        ({}, 20, [{"CPU": 6, "GPU": 2}], Shares(6, 1, 0.333)),
        ({}, 20, [{"CPU": 64, "GPU": 2}], Shares(8, 1, 0.25)),
        ({}, 2, [{"CPU": 16, "GPU": 2}], Shares(2, 1, 1)),
        ({"gpus_per_client": 0}, 20, [{"CPU": 4, "GPU": 1}], Shares(4, 1, 0)),
        ({"gpus_per_client": 0.5}, 20, [{"CPU": 4, "GPU": 1}, {"CPU": 4}], Shares(2, 1, 0.5)),
        ({"gpus_per_client": 0.4}, 20, [{"CPU": 8, "GPU": 2}], Shares(4, 1, 0.4)),
        ({"device": "cpu", "gpus_per_client": 0.5}, 20, [{"CPU": 4, "GPU": 1}], Shares(4, 1, 0)),
        ({"routing": "flower"}, 6, [{"CPU": 6, "GPU": 4}], Shares(4, 1, 1)),
        ({"routing": "flower"}, 6, [{"CPU": 6, "GPU": 1}], Shares(4, 1, 0.25)),
    ],
)
def test_workers_and_their_shares(settings, clients, nodes, expected):
    assert divide(EngineSettings(**settings), clients, nodes) == expected


@pytest.mark.parametrize(
    ("clients", "nodes", "expected"),
    [
        (6, [{"CPU": 6, "GPU": 4}], "00 01 02 03 00 01"),
        (5, [{"CPU": 8, "GPU": 2}, {"CPU": 8}, {"CPU": 8, "GPU": 2}], "00 20 01 21 00"),
        (5, [{"CPU": 1, "GPU": 1}, {"CPU": 8, "GPU": 2}], "00 10 11 10 11"),
    ],
)
def test_workers_are_dealt_to_the_gpus_in_turn(clients, nodes, expected):
    shares = divide(EngineSettings(), clients, nodes)
    assert [f"{node}{gpu}" for node, gpu in deal(shares, min(clients, shares.workers), nodes)] == expected.split()


def test_a_cluster_without_gpus_refuses_cuda():
    with pytest.raises(InputError, match="no node of Ray has a GPU"):
        divide(EngineSettings(device="cuda"), 4, [{"CPU": 8}])
