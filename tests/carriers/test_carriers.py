import io
from pathlib import Path

import numpy as np
import pytest
import torch
from flwr.app import Array, Message
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from support import make_strategy, rows
from torch import nn

from hero_flwr import RunError, trees
from hero_flwr.carriers import Arrays, CarrierError, Prototypes, Reply, Samples, Weights, records
from hero_flwr.engine.server import meter
from hero_flwr.flower_internals import ensure_identity

any_array = arrays.arrays(
    st.sampled_from([np.float32, np.float64, np.int64, np.uint8, np.bool_]),
    arrays.array_shapes(min_dims=0, min_side=0),
    elements={"allow_nan": False, "allow_infinity": False},
)


def test_batch_norm_statistics_are_averaged_and_counters_stay_integers():
    small, large = nn.BatchNorm1d(1), nn.BatchNorm1d(1)
    large.running_mean.fill_(4)
    large.num_batches_tracked.fill_(9)
    strategy = make_strategy("fedavg")
    strategy.aggregate([Reply(0, 1, {"weights": Weights.of(small)}), Reply(1, 3, {"weights": Weights.of(large)})])
    _, arrived = records.unpack(records.pack({}, strategy.configure(0)))
    assert arrived["weights"]["running_mean"].tolist() == [3.0]
    counter = arrived["weights"]["num_batches_tracked"]
    assert (counter.shape, counter.dtype, counter) == ((), np.int64, 7)


def test_equal_weighting_ignores_the_sizes():
    strategy = make_strategy("fedavg", method__weighting="equal")
    strategy.aggregate([Reply(k, 1 + 2 * k, {"weights": Weights({"w": np.float32(4 * k)})}) for k in range(2)])
    assert strategy.weights["w"] == 2


def test_absent_classes_are_masked_and_old_rows_kept():
    table = rows(Prototypes, [0, 3], [[1, 1], [2, 2]]).updated(rows(Prototypes, [3], [[5, 5]]))
    dense, known = table.dense(4)
    assert known[:, 0].tolist() == [True, False, False, True]
    assert dense[[0, 3], 0].tolist() == [1, 5]


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.dictionaries(st.text("ab./ ", min_size=1), any_array, max_size=3))
def test_arrays_survive_a_message_and_a_file(content):
    _, sent = records.unpack(records.pack({}, {"c": Arrays(content)}))
    for copy in (sent["c"], trees.loads(trees.dumps(Arrays(content)), Path())):
        copy.check_like(Arrays(content))
        assert all(copy[name].tobytes() == array.tobytes() for name, array in content.items())


def test_state_keeps_its_types_and_detects_damage():
    state = {1: (np.float32(2), None, {"b", "a"}), "t": [torch.arange(6).view(2, 3).T, float("inf")]}
    content = trees.dumps(state)
    assert repr(trees.loads(content, Path())["t"]) == repr(state["t"])
    assert trees.loads(content, Path())[1] == state[1]
    with pytest.raises(RunError, match="damaged"):
        trees.loads(content[:-1] + b"\xff", Path("x"))
    with pytest.raises(RunError, match=r"Cannot save state\['f'\], a function"):
        trees.dumps({"f": lambda: None})


@pytest.mark.parametrize("size", [3, 3_000_000])
def test_the_meter_equals_flowers_own_serializer(size):
    rng = np.random.default_rng(0)
    carriers = {"weights": Weights({"a": rng.random(size, np.float32), "n": np.int64(3)})}
    content = records.pack({"round": 1}, carriers | {"p": rows(Prototypes, [4], [[1, 2]])})
    measured = meter.measure(content, "train")
    ensure_identity()
    real = sum(len(part.deflate()) for part in get_all_nested_objects(Message(content, 2, "train")).values())
    assert [row[:2] for row in measured] == [("p", 8), ("p.ids", 8), ("weights", 4 * size + 8), ("framing", 0)]
    assert 0 <= sum(row[2] for row in measured) - real <= 40  # real ids are no longer than ours


def _npy(array, **options):
    buffer = io.BytesIO()
    np.save(buffer, array, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "array", "message"),
    [
        ("p/rows", Array(np.array([[np.nan, 0]], np.float32)), "rows is not finite"),
        ("p/rows", Array(np.zeros((2, 2), np.float32)), "not one for each distinct class"),
        ("p/classes", Array(np.array([-1])), "not a list of class ids"),
        ("q/rows", Array(np.zeros(1)), "belongs to no carrier"),
        ("p/rows", Array("object", (1,), "numpy.ndarray", _npy(np.array([{}]), allow_pickle=True)), "plain numeric"),
        ("p/rows", Array("float64", (9,), "numpy.ndarray", _npy(np.zeros(9))[:-8]), "length does not match"),
        ("p/rows", Array("float32", (1, 2), "numpy.ndarray", b"junk"), "cannot be read"),
    ],
)
def test_a_malformed_message_is_refused(name, array, message):
    content = records.pack({}, {"p": rows(Prototypes, [4], [[1, 2]])})
    content["arrays"][name] = array
    with pytest.raises(CarrierError, match=message):
        records.unpack(content)


def test_samples_may_be_any_number_of_rows_of_one_form():
    form = Samples.of(x=np.empty((0, 2), np.float32), y=np.empty(0, np.int64))
    Samples.of(x=np.ones((5, 2), np.float32), y=np.arange(5)).check_like(form)
    with pytest.raises(CarrierError, match="x is float32"):
        Samples.of(x=np.ones((10**12, 0), np.float32), y=np.arange(5)).check_like(form)
    for wrong in ({}, {"x": 1.0}, {"x": np.ones((2, 2)), "y": np.ones(3)}):
        with pytest.raises(CarrierError, match="one row for each sample"):
            Samples(wrong).check()
