"""Greedy agglomeration on lists of pieces, for the twins of the merge kernels."""

from itertools import combinations

import numpy as np


def merge_naively(piece_count, score_merge, min_group_count=1, order_pair=lambda a, b: (a, b)):
    """Merge the best pair of groups while its score is above -inf, and return each piece's group.

    `score_merge` takes two groups, each a list of pieces, and then all groups. `order_pair` puts first the
    group that absorbs the other. A group is identified by its first piece.
    """
    groups = [[piece] for piece in range(piece_count)]
    while len(groups) > min_group_count:
        score, a, b = max((score_merge(a, b, groups), a, b) for a, b in combinations(groups, 2))
        if score == -np.inf:
            break
        target, source = order_pair(a, b)
        groups.remove(source)
        target += source
    return np.array([next(group[0] for group in groups if piece in group) for piece in range(piece_count)])


def sum_edges(edges, a, b):
    return edges[np.ix_(a, b)].sum()


def compute_connectivity(edges, a, b):
    """Return the edge weight between groups `a` and `b`, over the smaller of their volumes."""
    return sum_edges(edges, a, b) / min(edges[a].sum(), edges[b].sum())
