"""The steps of greedy agglomerative merging on a weighted graph of groups. Callers supply the scores."""

from typing import NamedTuple

import numpy as np

from ..numeric.arrays import Float64Array, IntArray
from ..numeric.jit import kernel


class GroupGraph(NamedTuple):
    """Groups while they are merged. A group keeps the index of one of its initial pieces."""

    edges: Float64Array
    """Symmetric weights, with shape (pieces, pieces). The diagonal is the weight within a group."""
    volumes: Float64Array
    """Each group's total edge weight."""
    parents: IntArray
    """The group of each initial piece. Group g still exists if ``parents[g] == g``."""
    merge_scores: Float64Array
    """Shaped like `edges`. The caller fills the lower triangle before each `find_best_pair`."""

    @classmethod
    def from_edges(cls, edges: Float64Array) -> GroupGraph:
        return cls(edges, edges.sum(axis=1) + 1e-30, np.arange(len(edges)), np.zeros_like(edges))


@kernel
def find_best_pair(graph: GroupGraph) -> tuple[float, int, int]:
    """Return the highest merge score among existing groups, and its pair, higher index first.

    The first pair in row order wins a tie. The score is -inf if there is no pair.
    """
    best_score, high, low = -np.inf, 0, 0
    for a in range(len(graph.parents)):
        if graph.parents[a] == a:
            for b in range(a):
                if graph.parents[b] == b and graph.merge_scores[a, b] > best_score:
                    best_score, high, low = graph.merge_scores[a, b], a, b
    return best_score, high, low


@kernel
def merge_groups(graph: GroupGraph, target: int, source: int) -> None:
    """Contract group `source` into group `target`."""
    graph.volumes[target] += graph.volumes[source]
    for other in range(len(graph.edges)):
        graph.edges[target, other] += graph.edges[source, other]
    for other in range(len(graph.edges)):
        graph.edges[other, target] += graph.edges[other, source]
        if graph.parents[other] == source:
            graph.parents[other] = target
