"""The nearest-landmark search and the sparse code, against a full distance matrix."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from marginstream.cluster.features.landmarks import (
    build_landmark_table,
    compute_sparse_code,
    find_nearest_centers,
    find_nearest_landmarks,
)
from tests.cluster.random_inputs import draw_float32, seeds


@given(seeds, st.integers(1, 70), st.integers(1, 40), st.integers(5, 200))
def test_the_nearest_landmarks_get_gaussian_weights_that_sum_to_one(seed, row_count, rank, landmark_count):
    rng = np.random.default_rng(seed)
    points, landmarks = draw_float32(rng, row_count, rank), draw_float32(rng, landmark_count, rank)
    code = compute_sparse_code(find_nearest_landmarks(build_landmark_table(landmarks), points), 1.0, 0.2)
    distances = cdist(points, landmarks, "sqeuclidean")
    selected = np.take_along_axis(distances, code.indices.astype(int), axis=1)
    np.testing.assert_allclose(selected, np.sort(distances)[:, :5], rtol=1e-3, atol=1e-4)
    weights = np.exp(-0.2 * (selected - selected[:, :1]) / (selected[:, :1] + 1.0))
    np.testing.assert_allclose(code.values[:, :5], weights / weights.sum(axis=1, keepdims=True), atol=0.03)


@given(seeds, st.integers(1, 70), st.integers(1, 40), st.integers(1, 200))
def test_the_nearest_center_has_the_smallest_squared_distance(seed, row_count, rank, center_count):
    rng = np.random.default_rng(seed)
    points, centers = draw_float32(rng, row_count, rank), draw_float32(rng, center_count, rank)
    indices, nearest_distances = find_nearest_centers(centers, points)
    distances = cdist(points, centers, "sqeuclidean")
    for actual in (nearest_distances, distances[np.arange(row_count), indices]):
        np.testing.assert_allclose(actual, distances.min(axis=1), rtol=1e-3, atol=1e-4)
