"""With `dataset.group_column`, no group is on both sides of any split."""

import itertools

import numpy as np
import pytest
from table_support import NAMES, N, clean, given, read

import hero_flwr
from hero_flwr import datasets
from hero_flwr.engine.common import own_data
from hero_flwr.engine.experiment import prepare_for_own_data
from hero_flwr.errors import InputError

PERSON = np.arange(N) // 4
VISITS = clean(person=[f"p{number}" for number in PERSON], label=NAMES[PERSON])


def people(data, shards):
    """The people in each split, found from the table's rows and not from `Dataset.groups`."""
    person = PERSON[np.argsort(data.positions)]
    return {split: set(person[part.indices].tolist()) for split, part in shards.items()}


def assert_apart(sides):
    assert set(sides) == {"train", "validation", "test"} and all(sides.values())
    assert not any(one & other for one, other in itertools.combinations(sides.values(), 2))


@pytest.mark.parametrize("form", ["csv", "frame"])
@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ({}, {"clients": 3}),
        ({}, {"clients": 2, "tasks": 2, "scenario": "class-il"}),
        ({}, {"clients": 2, "partition": "pathological", "classes_per_client": 2}),
        ({}, {"clients": 2, "partition": "htfllib-dirichlet", "alpha": 10}),
        ({"client_column": "site"}, {}),
        ({"client_column": "site"}, {"pooled": True}),
        ({"domain_column": "site"}, {"partition": "feature-shift"}),
    ],
)
def test_no_person_is_in_two_splits(tmp_path, form, options, settings):
    table = VISITS.assign(site=(np.arange(N) + 1) // 50 % 2)  # some people attend both sites
    arguments = given(tmp_path, table, form, group_column="person", **options)
    stream = hero_flwr.stream({"stream": {"scenario": "static", "validation": 0.2, **settings}}, **arguments)
    data = datasets.load(stream.dataset)
    assert not any(name.startswith("person") for name in data.feature_names)
    assert_apart(people(data, stream.shards))


def test_a_deployed_site_keeps_its_people_apart(tmp_path):
    data = read(tmp_path, VISITS, group_column="person")
    config = prepare_for_own_data({"stream.validation": 0.2}, clients=2).config
    assert_apart(people(data, own_data.site_stream(config, data, "static", 1)[0].shards))


def test_a_share_of_each_class_is_held_out(tmp_path):
    data = read(tmp_path, VISITS, group_column="person", test_share=0.2)
    assert np.bincount(data.y[data.train :]).tolist() == [20, 20]
    assert not data.warnings


def test_people_in_both_splits_are_pointed_out(tmp_path):
    (warning,) = read(tmp_path, VISITS).warnings
    assert "dataset.group_column=person" in warning


def test_a_given_split_may_not_divide_a_group(tmp_path):
    def split_at(row):
        table = VISITS.assign(part=np.where(np.arange(N) < row, "train", "test"))
        return read(tmp_path, table, group_column="person", split_column="part")

    assert split_at(160).train == 160
    with pytest.raises(InputError, match=r"row 164, column person.*both the training and the test"):
        split_at(162)


@pytest.mark.parametrize(("person", "message"), [("p0", "has one value"), (["p0", None] * (N // 2), "gives no group")])
def test_groups_that_cannot_be_split_are_refused(tmp_path, person, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, clean(person=person), group_column="person")
