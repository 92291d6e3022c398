"""A partition of whitened rows: its cost, and the local search that lowers it."""

import math
from typing import NamedTuple, Self

import numpy as np
from numba import njit

from ..numeric.arrays import Float32Array, Float64Array, FloatArray, IntArray
from ..numeric.groups import renumber_groups
from ..numeric.jit import kernel

MIN_GAIN = 1e-7  # A smaller decrease of the loss is rounding error in the float32 sums.
MAX_PASSES = 8  # A search that has not converged by then is only adjusting boundaries.


class Partition(NamedTuple):
    """Labels for rows whose `features` F are scaled so that ``F F'`` is a ridge regression's hat matrix.

    In the methods, `balance` is the exponent of `evenness` in the cost.
    """

    features: Float32Array
    """Shape (rows, axes)."""
    labels: IntArray
    """Each row's cluster."""
    sums: Float32Array
    """The sum of each cluster's `features`, with shape (clusters, axes)."""
    sizes: Float64Array
    """Each cluster's row count."""

    @classmethod
    def from_labels(cls, features: Float32Array, labels: IntArray, cluster_count: int) -> Self:
        return cls(features, labels, *_sum_groups(features, labels, cluster_count))

    @property
    def cluster_count(self) -> int:
        return len(self.sizes)

    @property
    def centers(self) -> FloatArray:
        return self.sums / np.maximum(self.sizes, 1, dtype=np.float32)[:, None]

    @property
    def loss(self) -> float:
        """The margin objective with a squared loss, at the optimal weights for these labels. From 0 to 1."""
        explained = np.einsum("ij,ij->", self.sums, self.centers, dtype=np.float64)
        return max(1 - float(explained) / (self.cluster_count - 1), 0.0)

    @property
    def evenness(self) -> float:
        """The squared geometric mean of k times each share: 1 for equal sizes, and 4p(1 - p) for k = 2."""
        k = self.cluster_count
        return math.exp(2 * np.log(np.maximum(self.sizes, 1e-9) * (k / len(self.labels))).sum() / k)

    def compute_cost(self, balance: float) -> float:
        return self.loss / self.evenness**balance

    def compute_decision_rule(
        self, balance: float, row_ratio: float = 1
    ) -> tuple[Float64Array, Float64Array]:
        """Return the weights, with shape (clusters, axes), and biases that give a row its cheapest cluster.

        That is the nearest center, with a bonus for small clusters. The rule applies to the features of a
        table with `row_ratio` times as many rows as this one.
        """
        k, centers = self.cluster_count, self.centers.astype(np.float64)
        bonuses = 2 * balance * (k - 1) / k * self.loss / np.maximum(self.sizes, 1)
        return 2 * centers / math.sqrt(row_ratio), (bonuses - (centers * centers).sum(axis=1)) / row_ratio

    def move_rows(self, balance: float) -> Partition:
        """Return the partition after a local search that moves single rows."""
        labels, sums, sizes = self.labels.copy(), self.sums.copy(), self.sizes.copy()
        _run_local_search(self.features, np.ones(len(labels)), labels, sums, sizes, balance)
        return Partition(self.features, labels, sums, sizes)

    def move_groups(self, groups: IntArray, balance: float) -> Partition:
        """Return the partition after a local search in which rows of one cluster and group move together."""
        cells = groups * self.cluster_count + self.labels
        items = renumber_groups(cells)
        labels = np.flatnonzero(np.bincount(cells)) % self.cluster_count
        sums, sizes = self.sums.copy(), self.sizes.copy()
        _run_local_search(*_sum_groups(self.features, items, len(labels)), labels, sums, sizes, balance)
        return Partition(self.features, labels[items], sums, sizes)


def _sum_groups(rows: Float32Array, groups: IntArray, group_count: int) -> tuple[Float32Array, Float64Array]:
    """Return the sum of each group's rows, and their number."""
    sums, sizes = np.zeros((group_count, rows.shape[1]), np.float32), np.zeros(group_count)
    _fill_group_sums(rows, groups, sums, sizes)
    return sums, sizes


@kernel
def _fill_group_sums(rows: Float32Array, groups: IntArray, sums: Float32Array, sizes: Float64Array) -> None:
    for i in range(len(groups)):
        group = groups[i]
        sizes[group] += 1
        for axis in range(rows.shape[1]):
            sums[group, axis] += rows[i, axis]


# Unlike a `kernel`, it allocates, and its dot products vectorize only if their terms may be reordered.
@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _run_local_search(
    item_sums: Float32Array,
    item_sizes: Float64Array,
    labels: IntArray,
    sums: Float32Array,
    sizes: Float64Array,
    balance: float,
) -> None:
    """Hartigan's method: move each item, a group of rows, to the cluster that most lowers the cost.

    The items' `labels`, and the clusters' `sums` and `sizes`, change in place. No cluster is emptied, and an
    empty one is filled first. The loss is ``k - 1 - sum_c |sums_c|^2 / sizes_c``, so a move's effect takes
    one dot product per cluster. A move is scored by the first-order change in `Partition.compute_cost`.
    """
    k = len(sizes)
    squared_norms, products = np.empty(k), np.empty(k)
    loss = k - 1.0
    for c in range(k):
        squared_norms[c] = _compute_dot_product(sums, c, sums, c)
        loss -= squared_norms[c] / max(sizes[c], 1.0)
    for _ in range(MAX_PASSES):
        has_moved = False
        for i in range(len(labels)):
            source, size = labels[i], item_sizes[i]
            if size == 0 or sizes[source] <= size:
                continue
            for c in range(k):
                products[c] = _compute_dot_product(item_sums, i, sums, c)
            item_norm = _compute_dot_product(item_sums, i, item_sums, i)
            remaining_norm = squared_norms[source] - 2 * products[source] + item_norm
            removal_gain = remaining_norm / (sizes[source] - size) - squared_norms[source] / sizes[source]
            size_weight = 2 * balance / k * max(loss, 0.0)  # The loss that equals one unit of log size.
            target, best_score, loss_decrease = source, MIN_GAIN, 0.0
            for c in range(k):
                if c == source:
                    continue
                gain = removal_gain + (squared_norms[c] + 2 * products[c] + item_norm) / (sizes[c] + size)
                if sizes[c] == 0:
                    target, loss_decrease = c, gain
                    break
                gain -= squared_norms[c] / sizes[c]
                # log(1 + x) <= x gives an upper bound, which saves most of the logarithms.
                if gain + size_weight * (size / sizes[c] - size / sizes[source]) > best_score:
                    score = gain + size_weight * math.log((1 + size / sizes[c]) * (1 - size / sizes[source]))
                    if score > best_score:
                        target, best_score, loss_decrease = c, score, gain
            if target != source:
                squared_norms[source] = remaining_norm
                squared_norms[target] += 2 * products[target] + item_norm
                sizes[source] -= size
                sizes[target] += size
                for axis in range(item_sums.shape[1]):
                    sums[source, axis] -= item_sums[i, axis]
                    sums[target, axis] += item_sums[i, axis]
                labels[i], loss, has_moved = target, loss - loss_decrease, True
        if not has_moved:
            break


@njit(inline="always")
def _compute_dot_product(a: Float32Array, i: int, b: Float32Array, j: int) -> float:
    """Return ``a[i] @ b[j]``, summed in float32."""
    total = np.float32(0)
    for axis in range(a.shape[1]):
        total += a[i, axis] * b[j, axis]
    return total  # type: ignore[return-value]
