import pytest

from hero_flwr.config import EngineSettings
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
    ],
)
def test_workers_and_their_shares(settings, clients, nodes, expected):
    assert divide(EngineSettings(**settings), clients, nodes) == expected
