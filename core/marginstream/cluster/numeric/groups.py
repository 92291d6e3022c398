"""Operations on a grouping: an integer array with each row's group index."""

import numpy as np

from .arrays import Float32Array, Float64Array, IntArray
from .jit import kernel


def renumber_groups(groups: IntArray) -> IntArray:
    """Renumber non-negative group indices consecutively from 0, in the same order.

    >>> renumber_groups(np.array([7, 2, 7, 4]))
    array([2, 0, 2, 1])
    """
    return (np.cumsum(np.bincount(groups) > 0) - 1)[groups]


def renumber_ids(ids: IntArray) -> IntArray:
    """Like `renumber_groups`, for ids whose minimum may be large."""
    return renumber_groups(ids - ids.min())


def sort_by_group(groups: IntArray) -> IntArray:
    """Return the row indices in stable order of group. Indices below 2^15 allow a radix sort."""
    return np.argsort(groups.astype(np.int16), kind="stable")


def compute_contingency_table(first: IntArray, second: IntArray) -> IntArray:
    """Count the rows that each group of `first` shares with each group of `second`."""
    shape = first.max() + 1, second.max() + 1
    return np.bincount(first * shape[1] + second, minlength=shape[0] * shape[1]).reshape(shape)


def find_best_matching(scores: Float64Array) -> tuple[IntArray, IntArray]:
    """Solve the linear assignment problem: return the row and column indices with the highest total score."""
    best_columns = scores.argmax(axis=1)
    if len(set(best_columns.tolist())) == len(best_columns):
        return np.arange(len(best_columns)), best_columns
    from scipy.optimize import linear_sum_assignment  # Slow to import, and a short run never needs it.

    return linear_sum_assignment(scores, maximize=True)


def compute_group_means(
    points: Float32Array, groups: IntArray, group_count: int, weights: Float64Array | None = None
) -> tuple[Float32Array, Float64Array]:
    """Return each group's weighted mean, which is 0 for an empty group, and its total weight."""
    means, totals = np.zeros((group_count, points.shape[1]), np.float32), np.zeros(group_count)
    _fill_group_means(points, groups, np.ones(len(points)) if weights is None else weights, means, totals)
    return means, totals


@kernel
def _fill_group_means(
    points: Float32Array, groups: IntArray, weights: Float64Array, means: Float32Array, totals: Float64Array
) -> None:
    for i in range(len(points)):
        group, weight = np.uintp(groups[i]), np.float32(weights[i])
        totals[group] += weight
        for axis in range(points.shape[1]):
            means[group, axis] += weight * points[i, axis]
    for j in range(len(totals)):
        factor = np.float32(1 / totals[j] if totals[j] else 0)
        for axis in range(points.shape[1]):
            means[j, axis] *= factor
