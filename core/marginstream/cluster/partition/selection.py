"""Partitions a sample of rows, by choosing among candidate cuts as the paper does among its runs."""

from typing import NamedTuple

import numpy as np

from marginstream.metric import Mahalanobis

from ..features.landmark_graph import LandmarkGraph
from ..features.projection import ProjectedRows, project_rows, whiten_within_groups
from ..numeric.arrays import BoolArray, Float32Array, IntArray
from ..numeric.groups import compute_group_means, renumber_groups
from ..numeric.simd import MAX_INDEX_COUNT
from ..online.signals import TICK_ROWS
from .density_merge import merge_by_density
from .spectral import compute_cut_cost, find_spectral_cut

MIN_LANDMARKS = 128  # Or five per cluster. The kernel's time per row is proportional to their number.
UNIVARIATE_LANDMARKS = 24  # For a single feature, where a longer chain of landmarks would break at random.
MIN_RANK = 32  # Wider rows are projected to this many dimensions, or to eight more than there are clusters.
MIN_PIECES = 20  # With k left out, the rows are cut into at least this many pieces before merging.
MIN_WHITENING_GROUPS = 12  # With k left out, whitening uses a cut into at least this many groups.
HYSTERESIS = 0.01  # A new cut must cost this fraction less than the current one, so ids do not oscillate.
INITIAL_WHITENING_ROUNDS = 2  # With no current clusters, cutting and whitening alternate this many times.


class GraphPartition(NamedTuple):
    graph: LandmarkGraph
    groups: IntArray
    """Each row's group, numbered consecutively from 0."""


class Partitioner(NamedTuple):
    """The rows of one re-seed, and the ways to partition them."""

    rows: ProjectedRows
    current_groups: IntArray | None
    """Each row's current cluster, numbered from 0. None at the first re-seed."""
    max_landmarks: int
    whiten: bool
    rng: np.random.Generator

    @classmethod
    def from_rows(
        cls,
        scaled: Float32Array,
        metric: Mahalanobis | None,
        current_groups: IntArray | None,
        expected_clusters: int,
        rng: np.random.Generator,
        *,
        whiten: bool,
    ) -> Partitioner:
        """Project `scaled` under `metric`, with enough dimensions and landmarks for `expected_clusters`."""
        rows = project_rows(scaled, metric, max(MIN_RANK, expected_clusters + 8), current_groups, rng)
        min_landmarks = MIN_LANDMARKS if scaled.shape[1] > 1 else UNIVARIATE_LANDMARKS
        max_landmarks = min(max(min_landmarks, 5 * expected_clusters), MAX_INDEX_COUNT)
        return cls(rows, current_groups, max_landmarks, whiten, rng)

    def build_graph(self, groups: IntArray | None) -> LandmarkGraph:
        """Return a landmark graph of the rows, whitened within `groups` if they are given."""
        rows = whiten_within_groups(self.rows, groups) if self.whiten and groups is not None else self.rows
        return LandmarkGraph.from_points(*rows, self.max_landmarks, self.rng)

    def partition_with_k(self, graph: LandmarkGraph, cluster_count: int) -> GraphPartition:
        """Return a spectral cut or the current clusters, whichever costs less.

        `graph` is ``build_graph(current_groups)``.
        """
        groups = find_spectral_cut(graph, cluster_count)
        if self.current_groups is None:
            for _ in range(INITIAL_WHITENING_ROUNDS * self.whiten):
                graph = self.build_graph(groups)
                groups = find_spectral_cut(graph, cluster_count)
            return GraphPartition(graph, groups)
        current = renumber_groups(graph.assign_rows(graph.compute_membership(self.current_groups)))
        current_cost, new_cost = (compute_cut_cost(graph, cut, cluster_count) for cut in (current, groups))
        return GraphPartition(graph, current if (1 - HYSTERESIS) * current_cost <= new_cost else groups)

    def partition_by_density(self) -> GraphPartition:
        """Return as many groups as density valleys separate."""
        graph = self.build_graph(None)
        current_count = 0 if self.current_groups is None else int(self.current_groups.max()) + 1
        if self.whiten:
            graph = self.build_graph(find_spectral_cut(graph, max(MIN_WHITENING_GROUPS, current_count)))
        piece_count = max(MIN_PIECES, current_count * 3 // 2)
        return GraphPartition(graph, merge_by_density(graph, piece_count, self.current_groups))


def mask_displaced_rows(
    graph: LandmarkGraph, row_numbers: IntArray, onset_row: int, cluster_count: int
) -> BoolArray:
    """Mark the rows of the inactive groups to evict, so that groups born since `onset_row` fit within k."""
    groups = merge_by_density(graph, max(MIN_PIECES, 2 * cluster_count + 2))
    sizes = np.bincount(groups)
    is_born = np.bincount(groups, row_numbers >= onset_row) > 0.8 * sizes
    is_after_change = row_numbers >= onset_row + TICK_ROWS  # The change happened within the onset's tick.
    inactive = np.flatnonzero(np.bincount(groups, is_after_change) <= 0.05 * sizes * is_after_change.mean())
    mean_row_numbers = compute_group_means(row_numbers[:, None].astype(np.float32), groups, len(sizes))[0][
        :, 0
    ]
    evicted_count = max(min(is_born.sum(), len(sizes) - cluster_count), 0)
    return np.isin(groups, inactive[np.argsort(mean_row_numbers[inactive])][:evicted_count])
