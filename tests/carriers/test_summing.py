"""The sum of encoded carriers decodes to the mean that the plain carriers give."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hero_flwr import bfloat16
from hero_flwr.carriers import Arrays, CarrierError, Logits, Prototypes, Weights, summing
from hero_flwr.engine.common import masks

LIMIT = 1024.0
STEP = LIMIT / summing.LEVELS


def summed(rule, carriers, examples, base=None, beside=None, limit=LIMIT):
    summand = summing.Summand(rule, limit, 5, base)
    replies = beside or [{}] * len(carriers)
    coded = [{"x": summand.encoded(*one, len(carriers))} for one in zip(carriers, replies, examples, strict=True)]
    for one in coded:
        Arrays(one["x"].arrays).check_like(summand.encoded_form(carriers[0]))
    total = masks.split(np.sum([masks.joined(one) for one in coded], axis=0), coded[0])["x"]
    return summand.decoded(total, carriers[0])[0], int(total[summing.TALLY][1])


@given(st.integers(0, 2**32), st.lists(st.integers(1, 10**6), min_size=3, max_size=8), st.floats(1e-6, LIMIT))
@settings(max_examples=60, derandomize=True, database=None, deadline=None)
def test_a_weighted_mean_is_the_plain_one_to_half_a_step(seed, examples, size):
    rng = np.random.default_rng(seed)
    models = [Weights({"w": rng.uniform(-size, size, (3, 4))}) for _ in examples]
    mean, clipped = summed("examples", models, examples)
    assert clipped == 0
    assert np.abs(mean["w"] - Weights.mean(models, examples)["w"]).max() <= STEP / 2


def test_the_largest_values_and_weights_do_not_wrap_around():
    models = [Weights({"w": np.array([LIMIT, -LIMIT])})] * 4
    assert summed("examples", models, [summing.MOST_WEIGHT // 4] * 4)[0]["w"].tolist() == [LIMIT, -LIMIT]
    with pytest.raises(CarrierError, match="the limit is 16,777,216"):
        summed("examples", models, [summing.MOST_WEIGHT // 4 + 1] * 4)


def test_counters_constants_masks_and_types_come_back_as_in_a_plain_mean():
    def model(count, flag, infinite):
        constants = {"seed": np.int64(2**62 + 1), "large": np.float32([-1e9]), "none": np.zeros((0, 2), np.float32)}
        mask = {"m": np.float32([0, 0 if infinite else count]), "m:infinite": np.int8([-1, infinite])}
        half = np.array([count], bfloat16.DTYPE)
        return Weights({"count": np.int64(count), "flag": np.array([flag]), "half": half, **constants, **mask})

    models = [model(4, True, 1), model(5000, True, 0), model(7, False, 0), model(9, True, 0)]
    mean, clipped = summed("equal", models, [1, 2, 3, 4], model(1, False, 1), limit=8192)
    plain = Weights.mean(models)
    mean.check_like(plain)
    assert bfloat16.is_marked(mean["half"])
    assert clipped == 0
    assert {k: v.tolist() for k, v in mean.arrays.items()} == {k: v.tolist() for k, v in plain.arrays.items()}


def test_values_beyond_the_range_are_clipped_and_counted_unless_their_client_has_no_samples():
    models = [Weights({"w": np.float32(values)}) for values in ([9, 1], [-3, 1], [0, 1], [99, 99])]
    mean, clipped = summed("equal", models, [5, 5, 5, 0], limit=2)
    assert (mean["w"].tolist(), clipped) == ([0, 1], 2)


def test_class_rows_have_one_shape_whichever_classes_a_client_has():
    partly = Logits.of([0], np.float32([[3, 0]]), np.array([[True, False]]))
    rows = [Logits.of([0, 3], np.float32([[1, 2], [5, 6]])), partly, Logits.empty(2)]
    mean = summed("equal", rows, [9, 1, 1])[0]
    assert (type(mean), mean.classes.tolist(), mean.rows.tolist()) == (Logits, [0, 3], [[2, 2], [5, 6]])
    assert summed("equal", [partly] * 3, [1] * 3)[0].known.tolist() == [[True, False]]


def test_class_rows_take_a_weight_for_each_row():
    rows = [Prototypes.of([4, 1], np.float32([[8], [1]])), Prototypes.of([4], np.float32([[4]]))]
    counts = [{"n": Arrays.of(n=[1, 7])}, {"n": Arrays.of(n=[3])}]
    assert summed("n/n", rows, [8, 3], beside=counts)[0].rows.tolist() == [[1], [5]]
    with pytest.raises(CarrierError, match="one for each row"):
        summed("n/n", rows, [8, 3], beside=counts[::-1])


@pytest.mark.parametrize(("weights", "expected"), [((3e-8, 1e-8), 1), ((3e6, 1e6), 1), ((0, 0), 3)])
def test_a_named_weight_may_be_tiny_or_large_and_samples_stand_in_for_zeros(weights, expected):
    models = [Weights({"w": np.float32([value]), "count": np.int64(value)}) for value in (0, 4)]
    mean = summed("f/f", models, [10, 30], beside=[{"f": Arrays.of(f=weight)} for weight in weights])[0]
    assert (mean["w"][0], mean["count"]) == (pytest.approx(expected, abs=1e-6), expected)


def test_a_total_may_grow_with_the_samples_and_is_any_for_a_mask():
    parts = [Arrays.of(x=np.float32([5000]), n=np.uint8([200]), mask=np.array([k == 1, False])) for k in range(3)]
    total, clipped = summed("total", parts, [7, 11, 13])
    assert (total["x"].tolist(), total["n"].tolist(), total["mask"].tolist()) == ([15000], [600], [True, False])
    assert clipped == 0
