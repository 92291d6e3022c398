"""Measures a table's density valleys, for its number of clusters and for their separation."""

from statistics import median_high

import numpy as np

from ..features.landmark_graph import LandmarkGraph
from ..numeric.arrays import Float64Array, IntArray
from ..numeric.groups import renumber_groups
from ..partition.density_merge import compute_separation, merge_by_density
from ..partition.selection import UNIVARIATE_LANDMARKS
from .preprocessing import BlendedScaler

SAMPLE_ROWS = 2500  # As many as the search samples.
MAX_LANDMARKS = 256  # About one for ten sampled rows.
PIECE_COUNTS = (24, 40, 64)  # Over-segmentations. The median of their results is robust to one bad cut.
NONLINEAR_WEIGHT = 0.5  # The linear scaling preserves gaps and the nonlinear one reduces skew, so both count.


def estimate_cluster_count(rows: Float64Array, rng: np.random.Generator) -> int:
    """Return the number of groups that density valleys separate in a sample of `rows`."""
    graph = _build_graph(rows[rng.permutation(len(rows))[:SAMPLE_ROWS]], rng)
    return median_high(int(merge_by_density(graph, piece_count).max()) + 1 for piece_count in PIECE_COUNTS)


def estimate_separation(rows: Float64Array, cluster_ids: IntArray) -> float:
    """Return `Description.separation` for a fixed sample of `rows`."""
    rng = np.random.default_rng(0)
    sampled = rng.permutation(len(rows))[:SAMPLE_ROWS]
    return compute_separation(_build_graph(rows[sampled], rng), renumber_groups(cluster_ids[sampled]))


def _build_graph(rows: Float64Array, rng: np.random.Generator) -> LandmarkGraph:
    points = BlendedScaler.from_rows(rows, 0, rng, nonlinear_weight=NONLINEAR_WEIGHT).transform(rows)
    max_landmarks = MAX_LANDMARKS if points.shape[1] > 1 else UNIVARIATE_LANDMARKS
    return LandmarkGraph.from_points(points, np.eye(points.shape[1], dtype=np.float32), max_landmarks, rng)
