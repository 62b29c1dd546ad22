"""The median and the trimmed mean of each kind of carrier, against NumPy and SciPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import trim_mean

from hero_flwr import bfloat16
from hero_flwr.carriers import Logits, Prototypes, Sparse, Weights, trimming
from hero_flwr.config.robustness import AggregationSettings

TRIMS = st.sampled_from([None, 0.1, 0.2, 0.34, 0.49])


def robust_mean(carriers, trim=None, *weights):
    chosen = AggregationSettings(rule="trimmed_mean", trim=trim) if trim else AggregationSettings(rule="median")
    with trimming.applied(trimming.Trimming(chosen.cut, set(carriers))):
        return type(carriers[0]).mean(carriers, *weights)


def reference(values, trim):
    values = np.array(values, np.float64)
    return trim_mean(values, trim) if trim else np.median(values, axis=0)


@settings(max_examples=40, deadline=None)
@given(st.integers(1, 12), TRIMS, st.integers(0, 99))
def test_weights(count, trim, seed):
    rng = np.random.default_rng(seed)
    models = [Weights({"w": rng.standard_normal((3, 4), np.float32), "n": rng.integers(99)}) for _ in range(count)]
    before = [model["w"].copy() for model in models]
    result = robust_mean(models, trim, rng.random(count))
    result.check_like(models[0])
    np.testing.assert_allclose(result["w"], reference(before, trim), atol=1e-6)
    assert abs(result["n"] - reference([model["n"] for model in models], trim)) <= 0.5 + 1e-9
    np.testing.assert_array_equal([model["w"] for model in models], before)


@settings(max_examples=40, deadline=None)
@given(st.integers(1, 12), TRIMS, st.integers(0, 99))
def test_class_rows_count_only_the_clients_that_know_an_entry(count, trim, seed):
    rng = np.random.default_rng(seed)
    rows, known = rng.standard_normal((count, 5, 3), np.float32), rng.random((count, 5, 3)) < 0.7
    held = [rng.permutation(5)[: rng.integers(6)] for _ in range(count)]
    result = robust_mean([Logits.of(own, rows[k, own], known[k, own]) for k, own in enumerate(held)], trim)
    result.check()
    table, exists = result.dense(5)
    for label, column in np.ndindex(5, 3):
        values = [rows[k, label, column] for k in range(count) if label in held[k] and known[k, label, column]]
        assert exists[label, column] == bool(values)
        assert table[label, column] == pytest.approx(reference(values, trim) if values else 0, abs=1e-6)


@settings(max_examples=20, deadline=None)
@given(st.integers(1, 12), TRIMS, st.integers(0, 99))
def test_sparse_rows_count_only_their_senders(count, trim, seed):
    rng = np.random.default_rng(seed)
    rows, kept = rng.standard_normal((count, 11, 2, 3), np.float32), rng.random((count, 11)) < 0.5
    carriers = [Sparse.of({"w": own}, {"w": mask}) for own, mask in zip(rows, kept, strict=True)]
    for result, rule in ((robust_mean(carriers, trim), trim), (Sparse.mean(carriers), 1e-9)):
        result.check_like(Sparse.of({"w": rows[0]}))
        assert result.parts("w")[0].tolist() == np.flatnonzero(kept.any(axis=0)).tolist()
        for unit, row in zip(*result.parts("w"), strict=True):
            np.testing.assert_allclose(row, reference(rows[kept[:, unit], unit], rule), atol=1e-6)


def test_infinite_entries_flags_and_bfloat16_keep_their_form():
    def model(signs, values, flag):
        half = np.float32(values).view(bfloat16.DTYPE)
        return Weights({"m": np.float32(values), "m:infinite": np.int8(signs), "flag": np.bool_(flag), "half": half})

    models = [
        model([-1, -1, 0], [0, 0, 1], True),
        model([-1, 0, 0], [0, 4, 2], True),
        model([-1, 0, 0], [0, 6, 9], False),
    ]
    result = robust_mean(models)
    result.check_like(models[0])
    assert (result["m"].tolist(), result["m:infinite"].tolist(), result["flag"]) == ([0, 4, 2], [-1, 0, 0], True)
    assert bfloat16.is_marked(result["half"])


def test_a_server_still_blends_its_own_two_carriers():
    old, new = (Weights({"w": np.float32([value])}) for value in (0, 4))
    first, second = Prototypes.of([0, 1], np.float32([[1], [2]])), Prototypes.of([1], np.float32([[5]]))
    chosen = trimming.Trimming(AggregationSettings(rule="median").cut, {new, second})
    with trimming.applied(chosen):
        assert Weights.mean([old, new], [3, 1])["w"] == 1
        assert first.updated(second).rows.tolist() == [[1], [5]]
    assert not chosen.is_used
    assert Weights.mean([old, old, new, old])["w"] == 1
