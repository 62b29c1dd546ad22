"""What an outside method keeps either comes back from a checkpoint as it was, or is refused by name."""

from collections import Counter, OrderedDict, defaultdict, deque
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from own_code import SMALL, losses, stopped_after
from support import FIXTURES, rounds_done

import hero_flwr
from hero_flwr import RunError, trees
from hero_flwr.carriers import CarrierError, parcels

pytestmark = pytest.mark.usefixtures("no_pages")


def test_parameters_collections_modes_and_carrier_subclasses_survive_every_resume(tmp_path):
    keys = SMALL | {"method.name": f"{FIXTURES}/stateful.py:RICH"}
    whole = hero_flwr.run(keys, out=tmp_path / "whole")
    assert whole.table("diagnostics").query("name == 'figure 0'")["value"].nunique() == 4
    for number in (1, 2, 3):
        with stopped_after(number):
            hero_flwr.run(keys, out=tmp_path / "broken")
    assert losses(hero_flwr.run(keys, out=tmp_path / "broken")) == losses(whole)


@pytest.mark.parametrize(
    "name", ["teacher", "later", "layer", "inner", "head", "view", "tally", "teachers", "spare", "local", "tag"]
)
def test_what_would_not_come_back_is_refused_before_its_first_checkpoint(tmp_path, name):
    with pytest.raises(RunError, match=rf"round 1: .*(attributes? (\w+ and )?{name}\b|\['{name}'\]|field {name})"):
        hero_flwr.run(SMALL, method=f"{FIXTURES}/stateful.py:{name}", out=tmp_path / "run")
    assert rounds_done(tmp_path / "run") == 0


KEYS = st.integers(-5, 5) | st.text("ab", max_size=2)


def containers(inner):
    lists, dicts = st.lists(inner, max_size=3), st.dictionaries(KEYS, inner, max_size=3)
    kinds = [lists, lists.map(tuple), lists.map(lambda items: deque(items, 2)), dicts, dicts.map(OrderedDict)]
    return st.one_of(*kinds, dicts.map(lambda items: defaultdict(list, items)), st.lists(KEYS).map(Counter))


@given(st.recursive(KEYS | st.none() | st.floats() | st.frozensets(KEYS, max_size=1), containers), st.booleans())
@settings(max_examples=150, derandomize=True, database=None, deadline=None)
def test_nested_state_keeps_its_types(value, shared):
    first, second = trees.loads(trees.dumps([value, value], shared=shared), Path())
    assert repr(first) == repr(second) == repr(value)


@pytest.mark.parametrize("kind", ["subprocess:Popen", "this:Anything", "builtins:dict", "pathlib:Path"])
def test_a_message_can_name_no_class_but_a_loaded_carrier(kind, capsys):
    with pytest.raises(CarrierError, match="is not one of"):
        parcels.assemble({}, {"x": kind})
    assert not capsys.readouterr().out  # importing `this` would print
