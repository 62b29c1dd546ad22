import re
import runpy
from dataclasses import replace
from unittest.mock import patch

import pytest
from official.comparison import Comparison, comparisons, distance
from support import ROOT

from hero_flwr.methods import methods

CASES = comparisons()


@pytest.mark.parametrize(
    "case", [pytest.param(case, id=f"{name}-{n}") for name, cases in CASES.items() for n, case in enumerate(cases)]
)
def test_ours_is_the_official_value_or_differs_as_declared(case):
    assert distance(case.ours(), case.recorded if case.differs else case.official) <= case.tolerance
    assert not case.differs or distance(case.recorded, case.official) > case.tolerance


def test_cases_are_named_after_methods():
    assert CASES.keys() <= methods().keys()


@pytest.mark.parametrize("name", [name for name, method in methods().items() if method.fidelity == "reference"])
def test_a_reference_method_agrees_with_official_code(name):
    assert any(not case.differs for case in CASES.get(name, []))


def test_sources_name_a_repository_a_commit_and_a_file():
    sources = {case.source for cases in CASES.values() for case in cases}
    assert [source for source in sources if not re.fullmatch(r"[\w.-]+/[\w.-]+@[0-9a-f]{7,40} \S.*", source)] == []


def test_the_page_shows_stored_results_and_names_the_methods_that_have_none():
    agrees = Comparison("A loss", "a/b@1234567 c.py", [2.0], ours=pytest.fail, settings="method.mu=1")
    differs = replace(agrees, official=[1, 2.00001], recorded=[1, 2.00002], differs="It rounds.")
    with patch("official.comparison.comparisons", return_value={"fedprox": [agrees, differs]}):
        page = runpy.run_path(ROOT / "docs" / "generate.py")["fidelity_page"]()
    assert "| `method.mu=1` | Within 1e-5 |" in page
    assert "Differs. The official code gives 1, 2.00001, and ours 1, 2.00002. It rounds." in page
    assert "| [`fedprox`](#fedprox) | reference | 1 | 1 |" in page
    missing = re.search("These have none: (.*)", page)[1]
    assert set(re.findall(r"`(\w+)`", missing)) == methods().keys() - {"fedprox"}
    assert page.count("It has not been compared") == len(methods()) - 1
