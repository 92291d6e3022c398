"""The graph's sums over sparse codes, against products of the dense code matrix."""

import numpy as np
from hypothesis import given

from tests.cluster.random_inputs import build_graph, densify_code, draw_float32, seeds


@given(seeds)
def test_cooccurrence_membership_and_assignment_are_products_of_the_dense_code(seed):
    rng = np.random.default_rng(seed)
    graph = build_graph(draw_float32(rng, 200, 3), 30, rng)
    Z = densify_code(graph)
    groups, weights = rng.integers(4, size=200), rng.random((Z.shape[1], 4))
    np.testing.assert_allclose(graph.cooccurrence, Z.T @ Z, atol=1e-4)
    group_weights = graph.compute_membership(groups) * graph.feature_sum[:, None]
    np.testing.assert_allclose(group_weights, Z.T @ np.eye(4)[groups], atol=1e-4)
    assert (graph.assign_rows(weights) == (Z @ weights).argmax(axis=1)).all()
