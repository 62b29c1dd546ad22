"""A report says when its rows weight their clients differently."""

import pytest

from hero_flwr.methods import methods
from hero_flwr.reports import collection, entries, studies, weighting

MIXED = "Rows differ in method.weighting: it is counts for {}, but equal for {}."


def add(runs, method, chosen=None, **keys):
    """Without `chosen`, the run lacks the key."""
    runs.add(method, method__weighting=chosen, **keys)


def said(runs):
    details, _ = collection.render(entries.find([runs.root]), runs.root)
    warned = [line for title, lines in details["warnings"].items() if weighting.KEY in title for line in lines]
    return warned, " ".join(table["notes"] for table in details["tables"].values())


def test_the_unwritten_defaults_are_those_of_the_declarations():
    fields = {name: method.settings.model_fields.get("weighting") for name, method in methods().items()}
    assert {name: field.default for name, field in fields.items() if field and field.exclude_if} == weighting.UNWRITTEN


def test_runs_that_lack_the_key_have_their_methods_default(runs):
    add(runs, "fedavg", "equal")
    add(runs, "fedcbdr")
    add(runs, "fml")
    add(runs, "local")
    (warning,), notes = said(runs)
    assert warning.endswith(MIXED.format("fedcbdr", "fedavg, fml"))
    assert MIXED.format("fedcbdr", "fedavg, fml") in notes


@pytest.mark.parametrize(
    ("method", "chosen", "keys"),
    [
        ("fedcbdr", "equal", {}),
        ("local", None, {}),
        ("fedas", "fisher", {}),
        ("own", None, {}),
        ("flower", None, {"method__strategy": "FedMedian"}),
        ("fedprox", "counts", {"stream__clients": 5}),
    ],
)
def test_one_weighting_in_a_study_needs_no_warning(runs, method, chosen, keys):
    add(runs, "glfc", "equal")
    add(runs, method, chosen, **keys)
    assert not weighting.notes(_studies(runs)).popitem()[1]


def test_a_median_takes_no_weights(runs):
    add(runs, "glfc", "equal", aggregation__rule="median")
    add(runs, "fedavg", "counts", aggregation__rule="median")
    assert not any(weighting.KEY in table.legend for table in runs.tables().values())


def _studies(runs):
    return [study for family in studies.arrange(entries.find([runs.root])) for study in family.studies]
