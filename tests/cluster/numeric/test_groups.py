"""Group means, against a product with the membership matrix."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from marginstream.cluster.numeric.groups import compute_group_means
from tests.cluster.random_inputs import draw_float32, seeds


@given(seeds, st.integers(1, 6))
def test_means_are_weighted_and_zero_for_an_empty_group(seed, group_count):
    rng = np.random.default_rng(seed)
    points, groups, weights = draw_float32(rng, 40, 3), rng.integers(group_count, size=40), rng.random(40)
    means, totals = compute_group_means(points, groups, group_count + 1, weights)
    membership = np.eye(group_count + 1)[groups].T * weights
    expected_totals = membership.sum(axis=1)
    np.testing.assert_allclose(totals, expected_totals, rtol=1e-5)
    np.testing.assert_allclose(means, membership @ points / (expected_totals[:, None] + 1e-30), atol=1e-5)
