import pytest
from official.comparison import comparisons, distance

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
