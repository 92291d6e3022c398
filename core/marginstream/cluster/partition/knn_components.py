"""Separates thin, close shapes, such as rings and spirals, as components of the rows' nearest-neighbor graph.

Landmarks are too sparse to reveal the gaps between such shapes, though they can represent a known boundary.
"""

from typing import NamedTuple

import numpy as np

from ..features.landmarks import find_nearest_centers
from ..numeric.arrays import BoolArray, Float32Array, Float64Array, IntArray
from ..numeric.groups import compute_contingency_table, renumber_groups
from ..numeric.jit import kernel
from ..numeric.simd import MAX_INDEX_COUNT
from .agglomeration import GroupGraph, find_best_pair, merge_groups

MIN_ROW_COUNT = 400  # Fewer rows break a thin shape at random.
MAX_AXES, MIN_EXPLAINED_VARIANCE = 3, 0.85  # Narrow gaps are visible only in so few principal axes.
NEIGHBOR_COUNT = 12
EDGE_DECAY = 0.75  # Of an edge's weight with its squared length, in radii of the denser of its two rows.
MIN_DISTINCT_VALUES = 40  # The gaps of a more coarsely quantized feature are meaningless.
MAX_PIECES = 60  # The rows are first grouped into at most this many pieces.
MAX_OUTLIER_FRACTION = 0.05  # Of the rows, which belong to no piece.
MIN_RELATIVE_SIZE = 0.25  # Of a component, as a fraction of the mean size.
# Pieces merge if they share this fraction of the smaller one's volume. With k left out, it determines k.
MIN_CONNECTIVITY_WITH_K, MIN_CONNECTIVITY_WITHOUT_K = 1e-4, 1e-3
MAX_COST_RATIO = 0.4  # With k given, the components' normalized cut must be this fraction of the rival's.
MIN_DISAGREEMENT = 0.05  # With k left out, the rival must group this fraction of the rows differently.
MIN_GAP_RATIO = 0.35  # A component's smallest gap to the others, over the gap at its nearest third.
GAP_OUTLIER_ROWS = 2  # The smallest gap ignores this many rows.


class _NeighborGraph(NamedTuple):
    neighbors: IntArray
    """Shape (rows, `NEIGHBOR_COUNT`), like `weights`."""
    weights: Float64Array
    radii: Float64Array
    """Each row's mean distance to its neighbors."""

    @classmethod
    def from_points(cls, points: Float32Array) -> _NeighborGraph:
        from scipy.spatial import KDTree  # Slow to import, and wide rows never need it.

        distances, neighbors = (part[:, 1:] for part in KDTree(points).query(points, NEIGHBOR_COUNT + 1))
        radii = distances.mean(axis=1)
        lengths = distances / (np.minimum(radii[:, None], radii[neighbors]) + 1e-12)
        weights = np.exp(-EDGE_DECAY * np.minimum(lengths, 10) ** 2)
        return cls(np.ascontiguousarray(neighbors), weights, radii)

    def sum_group_edges(self, groups: IntArray) -> Float64Array:
        """Return the symmetric edge weights between the rows' `groups`."""
        count = groups.max() + 1
        cells = groups[:, None] * count + groups[self.neighbors]
        edges = np.bincount(cells.ravel(), self.weights.ravel(), count * count).reshape(count, count)
        return edges + edges.T

    def compute_normalized_cut(self, groups: IntArray) -> float:
        edges = self.sum_group_edges(groups)
        return float((1 - edges.diagonal() / (edges.sum(axis=1) + 1e-30)).sum())


def find_knn_components(
    raw_values: Float64Array, points: Float32Array, rival_groups: IntArray, cluster_count: int | None
) -> IntArray | None:
    """Return each row's component, or None unless the components are clear and `rival_groups` cuts them.

    `points` are the rows of `raw_values`, projected. `cluster_count`, if given, is the number required.
    """
    if len(points) < MIN_ROW_COUNT or cluster_count == 1 or points.shape[1] < 2:
        return None
    variances, axes = np.linalg.eigh((points.T @ points).astype(np.float64))
    if variances[-MAX_AXES:].sum() <= MIN_EXPLAINED_VARIANCE * variances.sum() or _is_quantized(raw_values):
        return None
    points = points @ axes[:, -MAX_AXES:].astype(np.float32)
    graph = _NeighborGraph.from_points(points)
    if (components := _find_components(points, graph, cluster_count)) is None:
        return None
    if cluster_count:
        max_cost = MAX_COST_RATIO * graph.compute_normalized_cut(rival_groups)
        return components if graph.compute_normalized_cut(components) < max_cost else None
    agreeing_rows = compute_contingency_table(rival_groups, components).max(axis=1).sum()
    is_different = agreeing_rows < (1 - MIN_DISAGREEMENT) * len(points)
    return components if is_different and _has_extended_boundaries(points, components) else None


