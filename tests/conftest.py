import os
from pathlib import Path

import numpy as np
import pytest
import torch
from support import QUICK

import hero_flwr  # turns telemetry off before any test imports Flower

SAMPLES = Path(os.environ.get("HERO_SAMPLES", Path(__file__).parents[2] / "shared" / "data"))
FASHION = Path("/usr/share/datasets/fashion-mnist")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """No test downloads anything or writes to the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HERO_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HERO_OFFLINE", "1")
        yield


@pytest.fixture(autouse=True)
def seeded():
    """No test depends on what the tests before it have drawn."""
    torch.manual_seed(0)
    np.random.seed(0)


@pytest.fixture(scope="session")
def samples():
    """The folder of real data samples, which is not part of the repository."""
    if not SAMPLES.is_dir():
        pytest.skip("set HERO_SAMPLES to a folder of real data samples")
    return SAMPLES


@pytest.fixture(scope="session")
def fashion():
    if not FASHION.is_dir():
        pytest.skip("install Debian's dataset-fashion-mnist")
    return FASHION


@pytest.fixture
def run(tmp_path):
    """`run("name", method__name="fd")`: a small in-process run on digits, in a folder of that name."""

    def small_run(name="run", **overrides):
        return hero_flwr.run(QUICK, out=tmp_path / name, **overrides)

    return small_run


@pytest.fixture
def no_pages(monkeypatch):
    """For many small runs whose pages nobody reads. Drawing would be a third of their time."""
    monkeypatch.setattr("hero_flwr.reports.page.render", lambda *_: "")
    monkeypatch.setattr("os.fsync", lambda _: None)  # only a power cut needs it
