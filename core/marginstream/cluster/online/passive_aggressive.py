"""The passive-aggressive (PA) update and its balance test, for any number of clusters.

Cluster c scores a row by ``w_c . phi``. The two best clusters form the two-cluster problem of Yamamoto and
Masuyama, with ``w = w_low - w_high`` for the lower and the higher index. Other clusters are unchanged.
"""

from numba import njit

from ..numeric.arrays import FloatArray, IntArray


@njit(inline="always")
def find_top_two(scores: FloatArray, count: int) -> tuple[int, int]:
    """Return the indices of the two highest of ``scores[:count]``, best first. Ties go to the lower index."""
    best, second = (0, 1) if scores[0] >= scores[1] else (1, 0)
    for index in range(2, count):
        if scores[index] > scores[best]:
            best, second = index, best
        elif scores[index] > scores[second]:
            second = index
    return best, second


@njit(inline="always")
def update_weights(
    weights: FloatArray,
    indices: IntArray,
    values: FloatArray,
    best: int,
    second: int,
    margin: float,
    feature_sum: FloatArray,
    cluster_mass: FloatArray,
    C: float,
    balance: float,
) -> bool:
    """Apply the PA-I update for one row in place, and return whether it changed the weights.

    Parameters
    ----------
    weights
        Shape (features, clusters).
    indices, values
        The non-zero entries of the row's phi.
    best, second
        The cluster that should win the row, and its rival.
    margin
        The score of `best` minus that of `second`. At 1 or more, the update is passive.
    feature_sum
        S, the sum of phi over the rows.
    cluster_mass
        Each cluster's estimated row count: ``w_c . S`` plus any constant. It is updated with the weights.
    C
        The largest step size.
    balance
        The balance test chooses the update's sign once the two masses differ by ``1 - balance`` of their sum.
    """
    if margin >= 1.0:
        return False
    squared_norm = sum_product = 0.0
    for j in range(len(indices)):
        squared_norm += values[j] * values[j]
        sum_product += values[j] * feature_sum[indices[j]]
    if squared_norm == 0.0:
        return False
    tau = min(C, (1.0 - margin) / squared_norm)

    low, high = min(best, second), max(best, second)
    imbalance = cluster_mass[low] - cluster_mass[high]
    if abs(imbalance) >= (1.0 - balance) * (max(cluster_mass[low], 0.0) + max(cluster_mass[high], 0.0)):
        favors_low = abs(imbalance + tau * sum_product) < abs(imbalance - tau * sum_product)
    else:
        favors_low = best == low

    step = tau / 2 if favors_low else -tau / 2
    for j in range(len(indices)):
        weights[indices[j], low] += step * values[j]
        weights[indices[j], high] -= step * values[j]
    cluster_mass[low] += step * sum_product
    cluster_mass[high] -= step * sum_product
    return True
