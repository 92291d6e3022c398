"""The valley ratio and merging by it, against naive versions that recompute each pair from its rows."""

from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from marginstream.cluster.partition import density_merge
from marginstream.cluster.partition.density_merge import (
    BIN_COUNT,
    _compute_valley_ratio,
    _merge_shallow_valleys,
    _MergeState,
)
from tests.cluster.partition.naive_merging import compute_connectivity, merge_naively, sum_edges
from tests.cluster.random_inputs import build_graph, seeds
from tests.support.streams import make_blobs

PIECE_COUNT = 8
ONE_ROW_TOLERANCE = 0.03  # Rounding to float32 may move a row into the next bin.


def draw_pieces(seed, shape):
    """Return a graph, and each row's piece: the Voronoi cell of one of a few random rows."""
    rng = np.random.default_rng(seed)
    points = make_blobs(600, 2, 3, min_distance=4, seed=seed)[0]
    if shape == "rings":
        positions = rng.choice([2, 4], 600) * np.exp(2j * np.pi * rng.random(600))
        points = np.column_stack([positions.real, positions.imag]) + rng.normal(scale=0.25, size=(600, 2))
        pieces = cdist(points, points[: PIECE_COUNT - 1]).argmin(axis=1)
        pieces = np.unique(np.where(abs(positions) < 3, PIECE_COUNT, pieces), return_inverse=True)[1]
    else:
        pieces = cdist(points, points[:PIECE_COUNT]).argmin(axis=1)
    return build_graph(points - points.mean(axis=0), 60, rng), pieces


def compute_naive_valley_ratio(first, second):
    """Return the valley ratio of two point sets, and the fraction that is near or past the other mean."""
    origin, direction = first.mean(axis=0), second.mean(axis=0) - first.mean(axis=0)
    first_bins, second_bins = (
        BIN_COUNT * (points - origin) @ direction / (direction @ direction) + 0.5
        for points in (first, second)
    )
    bins = np.floor(np.append(first_bins, second_bins))  # The means are in bins 0 and BIN_COUNT.
    grid, width = np.arange(-2, BIN_COUNT + 3), density_merge.SMOOTHING_WIDTH * BIN_COUNT
    density = np.maximum(1 - abs(bins - grid[:, None]) / width, 0).sum(axis=1)
    upper_bounds = density + density_merge.VALLEY_STANDARD_ERRORS * np.sqrt(2 / 3 * (density + 1))
    ratio = min(
        upper_bounds[i] / max(min(density[:i].max(), density[i + 1 :].max()), 1e-9)
        for i in np.flatnonzero((grid > 0) & (grid < BIN_COUNT))
    )
    crossed_count = (first_bins > BIN_COUNT - 1).sum() + (second_bins < 2).sum()
    return ratio, crossed_count / min(len(first), len(second))


def measure_pair_naively(points, pieces, edges, min_edge_weight, a, b):
    """Return the higher of the valley ratios along the boundary of groups `a` and `b`, and between them."""
    first, second = points[np.isin(pieces, a)], points[np.isin(pieces, b)]
    if min(len(first), len(second)) < density_merge.MIN_GROUP_ROWS:
        return 2
    boundary_sum = sum(
        edges[p, q] * min(compute_naive_valley_ratio(points[pieces == p], points[pieces == q])[0], 1.2)
        for p, q in product(a, b)
        if edges[p, q] > min_edge_weight
    )
    boundary_ratio = boundary_sum / sum_edges(edges, a, b)
    direct_ratio, crossed_fraction = compute_naive_valley_ratio(first, second)
    is_in_contact = compute_connectivity(edges, a, b) >= density_merge.MIN_CONTACT_FRACTION
    is_convex = crossed_fraction < density_merge.MAX_CROSSED_FRACTION
    is_direct_valid = sum_edges(edges, a, b) > min_edge_weight and (is_in_contact or is_convex)
    return max(boundary_ratio, direct_ratio) if is_direct_valid else boundary_ratio


@given(seeds, st.sampled_from(["blobs", "rings"]))
def test_the_valley_ratios_of_all_pairs_of_pieces_follow_the_formula(seed, shape):
    graph, pieces = draw_pieces(seed, shape)
    state, points = _MergeState.from_groups(graph, pieces), graph.points.astype(float)
    for b, a in combinations(range(len(state.sizes)), 2):
        expected = compute_naive_valley_ratio(points[pieces == a], points[pieces == b])
        assert _compute_valley_ratio(state, a, b) == pytest.approx(expected, rel=ONE_ROW_TOLERANCE)
        if (weight := state.graph.edges[a, b]) > state.min_edge_weight:
            boundary_sum = weight * min(expected[0], 1.2)
            assert state.boundary_sums[a, b] == pytest.approx(boundary_sum, rel=ONE_ROW_TOLERANCE)
        ratio = measure_pair_naively(points, pieces, state.graph.edges, state.min_edge_weight, [a], [b])
        assert (
            state.valley_ratios[a, b]
            == state.valley_ratios[b, a]
            == pytest.approx(ratio, rel=ONE_ROW_TOLERANCE)
        )


@given(seeds, st.sampled_from(["blobs", "rings"]), st.sampled_from([0.8, 1.05]), st.sampled_from([0.0, 0.1]))
def test_pairs_merge_in_order_of_score_while_their_ratio_reaches_the_threshold(
    seed, shape, threshold, hysteresis
):
    graph, pieces = draw_pieces(seed, shape)
    state, points = _MergeState.from_groups(graph, pieces), graph.points.astype(float)
    edges, sizes = state.graph.edges.copy(), np.bincount(pieces)
    piece_clusters = np.random.default_rng(seed).integers(2, size=len(sizes))

    def score_merge(a, b, groups):
        ratio = measure_pair_naively(points, pieces, edges, state.min_edge_weight, a, b)
        is_same_cluster = piece_clusters[a[0]] == piece_clusters[b[0]]
        if ratio < threshold + hysteresis * (
            -density_merge.SPLIT_HYSTERESIS_FACTOR if is_same_cluster else 1
        ):
            return -np.inf
        return min(ratio, 1.5) + density_merge.CONNECTIVITY_WEIGHT * np.log(compute_connectivity(edges, a, b))

    def put_larger_first(a, b):
        return (a, b) if sizes[a].sum() >= sizes[b].sum() else (b, a)

    _merge_shallow_valleys(state, piece_clusters, threshold, hysteresis)
    expected = merge_naively(len(sizes), score_merge, order_pair=put_larger_first)
    np.testing.assert_array_equal(state.graph.parents, expected)
