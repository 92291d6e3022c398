"""The union-find watershed and merging by connectivity, against naive versions."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from marginstream.cluster.partition.agglomeration import GroupGraph
from marginstream.cluster.partition.knn_components import _merge_by_connectivity, grow_pieces
from tests.cluster.partition.naive_merging import compute_connectivity, merge_naively
from tests.cluster.random_inputs import draw_edge_weights, seeds


@given(seeds, st.integers(1, 12))
def test_the_watershed_matches_connected_components_recomputed_for_each_edge(seed, min_size):
    rng = np.random.default_rng(seed)
    order, neighbors = rng.permutation(60), rng.integers(60, size=(60, 3))
    pieces, sizes = np.arange(60), np.zeros(60, np.intp)
    grow_pieces(order, neighbors, min_size, pieces, sizes)

    adjacency, visited = np.eye(60), set()
    for row in order:
        visited.add(row)
        for neighbor in (neighbor for neighbor in neighbors[row] if neighbor in visited):
            components = connected_components(adjacency, directed=False)[1]
            adjacency[row, neighbor] += np.bincount(components)[components[[row, neighbor]]].min() < min_size
    components = connected_components(adjacency, directed=False)[1]
    np.testing.assert_array_equal(pieces[:, None] == pieces, components[:, None] == components)
    np.testing.assert_array_equal(sizes[pieces], np.bincount(components)[components])


@given(seeds, st.integers(1, 4), st.sampled_from([0.0, 0.2, 0.4]))
def test_the_most_connected_pair_merges_until_either_limit_is_reached(seed, group_count, min_connectivity):
    edges = draw_edge_weights(np.random.default_rng(seed), 10)

    def score_merge(a, b, groups):
        connectivity = compute_connectivity(edges, a, b)
        return connectivity if connectivity >= min_connectivity else -np.inf

    graph = GroupGraph.from_edges(edges.copy())
    _merge_by_connectivity(graph, group_count, min_connectivity)
    np.testing.assert_array_equal(graph.parents, merge_naively(len(edges), score_merge, group_count))
