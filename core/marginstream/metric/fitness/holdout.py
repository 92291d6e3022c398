"""Holdout validation, which distinguishes a better metric from one that overfits the rows of the search."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from marginstream.metric.labelled_data import ClassIds
from marginstream.metric.mahalanobis import Floats, Mahalanobis

# Of each class. It leaves most rows to the search.
HOLDOUT_FRACTION = 0.3
# Fewer rows cannot distinguish two metrics.
MIN_HOLDOUT_ROWS = 15
# The standard error of a difference of two adjusted Rand indices is about this over sqrt(holdout rows).
ARI_DIFFERENCE_STD = 0.3
# Each k-means run has its own sample, since one run may end in a poor local optimum.
KMEANS_RUN_COUNT = 4
# The size of that sample, as a fraction of all rows, and the limit that bounds its cost.
KMEANS_SAMPLE_FRACTION = 0.7
MAX_KMEANS_SAMPLE_ROWS = 2000


class Holdout:
    """A stratified random split of `rows` into `training_indices` and `holdout_indices`."""

    def __init__(self, rows: Floats, class_ids: ClassIds, seed: int) -> None:
        self._rows, self._class_ids, self._class_count = rows, class_ids, class_ids.max() + 1
        rng = np.random.default_rng(seed)
        indices_by_class = (rng.permutation(np.flatnonzero(class_ids == c)) for c in range(self._class_count))
        self.holdout_indices = np.concatenate(
            [indices[: int(HOLDOUT_FRACTION * len(indices))] for indices in indices_by_class]
        )
        self.training_indices = np.setdiff1d(np.arange(len(rows)), self.holdout_indices)
        self.has_enough_rows = len(self.holdout_indices) >= MIN_HOLDOUT_ROWS
        sample_size = min(int(KMEANS_SAMPLE_FRACTION * len(rows)), MAX_KMEANS_SAMPLE_ROWS)
        self._kmeans_samples = [rng.permutation(len(rows))[:sample_size] for _ in range(KMEANS_RUN_COUNT)]

    @property
    def standard_error(self) -> float:
        """The approximate standard error of a difference between two results of `compute_ari`."""
        return ARI_DIFFERENCE_STD / np.sqrt(len(self.holdout_indices))

    def compute_ari(self, metric: Mahalanobis) -> float:
        """The mean adjusted Rand index, on the holdout rows, of several runs of k-means under `metric`."""
        holdout_points, scores = metric.transform(self._rows[self.holdout_indices]), []
        true_labels = self._class_ids[self.holdout_indices]
        for run_index, sample_indices in enumerate(self._kmeans_samples):
            kmeans = KMeans(min(self._class_count, len(sample_indices)), n_init=4, random_state=run_index)
            # Duplicate rows can leave fewer distinct points than clusters.
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                kmeans.fit(metric.transform(self._rows[sample_indices]))
            scores.append(adjusted_rand_score(true_labels, kmeans.predict(holdout_points)))
        return float(np.mean(scores))
