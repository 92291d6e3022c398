"""Chooses the number of clusters: over-segments the rows, and merges pieces with no density valley between.

The *valley ratio* of two groups is the lowest density on the line between their means, divided by the lower
of the peaks on its two sides. It is near 0 across empty space, and 1 or more within one mode.
"""

from typing import NamedTuple

import numpy as np

from ..features.landmark_graph import LandmarkGraph
from ..numeric.arrays import Float32Array, Float64Array, IntArray
from ..numeric.groups import compute_contingency_table, compute_group_means, renumber_groups, sort_by_group
from ..numeric.jit import kernel
from .agglomeration import GroupGraph, find_best_pair, merge_groups
from .spectral import assign_by_landmarks, cluster_landmarks

BIN_COUNT = 10  # Histogram bins between two groups' means.
SMOOTHING_WIDTH = 0.3  # Of the triangular kernel, as a fraction of the distance between the means.
VALLEY_STANDARD_ERRORS = 2.0  # Added to a valley's density, so that sampling noise makes no valley.
# The valley ratio from which groups merge, at two effective dimensions. In more dimensions one cluster's
# projection is nearly Gaussian, so even a plateau separates two.
EFFECTIVE_DIMENSIONS, MERGE_THRESHOLDS = (2.0, 5.0), (0.8, 1.05)
HYSTERESIS = 0.1  # Raises the threshold between two existing clusters, so that ids do not oscillate.
SPLIT_HYSTERESIS_FACTOR = 2.5  # It is lowered this many times as far within one, where chance has many tries.
MIN_CONTACT_FRACTION = (
    0.05  # Of the smaller group's volume. With less, nested groups such as rings stay apart.
)
MIN_GROUP_ROWS = 12  # A smaller group always merges.
CONNECTIVITY_WEIGHT = 0.5  # Of the log connectivity, in the order of the merges.
MIN_EDGE_FRACTION = 0.02  # Of a landmark's mean weight. Groups that share less are not adjacent.
MAX_CROSSED_FRACTION = (
    0.03  # With more rows beyond the other group's mean, one group curves around the other.
)
MIN_STRUCTURE_SEPARATION = 0.15  # Cuts of one Gaussian or uniform distribution have a lower separation.


class _MergeState(NamedTuple):
    """Groups of rows while they are merged. Matrices have shape (pieces, pieces), unless stated."""

    graph: GroupGraph
    products: Float32Array
    """Each group's mean times each row, with shape (pieces, rows) and the rows sorted by piece."""
    piece_starts: IntArray
    """Each piece's first column in `products`, and then the number of columns."""
    sizes: Float64Array
    valley_ratios: Float64Array
    boundary_sums: Float64Array
    """The valley ratios between the pieces along two groups' boundary, weighted by their edges."""
    histogram: Float64Array
    """Scratch space, like `density`."""
    density: Float64Array
    min_edge_weight: float

    @classmethod
    def from_groups(cls, graph: LandmarkGraph, groups: IntArray) -> _MergeState:
        count = groups.max() + 1
        centers, sizes = compute_group_means(graph.points, groups, count)
        membership = graph.compute_membership(groups)
        state = cls(
            graph=GroupGraph.from_edges(
                membership.T @ (graph.cooccurrence + 1e-3 * graph.affinity) @ membership
            ),
            products=centers @ graph.points[sort_by_group(groups)].T,
            piece_starts=np.concatenate([[0], np.cumsum(sizes)]).astype(np.intp),
            sizes=sizes,
            valley_ratios=np.zeros((count, count)),
            boundary_sums=np.zeros((count, count)),
            histogram=np.zeros(3 * BIN_COUNT + 2),
            density=np.zeros(3 * BIN_COUNT + 2),
            min_edge_weight=MIN_EDGE_FRACTION * graph.feature_sum.mean(),
        )
        _measure_all_pairs(state)
        return state


def merge_by_density(graph: LandmarkGraph, piece_count: int, previous: IntArray | None = None) -> IntArray:
    """Return each row's group, after merging at most `piece_count` spectral pieces.

    `previous` is each row's current cluster, which the merge threshold favors.
    """
    pieces = assign_by_landmarks(graph, cluster_landmarks(graph, piece_count))
    state = _MergeState.from_groups(graph, pieces)
    if previous is None:
        hysteresis, piece_clusters = 0.0, np.zeros(len(state.sizes), np.intp)
    else:
        hysteresis, piece_clusters = HYSTERESIS, compute_contingency_table(pieces, previous).argmax(axis=1)
    threshold = float(
        np.interp(_compute_participation_ratio(graph.points), EFFECTIVE_DIMENSIONS, MERGE_THRESHOLDS)
    )
    _merge_shallow_valleys(state, piece_clusters, threshold, hysteresis)
    return renumber_groups(state.graph.parents[pieces])


def compute_separation(graph: LandmarkGraph, groups: IntArray) -> float:
    """Return the mean, over rows, of 1 minus the highest valley ratio of the row's group. From 0 to 1."""
    state = _MergeState.from_groups(graph, groups)
    if len(state.sizes) < 2:
        return 0.0
    return float(state.sizes @ (1 - state.valley_ratios.max(axis=1).clip(0, 1)) / len(groups))


def _compute_participation_ratio(points: Float32Array) -> float:
    """Return the effective number of dimensions of centered points: ``tr(C)^2 / tr(C^2)``."""
    scatter = (points.T @ points).astype(np.float64)
    return float(np.trace(scatter) ** 2 / (np.vdot(scatter, scatter) + 1e-300))


