"""What `hero list datasets` says of each reader."""

import sys

import pytest

from hero_flwr import api, datasets
from hero_flwr.cli.main import list_
from hero_flwr.datasets import builtin, own

HERO_TABLE_10 = {
    ("core", "class-il"): "cifar100 tinyimagenet",
    ("portability", "domain-il"): "pacs domainnet",
    ("portability", "class-il"): "thucnews",
    ("extended", "class-il"): "mnist cifar10 imagenet",
    ("extended", "domain-il"): "rotated-mnist colored-mnist",
}


def test_tiers_and_scenarios_are_the_papers():
    entries = {entry["name"]: entry for entry in api.catalogue("datasets")}
    for (tier, scenario), names in HERO_TABLE_10.items():
        for entry in map(entries.get, names.split()):
            assert (entry["tier"], entry["scenario"], entry["metric"]) == (tier, scenario, "accuracy")
    assert [entries[name]["tier"] for name in ("kvasir", "folder", "table")] == ["htfl", None, None]
    assert [entries[name]["obtain"] for name in ("digits", "mnist", "pacs")] == ["built in", "download", "dataset.path"]


def test_a_public_dataset_says_where_it_comes_from():
    for reader in datasets.readers().values():
        assert not reader.tier or reader.downloads or reader.origin or not reader.needs_files, reader.name


def test_the_text_list(capsys):
    list_("datasets")
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[0] == "Name Tier Modality Scenario Metric How to obtain Description"
    assert any(line.startswith("imagenet extended image class-il accuracy dataset.path, from image") for line in lines)
    assert any(line.startswith("folder image class-il") for line in lines)


@pytest.mark.parametrize("package", [datasets, builtin, own])
def test_a_new_module_with_readers_is_registered(package, tmp_path, monkeypatch):
    (tmp_path / "added.py").write_text(
        "from hero_flwr.datasets import Reader\nREADERS = [Reader(name='added', read=print, description='')]"
    )
    monkeypatch.setattr(package, "__path__", [*package.__path__, str(tmp_path)])
    try:
        assert datasets.readers.__wrapped__()["added"].read is print
    finally:
        del sys.modules[f"{package.__name__}.added"], package.added
