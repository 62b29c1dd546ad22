import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hero_flwr.datasets.names import natural_sorted
from hero_flwr.datasets.splits import hold_out

quick = settings(derandomize=True, database=None, max_examples=50, deadline=None)


@quick
@given(st.lists(st.integers(0, 4), min_size=1, max_size=80), st.floats(0.01, 0.99))
def test_each_class_gives_its_share_and_keeps_a_training_sample(labels, share):
    y = np.array(labels)
    is_test = hold_out(share, [], y)
    for label in set(labels):
        size, held = (y == label).sum(), is_test[y == label].sum()
        assert min(1, size - 1) <= held < size
        assert abs(held - size * share) <= 1


@quick
@given(st.lists(st.text("aA019-.", max_size=4)))
def test_the_order_of_names_does_not_depend_on_the_order_given(names):
    assert natural_sorted(names) == natural_sorted(names[::-1])
    assert sorted(natural_sorted(names)) == sorted(set(names))


def test_natural_order():
    assert natural_sorted(["b", "A10", "a9", "10", "9"]) == ["9", "10", "a9", "A10", "b"]
    assert natural_sorted(["1", "-1", "0.25", "0.5"]) == ["-1", "0.25", "0.5", "1"]
