"""Predictors that are more than the private model, exported after a continual run."""

import pytest
import torch

import hero_flwr
from hero_flwr import datasets, streams

SETTINGS = {"fedmrl": {"method.auxiliary_dim": 16}, "fedtgp": {"method.server_epochs": 1}, "fedgh": {}}


@pytest.mark.parametrize("method", SETTINGS)
def test_the_exported_program_scores_what_the_run_scored(run, method, tmp_path):
    keys = {"stream.clients": 2, "stream.train_per_class": 8, "stream.rho": 1.0, "stream.participation": 0.5}
    result = run(method__name=method, **keys, **SETTINGS[method])
    program = torch.export.load(hero_flwr.export(result.folder, tmp_path / "models") / "client-0.pt2").module()
    stream = streams.load(result.folder / "stream")
    dataset = datasets.load(stream.dataset)
    for row in result.scores.query("client == 0 and stage == 1").itertuples():
        index = stream.shards["test"].of(0, row.task)
        predicted = program(torch.tensor(dataset.x[index])).argmax(1).numpy()
        assert 100 * (predicted == dataset.y[index]).mean() == pytest.approx(row.score)
