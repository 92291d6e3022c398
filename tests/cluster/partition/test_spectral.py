"""Merging by the normalized cut, against a search that recomputes the whole cut for each pair."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginstream.cluster.partition.agglomeration import GroupGraph
from marginstream.cluster.partition.spectral import _merge_by_cut_cost
from tests.cluster.partition.naive_merging import merge_naively, sum_edges
from tests.cluster.random_inputs import draw_edge_weights, seeds


@given(seeds, st.integers(1, 5), st.integers(0, 6), st.sampled_from([0.0, 10.0]))
def test_each_merge_gives_the_lowest_penalized_normalized_cut(seed, group_count, merge_count, penalty):
    edges = draw_edge_weights(np.random.default_rng(seed), group_count + merge_count)

    def compute_cut(groups):
        return sum(1 - (sum_edges(edges, group, group) - penalty) / edges[group].sum() for group in groups)

    def score_merge(a, b, groups):
        return -compute_cut([a + b, *(group for group in groups if group not in (a, b))])

    graph = GroupGraph.from_edges(edges.copy())
    cost = _merge_by_cut_cost(graph, group_count, penalty)
    expected = merge_naively(len(edges), score_merge, group_count)
    np.testing.assert_array_equal(graph.parents, expected)
    assert cost == pytest.approx(compute_cut(np.flatnonzero(expected == id) for id in np.unique(expected)))
