"""The default fitness: a validity index of k-means under the metric."""

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from marginstream.metric.labelled_data import Labels, compute_class_means, standardize_labelled_rows
from marginstream.metric.mahalanobis import Floats, Mahalanobis

from .som import SelfOrganizingMap
from .validity import compute_contingency_table, get_validity_index

# Fewer rows are repeated with independent noise, to smooth the score. More are subsampled, to bound its cost.
SAMPLE_SIZE_BOUNDS_ROWS = (500, 1000)
# In within-class standard deviations. Noise rewards a margin between the cluster boundaries and the rows.
NOISE_STD = 0.5
# With more rows per feature there is less overfitting, so the noise decreases.
FULL_NOISE_ROWS_PER_FEATURE = 10
# One run depends on its initialisation. Beyond a few, the time is better spent on more candidates.
RANDOM_INITIALIZATION_COUNT = 3
# Few rows change cluster after this many iterations.
LLOYD_ITERATIONS = 8


class KMeansFitness:
    """Scores a metric from 0 to 1 by a validity index of k-means, with one cluster per class.

    k-means runs on noisy copies of the rows, once from the class means and three times from k-means++. The
    score is the average of the runs' mean index and the index of the run with the lowest inertia, which is
    the run that a user would keep. The score is deterministic, and calls are thread-safe.

    Parameters
    ----------
    X, y
        Rows of shape (n_rows, n_features), and their labels. NaN is a missing value. A row whose label is
        None is left out.
    index
        The validity index: "wcf", "purity", "entropy" or "pairwise".
    seed
        The seed of the sample, the noise and the initialisations.

    Attributes
    ----------
    spread : ndarray of shape (n_features,)
        Each feature's standard deviation, for `Search.run`.

    Examples
    --------
    >>> y = np.repeat([0, 1], 50)
    >>> fitness = KMeansFitness(np.random.default_rng(0).normal(size=(100, 2)) + np.outer(y, [10, 0]), y)
    >>> [round(fitness(Mahalanobis(scale=scale)), 1) for scale in np.eye(2)]
    [1.0, 0.5]

    References
    ----------
    Arthur and Vassilvitskii (2007). k-means++: The Advantages of Careful Seeding.
    """

    def __init__(self, X: ArrayLike, y: Labels, index: str = "pairwise", *, seed: int = 0) -> None:
        rows, class_ids, self.spread = standardize_labelled_rows(X, y)
        row_count, feature_count = rows.shape
        rng = np.random.default_rng(seed)
        class_means = compute_class_means(rows, class_ids)
        noise_factor = NOISE_STD * min(1.0, np.sqrt(FULL_NOISE_ROWS_PER_FEATURE * feature_count / row_count))
        noise_std = noise_factor * (rows - class_means[class_ids]).std(axis=0)
        sample_indices = np.resize(rng.permutation(row_count), np.clip(row_count, *SAMPLE_SIZE_BOUNDS_ROWS))
        noisy_rows = rows[sample_indices] + noise_std * rng.standard_normal(
            (len(sample_indices), feature_count)
        )
        self.rows, self.class_ids = noisy_rows * self.spread, class_ids[sample_indices]
        self._class_means = class_means * self.spread
        self._uniform_variates = rng.random((RANDOM_INITIALIZATION_COUNT, len(class_means)))
        self._kmeans = SelfOrganizingMap((1, len(class_means)), LLOYD_ITERATIONS, final_radius=0)
        self._neighborhood = np.eye(len(class_means))
        self._compute_index = get_validity_index(index)

    def __call__(self, metric: Mahalanobis) -> float:
        points = np.ascontiguousarray(metric.transform(self.rows))
        random_centers = (_choose_initial_centers(points, variates) for variates in self._uniform_variates)
        scores, explained_sums_of_squares = [], []
        for centers in [metric.transform(self._class_means), *random_centers]:
            cluster_ids = self._kmeans.train(points, centers)
            counts = compute_contingency_table(self.class_ids, cluster_ids, (len(centers), len(centers)))
            scores.append(self._compute_index(counts, self._neighborhood))
            # This is the total sum of squares minus the inertia.
            explained_sums_of_squares.append(counts.sum(axis=0) @ (centers**2).sum(axis=1))
        return (sum(scores) / len(scores) + scores[np.argmax(explained_sums_of_squares)]) / 2


@njit(cache=True, nogil=True)
def _choose_initial_centers(points: Floats, uniform_variates: Floats) -> Floats:
    """k-means++ by inverse transform sampling, with one variate in [0, 1) for each center.

    With the same variates, similar metrics get similar centers. The result is (n_centers, n_features).
    """
    point_count, feature_count = points.shape
    centers = np.empty((len(uniform_variates), feature_count))
    # The first center has uniform weights. Later weights are squared distances to the nearest center.
    weights, total_weight = np.ones(point_count), float(point_count)
    for k in range(len(uniform_variates)):
        chosen_index, remaining_weight = 0, uniform_variates[k] * total_weight - weights[0]
        while remaining_weight > 0 and chosen_index < point_count - 1:
            chosen_index += 1
            remaining_weight -= weights[chosen_index]
        for f in range(feature_count):
            centers[k, f] = points[chosen_index, f]
        total_weight = 0.0
        for i in range(point_count):
            squared_distance = 0.0
            for f in range(feature_count):
                squared_distance += (points[i, f] - centers[k, f]) ** 2
            weights[i] = min(weights[i], squared_distance) if k else squared_distance
            total_weight += weights[i]
    return centers
