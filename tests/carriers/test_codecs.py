import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hero_flwr import bfloat16
from hero_flwr.carriers import Arrays, CarrierError, Prototypes, Samples, Weights, coding, records
from hero_flwr.carriers.codecs import codec_for
from hero_flwr.carriers.kinds import Coded

RNG = np.random.default_rng


def normal(*shape, seed=0):
    return RNG(seed).standard_normal(shape, np.float32)


def through(carrier, name, base=None, owed=None, seed=0):
    """What arrives, and how many bytes travelled."""
    codec = codec_for(name, 0.1)
    coded = coding.encode(carrier, codec, base, RNG(seed), owed)
    return coding.decode(records.unpack(records.pack({}, {"it": coded}))[1]["it"], codec, base), coded.nbytes


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.integers(0, 9), min_size=0, max_size=3),
    st.sampled_from([np.float16, np.float32, np.float64, bfloat16.DTYPE]),
    st.sampled_from(["fp16", "int8", "topk"]),
    st.booleans(),
)
def test_a_model_keeps_its_form_and_stays_within_the_codecs_step(shape, dtype, name, has_base):
    model, base = (Weights({"w#1": normal(*shape, seed=seed).astype(dtype), "n": np.int64(7)}) for seed in (0, 1))
    arrived, _ = through(model, name, base if has_base else None)
    arrived.check_like(model)
    assert arrived["n"] == 7 and bfloat16.is_marked(arrived["w#1"]) == bfloat16.is_marked(model["w#1"])
    largest = np.abs(model["w#1"] - has_base * base["w#1"]).max(initial=0)
    step = {"fp16": 1e-3, "int8": 1 / 127, "topk": has_base}[name] * largest + 0.02 * (arrived["w#1"].itemsize == 2)
    assert np.abs(arrived["w#1"] - model["w#1"]).max(initial=0) <= step + 0.02 * bfloat16.is_marked(model["w#1"]) + 1e-6


def test_int8_has_no_bias():
    values = Weights({"w": normal(50)})
    mean = np.mean([through(values, "int8", seed=seed)[0]["w"] for seed in range(300)], axis=0)
    assert np.abs(mean - values["w"]).max() < 0.15 * np.abs(values["w"]).max() / 127


@pytest.mark.parametrize("name", ["fp16", "int8", "topk"])
def test_labels_counts_and_variances_pass_unharmed(name):
    counts = RNG(0).integers(0, 5000, (40, 40))
    for carrier in (
        Arrays.of(counts=counts.astype(np.float32), prior=np.full(300, 1 / 300), threshold=0.123, indices=counts),
        Samples.of(labels=counts[0], scores=normal(40)),
        Weights({"norm.running_var": np.abs(normal(300)), "seen": counts.astype(np.float32)}),
    ):
        arrived, _ = through(carrier, name, carrier)
        assert all(np.array_equal(arrived[key], array) for key, array in carrier.arrays.items())


def test_topk_loses_nothing_over_time():
    base, owed, sent, wanted = Weights({"w": normal(1000)}), {}, 0, 0
    for seed in range(1, 20):
        update = normal(1000, seed=seed)
        arrived, size = through(Weights({"w": base["w"] + update}), "topk", base, owed)
        sent, wanted = sent + arrived["w"] - base["w"], wanted + update
        assert size == 100 * 4 + 1000 // 8
    assert np.allclose(sent + owed["w"], wanted, atol=1e-4)


def test_topk_sends_class_rows_whole_unless_each_has_a_base():
    table = Prototypes.of([1, 3, 5], normal(3, 100))
    own = Prototypes.of([5, 1], table.rows[[2, 0]] + (np.arange(100) < 5))
    arrived, size = through(own, "topk", table)
    assert size < own.nbytes / 5 and np.allclose(arrived.rows, own.rows, atol=1e-6)
    assert through(Prototypes.of([2], normal(1, 100)), "topk", table)[1] == 408


def test_fp16_refuses_what_it_cannot_hold():
    with pytest.raises(CarrierError, match="65,504"):
        through(Weights({"w": np.array([0.5, 1e6], np.float32)}), "fp16")


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"#values": [1.0]}, "names no part"),
        ({"#values#v#object#1#w": [1.0]}, "unknown type"),
        ({"#values#v#float32#99999999999#w": [1.0]}, "max_reply_mb"),
        ({"#values#u#float32#1#w": [1.0]}, "was not sent"),
        ({"#values#v#float32#4#w": [1.0], "#positions#v#float32#4#w": [9]}, "cannot be decoded"),
    ],
)
def test_a_malformed_encoding_is_refused(parts, words):
    with pytest.raises(CarrierError, match=words):
        coding.decode(Coded(parts, kind=Weights), codec_for("topk", 0.1), None, 2**20)
