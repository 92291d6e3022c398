"""The steps of greedy agglomeration, against sums over the original graph."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from marginstream.cluster.partition.agglomeration import GroupGraph, find_best_pair, merge_groups
from tests.cluster.random_inputs import draw_edge_weights, seeds


@given(seeds, st.integers(1, 10))
def test_merging_sums_edges_and_the_best_pair_is_the_first_maximum_among_remaining_groups(seed, piece_count):
    rng = np.random.default_rng(seed)
    edges, groups = draw_edge_weights(rng, piece_count), np.arange(piece_count)
    graph = GroupGraph.from_edges(edges.copy())
    while len(remaining := np.unique(groups)) > 1:
        graph.merge_scores[:] = rng.integers(-2, 2, size=edges.shape)  # With many ties.
        pairs = [(graph.merge_scores[a, b], a, b) for a in remaining for b in remaining if b < a]
        assert find_best_pair(graph) == max(pairs, key=lambda pair: pair[0])

        target, source = rng.choice(remaining, 2, replace=False)
        merge_groups(graph, target, source)
        groups[groups == source] = target
        remaining = np.unique(groups)
        membership = groups == remaining[:, None]
        np.testing.assert_array_equal(graph.parents, groups)
        np.testing.assert_allclose(
            graph.edges[np.ix_(remaining, remaining)], membership @ edges @ membership.T
        )
        np.testing.assert_allclose(graph.volumes[remaining], membership @ edges.sum(axis=1))
    assert find_best_pair(graph)[0] == -np.inf
