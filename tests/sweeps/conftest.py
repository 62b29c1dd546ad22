import pytest
from support import QUICK

import hero_flwr
from hero_flwr import reports


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    """`sweep({"seed": [0, 1]})`: small in-process jobs in one folder. The joint report's figures would dominate
    the cost, so it is left to test_on_ray.py."""
    monkeypatch.setattr(reports, "write_report", lambda roots, out: [])

    def small_sweep(axes, file=None, **overrides):
        return hero_flwr.sweep(QUICK | {"sweep": axes} | (file or {}), out=tmp_path / "sweep", **overrides)

    return small_sweep