def _has_extended_boundaries(points: Float32Array, components: IntArray) -> bool:
    """Return whether each component runs alongside others. Parts of a broken shape only meet end to end."""
    for component in range(components.max() + 1):
        is_member = components == component
        gaps = np.sqrt(
            np.sort(find_nearest_centers(points[_subsample_indices(~is_member)], points[is_member])[1])
        )
        if gaps[GAP_OUTLIER_ROWS] < MIN_GAP_RATIO * gaps[len(gaps) // 3]:
            return False
    return True


def _subsample_indices(mask: BoolArray) -> IntArray:
    """Return evenly spaced indices from `mask`, few enough to be the centers of `find_nearest_centers`."""
    return np.flatnonzero(mask)[:: 1 + len(mask) // MAX_INDEX_COUNT]


def _is_quantized(raw_values: Float64Array) -> bool:
    step_counts = (np.diff(np.sort(raw_values[-MIN_ROW_COUNT:], axis=0), axis=0) > 0).sum(axis=0)
    return bool(((step_counts > 0) & (step_counts < MIN_DISTINCT_VALUES)).any())


def _find_components(
    points: Float32Array, graph: _NeighborGraph, cluster_count: int | None
) -> IntArray | None:
    pieces, sizes = np.arange(len(points)), np.zeros(len(points), np.intp)
    min_size = len(points) // MAX_PIECES
    grow_pieces(np.argsort(graph.radii, kind="stable"), graph.neighbors, min_size, pieces, sizes)
    is_outlier = sizes[pieces] < min_size
    if is_outlier.mean() > MAX_OUTLIER_FRACTION:
        return None
    if is_outlier.any():
        inliers = _subsample_indices(~is_outlier)
        pieces[is_outlier] = pieces[inliers[find_nearest_centers(points[inliers], points[is_outlier])[0]]]
    pieces = renumber_groups(pieces)
    groups = GroupGraph.from_edges(graph.sum_group_edges(pieces))
    min_connectivity = MIN_CONNECTIVITY_WITH_K if cluster_count else MIN_CONNECTIVITY_WITHOUT_K
    _merge_by_connectivity(groups, cluster_count or 1, min_connectivity)
    components = renumber_groups(groups.parents[pieces])
    sizes = np.bincount(components)
    has_valid_count = len(sizes) == cluster_count if cluster_count else len(sizes) > 1
    return components if has_valid_count and sizes.min() >= MIN_RELATIVE_SIZE * sizes.mean() else None


@kernel
def grow_pieces(
    order: IntArray, neighbors: IntArray, min_size: int, parents: IntArray, sizes: IntArray
) -> None:
    """Watershed by union-find: add rows in `order`, and unite pieces that meet unless both have `min_size`.

    `parents` starts as the identity and ends as each row's root. `sizes` starts at 0, and is valid at roots.
    """
    for row in order:
        sizes[row] = 1
        for neighbor in neighbors[row]:
            a, b = _find_root(parents, row), _find_root(parents, neighbor)
            if a != b and 0 < min(sizes[a], sizes[b]) < min_size:
                parents[a] = b
                sizes[b] += sizes[a]
    for row in order:
        parents[row] = _find_root(parents, row)


@kernel
def _find_root(parents: IntArray, row: int) -> int:
    """Union-find lookup with path halving."""
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return row


@kernel
def _merge_by_connectivity(graph: GroupGraph, group_count: int, min_connectivity: float) -> None:
    """Greedy agglomeration by edge weight over the smaller volume, to `group_count` or `min_connectivity`."""
    for _ in range(len(graph.edges) - group_count):
        for a in range(len(graph.edges)):
            for b in range(a):
                graph.merge_scores[a, b] = graph.edges[a, b] / min(graph.volumes[a], graph.volumes[b])
        connectivity, high, low = find_best_pair(graph)
        if connectivity < min_connectivity:
            return
        merge_groups(graph, low, high)
