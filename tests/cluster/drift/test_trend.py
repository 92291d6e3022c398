"""Linear trends in a cluster's rows, against least squares."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from marginstream.cluster.drift.trend import estimate_trend
from marginstream.cluster.storage.reservoir import RowSample
from tests.cluster.random_inputs import draw_float32, seeds


@given(seeds, st.integers(1, 20))
def test_a_trend_is_removed_as_by_least_squares_unless_the_rows_are_autocorrelated(seed, feature_count):
    rng = np.random.default_rng(seed)
    row_numbers, cluster_ids = 3 * np.arange(1200), 5 + 2 * rng.integers(2, size=1200)
    X = draw_float32(rng, 1200, feature_count) + np.float32(row_numbers / 600)[:, None]
    is_linear = cluster_ids == 5
    X[~is_linear] = np.cumsum(draw_float32(rng, (~is_linear).sum(), feature_count), axis=0)
    trend = estimate_trend(RowSample(X, row_numbers, cluster_ids), X)
    slopes = np.polyfit(row_numbers[is_linear], X[is_linear], 1)[0]
    ages = row_numbers[is_linear].max() - row_numbers[is_linear]
    np.testing.assert_allclose(trend.detrended[is_linear], X[is_linear] + ages[:, None] * slopes, atol=0.2)
    np.testing.assert_array_equal(trend.detrended[~is_linear], X[~is_linear])
    assert (trend.is_moving == is_linear).all()


@given(seeds, st.integers(10, 590), st.sampled_from([0, 5000]))
def test_a_step_change_is_no_trend_with_or_without_a_pause_before_it(seed, step_row, pause_rows):
    X, is_after_step = draw_float32(np.random.default_rng(seed), 600, 3), np.arange(600) >= step_row
    X[is_after_step] += 10
    rows = RowSample(X, np.arange(600) + pause_rows * is_after_step, np.zeros(600, int))
    assert not estimate_trend(rows, X).is_moving.any()
