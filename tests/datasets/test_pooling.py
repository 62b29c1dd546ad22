"""What sites agree on from counts and sums is what a reader makes of their rows in one file."""

import numpy as np
import pandas as pd
import pytest

from hero_flwr import InputError, datasets
from hero_flwr.config import DatasetSettings
from hero_flwr.datasets.pooling import pool, summarise


def read(path, table):
    table.to_csv(path, index=False)
    return datasets.load(DatasetSettings(name="table", path=str(path), label="y", split_column="split"))


def scaled(dataset):
    return (dataset.x.astype(np.float64) - dataset.mean) / dataset.std


def site_table(rng, rows):
    colours = rng.choice(["red", "green", "blue", "10 dark", "9 pale"][: rng.integers(2, 4)], 2, replace=False)
    table = pd.DataFrame(
        {
            "dose": rng.normal(rng.normal(0, 50), rng.uniform(0.1, 9), rows).round(3),
            "seen": 1_700_000_000 + rng.integers(0, 300) + rng.integers(0, 90, rows),
            "colour": rng.choice(colours, rows),
            "flat": 0.1,
            "smoker": rng.choice(["yes", "no"], rows),
            "y": rng.choice(["a", "b"], rows),
            "split": ["train"] * (rows - 10) + ["test"] * 10,
        }
    )
    for column in ("dose", "colour"):
        table[column] = table[column].mask(rng.random(rows) < rng.choice([0, 0.2, 1], p=[0.4, 0.4, 0.2]))
    return table


@pytest.mark.parametrize("seed", range(12))
def test_each_sites_samples_come_out_as_in_the_pooled_table(tmp_path, seed):
    rng = np.random.default_rng(seed)
    tables = [site_table(rng, rng.integers(30, 90)) for _ in range(3)]
    sites = {f"site {k}": read(tmp_path / f"{k}.csv", table) for k, table in enumerate(tables)}
    whole = read(tmp_path / "all.csv", pd.concat(tables))
    agreed = pool({name: summarise(site) for name, site in sites.items()})
    assert agreed.features == list(whole.feature_names)
    parts = [(scaled(agreed.applied(site)), site.train) for site in sites.values()]
    joined = np.concatenate([x[:train] for x, train in parts] + [x[train:] for x, train in parts])
    np.testing.assert_allclose(joined, scaled(whole), atol=1e-4)


def test_signals_are_pooled_by_channel_and_constants_are_left_alone(tmp_path):
    rng = np.random.default_rng(0)
    parts = [rng.normal(k * 3, k + 1, (20, 2, 1, 16)).astype(np.float32) for k in range(2)]

    def load(name, x, **options):
        np.savez(tmp_path / f"{name}.npz", x=x, y=np.arange(len(x)) % 2)
        return datasets.load(DatasetSettings(name="npz", path=str(tmp_path / f"{name}.npz"), test_share=0, **options))

    agreed = pool({k: summarise(load(k, x, modality="sensor")) for k, x in enumerate(parts)})
    whole = load("all", np.concatenate(parts), modality="sensor")
    np.testing.assert_allclose([agreed.mean, agreed.std], [whole.mean, whole.std], rtol=1e-9)
    pictures = summarise(load("pictures", rng.integers(0, 255, (8, 8, 8), np.uint8)))
    assert (pictures.sums, pool({"a": pictures, "b": pictures}).mean) == (None, [0.5])


def test_a_rare_category_and_a_nearly_empty_column_are_not_disclosed(tmp_path):
    table = site_table(np.random.default_rng(1), 40).assign(colour=["mauve"] * 2 + ["red"] * 38, dose=np.nan)
    table.loc[0, "dose"] = 77.5
    summary = summarise(read(tmp_path / "a.csv", table), min_group=5)
    sums = dict(zip(summary.form.features, summary.sums.T.tolist(), strict=True))
    assert (sums["colour=red"], sums["dose"]) == ([28, 28, 0], [0, 0, 0])
    assert "mauve" not in summary.form.model_dump_json()
    assert not summary.form.offsets


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(columns="flat"), "only one has flat.*dataset.features"),
        (lambda table: table.assign(smoker=["yes", "no", "once", "no"] * 10), "Column smoker.*dataset.categories"),
    ],
)
def test_tables_that_cannot_be_joined_are_refused_by_site_and_column(tmp_path, change, message):
    table = site_table(np.random.default_rng(2), 40)
    with pytest.raises(InputError, match=message):
        pool({"a": summarise(read(tmp_path / "a.csv", table)), "b": summarise(read(tmp_path / "b.csv", change(table)))})
