"""A program that was written against b2a2cdf finds every name by its old path, and its calls still fit."""

import runpy
from importlib.util import find_spec

import pytest
from release import cases, names

from hero_flwr import Strategy, seeds

RELEASED = names.released()
PACKAGES = sorted({".".join(path.split(".")[:2]) for path in RELEASED})


@pytest.mark.parametrize("package", PACKAGES)
def test_released_names_import_and_take_the_released_arguments(package):
    paths = [path for path in RELEASED if ".".join(path.split(".")[:2]) == package]
    found = [problem for path in paths for problem in names.problems(path, RELEASED)]
    assert not found, "\n".join(found)


def test_the_package_can_still_be_run_as_a_module():
    assert find_spec("hero_flwr.__main__")


@pytest.mark.parametrize(
    ("old", "new", "fits"),
    [
        ("(a, b=1)", "(a, b=1, c=2, *, d=3, **more)", True),
        ("(a, b)", "(a, b=1)", True),
        ("(*, a=1, b=2)", "(*, b=2, c=3, a=1)", True),
        ("(a, b=1)", "(a, b=2)", False),
        ("(a, b=1)", "(a, b)", False),
        ("(a, b)", "(b, a)", False),
        ("(a, b)", "(a, c)", False),
        ("(a, b=1)", "(a, c=2, b=1)", False),
        ("(a, b=1)", "(a, *, b=1)", False),
        ("(a)", "(a, *, b)", False),
        ("(a, *rest)", "(a, b=1, *rest)", False),
        ("(a, **more)", "(a)", False),
        ("(a)", "", False),
    ],
)
def test_which_changes_to_a_signature_are_compatible(old, new, fits):
    assert names.compatible(old, new) == fits


def test_a_lost_name_and_a_changed_inherited_hook_are_noticed(monkeypatch):
    monkeypatch.delattr(seeds, "derive")
    monkeypatch.setattr(Strategy, "begin_stage", lambda self, stage: None)
    assert names.problems("hero_flwr.seeds", RELEASED) == ["hero_flwr.seeds.derive is gone"]
    changed = "hero_flwr.strategies.fedavg.FedAvg.begin_stage(self) is now (self, stage)"
    assert changed in names.problems("hero_flwr.strategies.fedavg", RELEASED)


def test_the_page_of_public_names_is_current():
    page = runpy.run_path(cases.ROOT / "docs" / "generate_api.py")["page"]()
    assert (cases.ROOT / "docs" / "api.md").read_text() == page, "run: python docs/generate_api.py"