@kernel
def _merge_shallow_valleys(
    state: _MergeState, piece_clusters: IntArray, threshold: float, hysteresis: float
) -> None:
    """Greedy agglomeration of the pairs whose valley ratio reaches `threshold`, adjusted by `hysteresis`."""
    graph, sizes, products = state.graph, state.sizes, state.products
    while True:
        for a in range(len(sizes)):
            for b in range(a):
                is_split = piece_clusters[a] == piece_clusters[b]
                limit = (
                    threshold - SPLIT_HYSTERESIS_FACTOR * hysteresis if is_split else threshold + hysteresis
                )
                ratio, score = state.valley_ratios[a, b], -np.inf
                if graph.parents[a] == a and graph.parents[b] == b and ratio >= limit:
                    connectivity = graph.edges[a, b] / min(graph.volumes[a], graph.volumes[b])
                    score = min(ratio, 1.5) + CONNECTIVITY_WEIGHT * np.log(connectivity + 1e-30)
                graph.merge_scores[a, b] = score
        best_score, target, source = find_best_pair(graph)
        if best_score == -np.inf:
            return
        if sizes[source] >= sizes[target]:
            target, source = source, target
        share = np.float32(sizes[source] / (sizes[target] + sizes[source]))
        for i in range(products.shape[1]):
            products[target, i] += share * (products[source, i] - products[target, i])
        sizes[target] += sizes[source]
        merge_groups(graph, target, source)
        for other in range(len(sizes)):
            total = state.boundary_sums[target, other] + state.boundary_sums[source, other]
            state.boundary_sums[target, other] = state.boundary_sums[other, target] = total
            if other != target and graph.parents[other] == other:
                _measure_pair(state, target, other)


@kernel
def _measure_all_pairs(state: _MergeState) -> None:
    edges = state.graph.edges
    for a in range(len(edges)):
        for b in range(a):
            if edges[a, b] > state.min_edge_weight:
                ratio = min(_compute_valley_ratio(state, a, b)[0], 1.2)
                state.boundary_sums[a, b] = state.boundary_sums[b, a] = ratio * edges[a, b]
            _measure_pair(state, a, b)


@kernel
def _measure_pair(state: _MergeState, a: int, b: int) -> None:
    """Set the valley ratio of groups `a` and `b` to the higher of that at their boundary and their own."""
    edges, volumes = state.graph.edges, state.graph.volumes
    # Between two arcs of one ring, the line between the means crosses empty space, but the boundary is dense.
    ratio = state.boundary_sums[a, b] / (edges[a, b] + 1e-30)
    if min(state.sizes[a], state.sizes[b]) < MIN_GROUP_ROWS:
        ratio = 2.0
    elif edges[a, b] > state.min_edge_weight:
        is_in_contact = edges[a, b] >= MIN_CONTACT_FRACTION * min(volumes[a], volumes[b])
        direct_ratio, crossed_fraction = _compute_valley_ratio(state, a, b)
        if is_in_contact or crossed_fraction < MAX_CROSSED_FRACTION:
            ratio = max(ratio, direct_ratio)
    state.valley_ratios[a, b] = state.valley_ratios[b, a] = ratio


@kernel
def _compute_valley_ratio(state: _MergeState, a: int, b: int) -> tuple[float, float]:
    """Estimate the valley ratio from a smoothed histogram of both groups' rows along their means' line.

    Also returns the rows near or beyond the other group's mean, as a fraction of the smaller group.
    """
    products, histogram, density, parents = (
        state.products,
        state.histogram,
        state.density,
        state.graph.parents,
    )
    mean_a = mean_b = 0.0
    for piece in range(len(parents)):
        if parents[piece] == a or parents[piece] == b:
            total = 0.0
            for i in range(np.uintp(state.piece_starts[piece]), np.uintp(state.piece_starts[piece + 1])):
                total += products[b, i] - products[a, i]
            if parents[piece] == a:
                mean_a += total / state.sizes[a]
            else:
                mean_b += total / state.sizes[b]
    for j in range(len(histogram)):
        histogram[j] = density[j] = 0.0
    crossed_count = 0
    gain = BIN_COUNT / max(mean_b - mean_a, 1e-30)  # The means fall in bins BIN_COUNT and 2 * BIN_COUNT.
    for piece in range(len(parents)):
        if parents[piece] == a or parents[piece] == b:
            for i in range(np.uintp(state.piece_starts[piece]), np.uintp(state.piece_starts[piece + 1])):
                position = (products[b, i] - products[a, i] - mean_a) * gain + BIN_COUNT + 0.5
                histogram[np.uintp(min(max(position, 0.0), 3.0 * BIN_COUNT + 1))] += 1.0
                is_in_a = parents[piece] == a
                crossed_count += (position > 2 * BIN_COUNT - 1) if is_in_a else (position < BIN_COUNT + 2)
    first, stop = BIN_COUNT - 2, 2 * BIN_COUNT + 3
    for j in range(first, stop):
        for step in range(-4, 5):
            density[j] += histogram[j + step] * max(1 - abs(step) / (SMOOTHING_WIDTH * BIN_COUNT), 0.0)
    ratio = np.inf
    for middle in range(BIN_COUNT + 1, 2 * BIN_COUNT):
        left_peak = right_peak = 1e-9
        for j in range(first, middle):
            left_peak = max(left_peak, density[j])
        for j in range(middle + 1, stop):
            right_peak = max(right_peak, density[j])
        upper_bound = density[middle] + VALLEY_STANDARD_ERRORS * np.sqrt(2 / 3 * (density[middle] + 1))
        ratio = min(ratio, upper_bound / min(left_peak, right_peak))
    return ratio, crossed_count / min(state.sizes[a], state.sizes[b])
