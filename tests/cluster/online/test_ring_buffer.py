"""The ring buffer and its sampling, against a deque and Python's integers."""

from collections import deque

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginstream.cluster.online.ring_buffer import ADMIT_ALL, RingBuffer, append_row, is_sampled
from tests.cluster.random_inputs import seeds


def hash_naively(row_number):
    mixed = row_number * 0x9E3779B97F4A7C15 % 2**64
    return (mixed ^ mixed >> 29) * 0xBF58476D1CE4E5B9 % 2**64 >> 32


@given(seeds, st.integers(1, 12), st.integers(1, 40))
def test_the_buffer_holds_the_newest_rows_in_order_while_columns_are_added(seed, capacity, row_count):
    rng = np.random.default_rng(seed)
    X, feature_counts = rng.normal(size=(row_count, 5)), np.sort(rng.integers(1, 6, size=row_count))
    buffer, newest = RingBuffer.allocate_empty(capacity, 1), deque(maxlen=capacity)
    for row, feature_count in enumerate(feature_counts):
        row_number, cluster_id = 100 + 3 * row, rng.integers(9)
        buffer = buffer.grow_columns(feature_count)
        append_row(buffer, row, X[:, :feature_count].copy(), row, row_number, cluster_id)
        newest.append((np.where(np.arange(5) < feature_count, X[row], np.nan), row_number, cluster_id))
        values, row_numbers, cluster_ids = map(np.array, zip(*newest, strict=True))
        expected = values[:, :feature_count], row_numbers, cluster_ids
        np.testing.assert_equal(tuple(buffer.read_rows(row + 1, feature_count)), expected)


@given(st.integers(0, 2**62))
def test_a_row_is_sampled_if_its_hash_is_below_the_threshold(row_number):
    hashed = hash_naively(row_number)
    thresholds = 0, hashed, hashed + 1, ADMIT_ALL
    assert [is_sampled(row_number, threshold) for threshold in thresholds] == [False, False, True, True]


@pytest.mark.parametrize("period", [1, 2, 7, 64, 1000])
@pytest.mark.parametrize("probability", [0.05, 0.5])
def test_rows_at_any_period_are_sampled_with_the_requested_probability(period, probability):
    sampled = [is_sampled(period * i, int(probability * ADMIT_ALL)) for i in range(10_000)]
    assert np.mean(sampled) == pytest.approx(probability, abs=4 * np.sqrt(probability / 10_000))
