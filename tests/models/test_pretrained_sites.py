"""Pretrained models at sites that have their own texts."""

import shutil

import numpy as np
import pandas as pd
import pytest
from hospitals import NAMES, Hospitals, edit_site
from pretrained_support import WORDS, text_model

import hero_flwr
from hero_flwr.errors import InputError, RunError

pytestmark = [pytest.mark.exhaustive, pytest.mark.filterwarnings("ignore::hero_flwr.HeroWarning")]


def test_sites_approve_the_checkpoint_must_have_its_weights_and_the_server_exports_its_tokenizer(tmp_path, monkeypatch):
    monkeypatch.setattr("hero_flwr.reports.page.render", lambda *_: "")
    rng, folder = np.random.default_rng(0), tmp_path / "bert"
    texts = [" ".join(rng.choice(WORDS[3 * (i % 2) :][:3], 3 + i // 8)) for i in range(60)]
    table = pd.DataFrame({"text": texts, "mood": ["glad", "sad"] * 30, "site": np.repeat(NAMES, 20)})
    table["split"] = (["train"] * 14 + ["test"] * 6) * 3
    text_model(folder)
    data = {"name": "table", "label": "mood", "text_column": "text", "split_column": "split"}
    keys = {f"dataset.{key}": value for key, value in data.items()}
    keys |= {"stream.scenario": "static", "stream.rounds": 2, "model.name": str(folder), "model.finetune": "lora"}
    sites = Hospitals(tmp_path, table)
    with pytest.raises((InputError, RunError), match="has not approved"):
        sites.run("unapproved", keys)
    for name in NAMES:
        sites.allow(name, code="any")

    text_model(tmp_path / "other", seed=1)
    edit_site(sites.folder / "west", model={"name": str(tmp_path / "other")})
    with pytest.raises(InputError, match="backbones differ"):
        sites.run("other-weights", keys)

    edit_site(sites.folder / "west", model={"name": str(shutil.copytree(folder, tmp_path / "copy"))})
    result, rows = sites.run("run", keys), table.query("split == 'test'")
    for name in NAMES:
        shutil.rmtree(sites.folder / name)
    found = hero_flwr.predict(hero_flwr.export(result.folder, tmp_path / "models"), rows)
    assert 100 * (found["prediction"] == rows["mood"].to_numpy()).mean() == pytest.approx(result.accuracy)
