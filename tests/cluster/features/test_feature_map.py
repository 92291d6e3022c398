"""The encoding of a block of rows and their novelty, against dense linear algebra."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import orth
from scipy.spatial.distance import cdist

from marginstream.cluster.features.feature_map import (
    NOVELTY_MIDPOINT,
    allocate_buffers,
    build_feature_map,
    encode_block,
)
from marginstream.cluster.features.landmark_graph import SHARPNESS, LandmarkGraph
from marginstream.cluster.features.landmarks import BLOCK_ROWS, NEIGHBOR_COUNT
from marginstream.cluster.features.scaling_fit import fit_scaling
from marginstream.cluster.numeric.arrays import as_kernel_input
from tests.cluster.random_inputs import draw_float32, seeds


@given(seeds, st.integers(1, 20), st.sampled_from([0, 25]), st.integers(1, BLOCK_ROWS), st.booleans())
def test_codes_and_novelty_follow_the_formulas(seed, rank, dropped_count, row_count, linear):
    rng, feature_count = np.random.default_rng(seed), rank + dropped_count
    X = rng.normal(size=(200, feature_count))
    scaling = fit_scaling(X)
    directions = orth(draw_float32(rng, feature_count, rank))
    projection = directions * rng.uniform(0.5, 2, rank).astype(np.float32)
    scaled = scaling.transform(X)
    graph = LandmarkGraph.from_points(scaling.select_active(scaled) @ projection, projection, 40, rng)
    feature_map, _ = build_feature_map(scaling, scaled, graph, linear=linear)
    buffers = allocate_buffers(feature_map, 1)
    encode_block(feature_map, as_kernel_input(X), 7, row_count, buffers)

    rows, row_indices = scaling.select_active(scaled[7 : 7 + row_count]), np.arange(row_count)[:, None]
    distances = cdist(rows @ projection, graph.landmarks, "sqeuclidean")
    if linear:
        phi = np.column_stack([rows @ feature_map.projection[:, :rank], np.ones(row_count)])
        np.testing.assert_allclose(buffers.code_values[:row_count, : rank + 1], phi, atol=1e-4)
    else:
        selected = distances[row_indices, buffers.code_indices[:row_count]]
        np.testing.assert_allclose(selected, np.sort(distances)[:, :NEIGHBOR_COUNT], rtol=1e-3, atol=1e-5)
        exponents = SHARPNESS * (selected - selected[:, :1]) / (selected[:, :1] + graph.quantization_error)
        weights = np.maximum(1 - exponents / 8, 0) ** 8
        phi = weights / weights.sum(axis=1, keepdims=True)
        np.testing.assert_allclose(buffers.code_values[:row_count, :NEIGHBOR_COUNT], phi, atol=2e-3)

    # Either of two landmarks at almost the same distance may count as the nearest.
    is_nearest = distances <= 1.001 * distances.min(axis=1, keepdims=True) + 1e-6
    squared_residuals = ((rows - rows @ directions @ directions.T) ** 2).sum(axis=1, keepdims=True)
    relative_distances = np.maximum(
        distances * feature_map.inverse_radii[: len(graph.landmarks)],
        squared_residuals * feature_map.inverse_residual,
    )
    novelty = relative_distances / (relative_distances + NOVELTY_MIDPOINT)
    assert (is_nearest & np.isclose(novelty, buffers.novelty[:row_count, None], atol=2e-3)).any(axis=1).all()
