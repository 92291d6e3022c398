"""Kernels with bound arguments, which depend on numba's memory layout of tuples and arrays.

Bind no class that is defined here. It would enter the package's kernel cache, which then fails to load in a
process that cannot import the tests.
"""

import gc
import struct
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from marginstream.cluster.numeric.dispatch import INTEGER, PACKED_FLOAT64, bind_arguments
from marginstream.cluster.numeric.numba_internals import NO_ALLOCATION_OPTIONS
from tests.cluster.random_inputs import draw_float32, seeds

COUNTER = np.dtype([("call_count", np.int64), ("total", np.float64)])


@njit(**NO_ALLOCATION_OPTIONS)
def multiply_row(bound, values, row):
    (matrix, gain, offset), counters = bound[0]
    product = 0.0
    for column in range(matrix.shape[1]):
        product += matrix[row, column] * values[column]
    counters[0].call_count += 1
    counters[0].total += product
    return gain * product + offset


def bind_multiply_row(parameters, counters):
    return bind_arguments(multiply_row, (parameters, counters), PACKED_FLOAT64, INTEGER)


@given(seeds, st.integers(1, 5), st.integers(1, 5))
def test_a_kernel_reads_nested_arguments_and_writes_to_the_callers_arrays(seed, row_count, column_count):
    rng, counters = np.random.default_rng(seed), np.zeros(1, COUNTER)
    matrix, values = draw_float32(rng, row_count, column_count), rng.normal(size=column_count)
    call = bind_multiply_row((matrix, 0.5, -3), counters)
    matrix += 1  # The kernel sees changes after the binding.
    results = [call(values.tobytes(), row) for row in range(row_count)]
    assert results == pytest.approx(0.5 * (matrix @ values) - 3)
    assert counters.item() == pytest.approx((row_count, (matrix @ values).sum()))


def test_each_binding_keeps_its_own_arguments_alive_until_it_is_deleted():
    matrices = [np.full((1, 1), value, np.float32) for value in (2, 3)]
    references = [weakref.ref(matrix) for matrix in matrices]
    calls = [bind_multiply_row((matrix, 1.0, 0), np.zeros(1, COUNTER)) for matrix in matrices]
    del matrices
    gc.collect()
    assert all(reference() is not None for reference in references)
    assert [call(struct.pack("d", 10), 0) for call in calls] == [20, 30]
    del calls
    gc.collect()
    assert all(reference() is None for reference in references)


def test_arguments_that_exceed_the_buffer_are_rejected():
    with pytest.raises(ValueError, match="at most 4096 bytes, got 4480"):
        bind_arguments(multiply_row, (np.zeros(1),) * 80)
