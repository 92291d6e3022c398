"""Measures the margins of a table's rows, and widens them by passive-aggressive (PA) updates."""

import numpy as np
from numba import njit

from ..numeric.arrays import Float64Array, FloatArray, IntArray
from ..online.passive_aggressive import find_top_two, update_weights


def compute_margins(scores: FloatArray) -> FloatArray:
    """Return each row's highest score minus its second highest, or 1 if there is only one cluster.

    >>> compute_margins(np.array([[0.5, 3.0, 1.0], [2.0, 0.0, 2.0]]))
    array([2., 0.])
    """
    if scores.shape[1] == 1:
        return np.ones(len(scores), scores.dtype)
    sorted_scores = np.sort(scores, axis=1)
    return sorted_scores[:, -1] - sorted_scores[:, -2]


# Unlike a `kernel`, it allocates, and its dot products vectorize only if their terms may be reordered.
@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def run_epoch(
    phi: Float64Array,
    order: IntArray,
    weights: Float64Array,
    feature_sum: Float64Array,
    cluster_mass: Float64Array,
    C: float,
    balance: float,
    is_dual: bool,
) -> None:
    """Apply `update_weights` to each row of `phi` in `order`. `weights` and `cluster_mass` change in place.

    `weights` has shape (clusters, columns of `phi`). With `is_dual`, `phi` is a Gram matrix with a unit
    diagonal, and a weight is the coefficient of one row. Learning row i then changes only coefficient i, and
    ``feature_sum[i]`` is ``phi_i . S``.
    """
    cluster_count, width = weights.shape
    columns, unit_value, scores = np.arange(width), np.ones(1, phi.dtype), np.empty(cluster_count)
    for i in order:
        for cluster in range(cluster_count):
            score = 0.0
            for j in range(width):
                score += weights[cluster, j] * phi[i, j]
            scores[cluster] = score
        best, second = find_top_two(scores, cluster_count)
        indices, values = (columns[i : i + 1], unit_value) if is_dual else (columns, phi[i])
        margin = scores[best] - scores[second]
        update_weights(
            weights.T, indices, values, best, second, margin, feature_sum, cluster_mass, C, balance
        )
