"""Spectral clustering of a landmark graph (Ng, Jordan and Weiss, 2001), and the normalized cut."""

import numpy as np
from scipy.linalg import lapack

from ..features.landmark_graph import LandmarkGraph
from ..features.landmarks import run_kmeans
from ..numeric.arrays import IntArray
from ..numeric.groups import renumber_groups
from ..numeric.jit import kernel
from .agglomeration import GroupGraph, find_best_pair, merge_groups

LLOYD_STEPS = 2  # On the spectral embedding, whose initial centers are already close.
EXTRA_GROUP_COUNTS = (0, 2, 8)  # Cuts into k plus these are merged back to k, which absorbs outlier groups.
MERGED_CUT_PENALTY = 1.25  # A merged cut must win by this factor: among blurred clusters it forms one giant.
GROUP_PENALTY = 0.01  # Each group's fixed cost, as a fraction of an even share, so a tiny one is not free.


def cluster_landmarks(graph: LandmarkGraph, max_groups: int) -> IntArray:
    """Return each landmark's group, by k-means on the row-normalized leading eigenvectors."""
    vectors = graph.eigenvectors[:, :max_groups]
    # Pivoted QR picks one landmark per group, with no random restarts (Damle, Minden and Ying, 2019).
    pivots = lapack.sgeqp3(vectors.T)[1][: vectors.shape[1]] - 1
    points = np.ascontiguousarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-30))
    return renumber_groups(run_kmeans(points[pivots], points, LLOYD_STEPS, graph.feature_sum))


def assign_by_landmarks(graph: LandmarkGraph, landmark_groups: IntArray) -> IntArray:
    """Return each row's group, by the weighted vote of its landmarks."""
    return renumber_groups(graph.assign_rows(np.eye(landmark_groups.max() + 1)[landmark_groups]))


def find_spectral_cut(graph: LandmarkGraph, max_groups: int) -> IntArray:
    """Return each row's group under the cheapest of a few spectral cuts into at most `max_groups`."""
    penalty, candidates = GROUP_PENALTY * len(graph.points) / max_groups, []
    for extra_count in EXTRA_GROUP_COUNTS:
        pieces = cluster_landmarks(graph, max_groups + extra_count)
        indicator = np.eye(pieces.max() + 1)[pieces]
        groups = GroupGraph.from_edges(indicator.T @ graph.affinity @ indicator)
        cost = _merge_by_cut_cost(groups, max_groups, penalty)
        candidates.append(
            (cost * (MERGED_CUT_PENALTY if extra_count else 1), extra_count, groups.parents[pieces])
        )
    return assign_by_landmarks(graph, renumber_groups(min(candidates)[2]))


def compute_cut_cost(graph: LandmarkGraph, groups: IntArray, max_groups: int) -> float:
    """Return the penalized normalized cut of the rows' `groups`. Each group short of `max_groups` costs 1."""
    membership = graph.compute_membership(groups)
    flows = graph.affinity @ membership
    internal = (membership * flows).sum(axis=0) - GROUP_PENALTY * len(groups) / max_groups
    return float(max_groups - np.maximum(internal / (flows.sum(axis=0) + 1e-30), 0).sum())


@kernel
def _merge_by_cut_cost(graph: GroupGraph, group_count: int, penalty: float) -> float:
    """Greedy agglomeration to `group_count` groups by the penalized normalized cut, which it returns."""
    edges, volumes = graph.edges, graph.volumes
    for _ in range(len(edges) - group_count):
        for a in range(len(edges)):
            for b in range(a):
                merged = (edges[a, a] + edges[b, b] + 2 * edges[a, b] - penalty) / (volumes[a] + volumes[b])
                separate = (edges[a, a] - penalty) / volumes[a] + (edges[b, b] - penalty) / volumes[b]
                graph.merge_scores[a, b] = merged - separate
        _, high, low = find_best_pair(graph)
        merge_groups(graph, low, high)
    cost = float(group_count)
    for a in range(len(edges)):
        if graph.parents[a] == a:
            cost -= (edges[a, a] - penalty) / volumes[a]
    return cost
