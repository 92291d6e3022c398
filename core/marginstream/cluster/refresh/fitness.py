"""The objectives of a metric refresh. Each scores a metric on scaled rows, and ignores its overall scale."""

import numpy as np

from marginstream.metric import Mahalanobis

from ..features.landmarks import run_kmeans
from ..numeric.arrays import Float32Array, Float64Array, IntArray, compute_squared_norms
from ..numeric.groups import compute_group_means

LLOYD_STEPS = 2  # Every metric starts from the same rows, so more steps would only cost time.
MIN_RESIDUAL_FRACTION = 0.02  # Of a feature's variance, so that one feature's information is bounded.
NEIGHBORHOOD_WIDTH = 0.5  # In mean squared distances from a row to its nearest neighbor.


class InformationFitness:
    """The information that k-means labels give about all features, minus the entropy of the labels.

    It is a Gaussian estimate, in nats. Slicing one feature gains no more than it costs, so a metric cannot
    win by collapsing the data.
    """

    def __init__(self, rows: Float32Array, cluster_count: int) -> None:
        self._rows, self._cluster_count = rows - rows.mean(axis=0), min(cluster_count, len(rows) // 8)
        self._total_squares = np.einsum("ij,ij->j", self._rows, self._rows) + 1e-12

    def __call__(self, metric: Mahalanobis) -> float:
        points = metric.transform(self._rows).astype(np.float32)
        groups = run_kmeans(points[: self._cluster_count], points, LLOYD_STEPS)
        centers, sizes = compute_group_means(self._rows, groups, self._cluster_count)
        residuals = np.maximum(1 - sizes @ (centers * centers) / self._total_squares, MIN_RESIDUAL_FRACTION)
        shares = sizes[sizes > 0] / len(groups)
        return float(shares @ np.log(shares) - np.log(residuals).sum() / 2)


class PurityFitness:
    """Smoothed purity: the mean fraction of a scored row's Gaussian neighborhood that has its class."""

    def __init__(self, rows: Float32Array, class_ids: IntArray, scored_indices: IntArray) -> None:
        self._rows, self._scored = rows, scored_indices
        self._has_same_class = class_ids[scored_indices, None] == class_ids

    def __call__(self, metric: Mahalanobis) -> float:
        return float(self.compute_purities(metric).mean())

    def compute_purities(self, metric: Mahalanobis) -> Float64Array:
        """Return the leave-one-out purity of each scored row."""
        points = metric.transform(self._rows).astype(np.float32)
        norms = compute_squared_norms(points)
        distances = norms - 2 * points[self._scored] @ points.T  # Squared, minus the scored row's own norm.
        distances[np.arange(len(distances)), self._scored] = np.inf
        nearest = distances.min(axis=1)
        width = NEIGHBORHOOD_WIDTH * np.abs(nearest + norms[self._scored]).mean() + 1e-20
        weights = np.exp(np.maximum((nearest[:, None] - distances) / width, -30))
        return (weights * self._has_same_class).sum(axis=1) / weights.sum(axis=1)
