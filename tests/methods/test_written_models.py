"""Every method trains, saves and exports a model as people write them, and leaves its frozen parameters at home."""

import pytest
import torch
from release import cases
from safetensors import safe_open
from support import FIXTURES

import hero_flwr
from hero_flwr import datasets
from hero_flwr.carriers import records
from hero_flwr.config import DatasetSettings

FROZEN = 700_001
OWN_BACKBONE = {"fedta", "pfedmxf", "pilora"}
BY_DISTANCE = {"fedproto", "fedtgp"}
"""Their scores are distances to prototypes, in float64."""
QUICK = {("fedavg", "everything_float16"), ("fedkd", "everything_bfloat16"), ("fedweit", "Everything")}


def holds_frozen(size):
    """Whether an array could be the frozen table, alone or in one vector with the model's other parameters."""
    return FROZEN <= size < FROZEN + 10_000


@pytest.mark.parametrize(
    ("name", "model"),
    [
        pytest.param(name, model, marks=[pytest.mark.exhaustive] * ((name, model) not in QUICK))
        for model in ("Everything", "everything_bfloat16", "everything_float16")
        for name in cases.METHODS
        if name not in OWN_BACKBONE
    ],
)
def test_a_method_takes_the_model_and_never_sends_or_saves_what_is_frozen(name, model, tmp_path, monkeypatch):
    cases.skip_slow_writes(monkeypatch)
    sizes, encode = [], records._encode
    monkeypatch.setattr(records, "_encode", lambda array: sizes.append(array.size) or encode(array))
    keys = {"model.name": f"{FIXTURES}/written_models.py:{model}", "stream.clients": 2, "stream.tasks": 2}
    result = hero_flwr.run(cases.settings(name) | keys | {"stream.participation": 1.0}, out=tmp_path)
    assert sizes or name == "local"
    for file in (tmp_path / "state").rglob("*.safetensors"):
        with safe_open(file, "numpy") as saved:
            sizes += [saved.get_tensor(key).size for key in saved.keys()]  # noqa: SIM118
    assert not any(map(holds_frozen, sizes))

    predictor = result.model(0)
    assert any(torch.is_tensor(value) and value.numel() == FROZEN for value in predictor.state_dict().values())
    if "dataset.name" not in cases.settings(name):
        scores = predictor(torch.tensor(datasets.load(DatasetSettings()).x[:5]))
        assert scores.dtype == (torch.float64 if name in BY_DISTANCE else torch.float32)
        assert scores.isfinite().any(1).all()
