"""Each SIMD intrinsic, against NumPy."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from marginstream.cluster.numeric import simd
from marginstream.cluster.numeric.simd import LANE_COUNT, load, store
from tests.cluster.random_inputs import draw_float32, seeds

LANES = np.arange(LANE_COUNT)

# An expression of three vectors, and its twin on three arrays.
OPERATIONS = {
    "vector operators": (lambda a, b, c: (a + b) * c - a / b,) * 2,
    "scalar operands": (lambda a, b, c: (2 - a) / 4 + 3 / b * 0.5,) * 2,
    "broadcast": (lambda a, b, c: simd.broadcast(7), lambda a, b, c: 7),
    "fma": (lambda a, b, c: simd.fma(a, b, c), lambda a, b, c: a * b + c),
    "minimum": (lambda a, b, c: simd.minimum(a, b), lambda a, b, c: np.minimum(a, b)),
    "maximum": (lambda a, b, c: simd.maximum(a, b), lambda a, b, c: np.maximum(a, b)),
    "select_greater": (
        lambda a, b, c: simd.select_greater(a, b, c, 9) + simd.select_greater(a, a, 100, 0),
        lambda a, b, c: np.where(a > b, c, 9),
    ),
    "is_any_greater": (
        lambda a, b, c: simd.is_any_greater(a, 1.7) + 2 * simd.is_any_greater(a, a),
        lambda a, b, c: (a > 1.7).any(),
    ),
    "reduce_sum": (lambda a, b, c: simd.reduce_sum(a), lambda a, b, c: a.sum()),
    "reduce_min": (lambda a, b, c: simd.reduce_min(a), lambda a, b, c: a.min()),
    "add_lane_indices": (lambda a, b, c: simd.add_lane_indices(a), lambda a, b, c: a + LANES),
}


@cache
def compile_expression(expression):
    """Return a function that evaluates `expression` on three arrays of one vector each."""
    inlined = njit(inline="always")(expression)

    @njit
    def evaluate_expression(a, b, c):
        result = np.empty(LANE_COUNT, np.float32)
        store(result, 0, inlined(load(a, 0), load(b, 0), load(c, 0)))
        return result

    return evaluate_expression


@njit
def run_loads(values, offset, count, result):
    store(result, 0, load(values, offset))
    store(result, LANE_COUNT, simd.load_broadcast(values, offset))
    store(result, 2 * LANE_COUNT, simd.load_masked(values, offset, count))


@njit
def run_load_affine(values, offset, count, origin, gain, column, result):
    store(result, 0, simd.load_affine(values, offset, count, origin, gain, column))


@njit
def find_min_with_index(values, first_index):
    key = simd.reduce_min(simd.embed_indices(load(values, 0), first_index))
    return key, simd.extract_index(key)


@njit
def find_min_above(values, threshold):
    start, min_ulps = simd.next_up(threshold), simd.broadcast(np.inf)
    for offset in range(0, len(values), LANE_COUNT):
        min_ulps = simd.update_min_ulps(load(values, offset), start, min_ulps)
    return simd.reduce_min_ulps(start, min_ulps)


@pytest.mark.parametrize("name", OPERATIONS)
@given(seed=seeds)
def test_an_operation_matches_numpy(name, seed):
    expression, twin = OPERATIONS[name]
    operands = draw_float32(np.random.default_rng(seed), 3, LANE_COUNT)
    expected = np.broadcast_to(twin(*operands), LANE_COUNT)
    np.testing.assert_allclose(compile_expression(expression)(*operands), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", ["minimum", "maximum"])
def test_nan_in_the_second_operand_propagates(name):
    ones = np.ones(LANE_COUNT, np.float32)
    assert np.isnan(compile_expression(OPERATIONS[name][0])(ones, ones * np.nan, ones)).all()


@given(seeds, st.integers(0, 24), st.integers(-1, 20))
def test_loads_read_from_any_offset_and_a_mask_zeroes_the_other_lanes(seed, offset, count):
    values, result = draw_float32(np.random.default_rng(seed), 40), np.empty((3, LANE_COUNT), np.float32)
    run_loads(values, offset, count, result)
    window = values[offset + LANES]
    np.testing.assert_array_equal(result, [window, window[0 * LANES], np.where(count > LANES, window, 0)])


@given(seeds, st.integers(0, 24), st.integers(0, 20), st.integers(0, 24))
def test_an_affine_load_rounds_to_float32_only_at_the_end(seed, offset, count, column):
    rng, result = np.random.default_rng(seed), np.empty(LANE_COUNT, np.float32)
    (values, origin), gain = 1e9 + rng.normal(size=(2, 40)), rng.normal(size=40)
    run_load_affine(values, offset, count, origin, gain, column, result)
    expected = (values[offset + LANES] - origin[column + LANES]) * gain[column + LANES]
    np.testing.assert_array_equal(result, np.where(count > LANES, expected, 0).astype(np.float32))


def approximate_first_log2(a, b, c):
    return simd.approximate_log2(a)


@given(seeds)
def test_the_approximate_log2_is_within_a_hundredth_and_exact_at_powers_of_two(seed):
    compute_log2 = compile_expression(approximate_first_log2)
    values = np.exp2(np.random.default_rng(seed).uniform(0, 30, LANE_COUNT)).astype(np.float32)
    np.testing.assert_allclose(compute_log2(values, values, values), np.log2(values), atol=0.01)
    powers = np.exp2(LANES).astype(np.float32)
    np.testing.assert_array_equal(compute_log2(powers, powers, powers), LANES)


@given(seeds, st.integers(0, simd.MAX_INDEX_COUNT - LANE_COUNT))
def test_the_minimum_of_values_with_embedded_indices_is_also_their_argmin(seed, first_index):
    rng = np.random.default_rng(seed)
    values = (1 + rng.permutation(LANE_COUNT) + rng.random()).astype(np.float32)
    key, index = find_min_with_index(values, first_index)
    assert index == first_index + values.argmin()
    assert key == pytest.approx(values.min(), rel=2**-13)


@given(seeds, st.integers(0, 45))
def test_the_ulp_search_finds_the_smallest_value_above_a_threshold(seed, rank):
    values = np.sort(np.random.default_rng(seed).lognormal(size=3 * LANE_COUNT).astype(np.float32))
    if seed % 2:
        values[rank + 1] = np.nextafter(values[rank], np.float32(np.inf))
    assert find_min_above(np.random.default_rng(seed).permutation(values), values[rank]) == values[rank + 1]
