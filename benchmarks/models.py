"""Runs marginstream's model and its peers prequentially: each row is predicted before it is learned."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.preprocessing import StandardScaler

from marginstream import cluster
from marginstream.cluster.numeric.arrays import Float64Array
from marginstream.pipeline.observers.scores import WINDOW_ROWS

ClusterIds = NDArray[np.int64]


def build_default_model(k: int | None, seed: int = 0, **settings: Any) -> cluster.Model:
    """Return the model that the commands run. `settings` are passed to `PAClusterer`."""
    return cluster.MetricRefresher(cluster.PAClusterer(k, seed=seed, **settings))


def load_kernels() -> None:
    """Compile the numba kernels, or load them from the cache, so that later timings exclude that."""
    run_row_by_row(build_default_model(2), ({"a": i % 7, "b": i % 5} for i in range(2000)))


def run_in_batches(
    model: cluster.Model, X: Float64Array, labels: NDArray[np.object_] | None = None, batch_size: int = 1024
) -> ClusterIds:
    """Cluster `X` as ``replay`` does, which learns the first `WINDOW_ROWS` rows before it predicts them.

    `labels` has one entry per row, which is None if the row is unlabelled.
    """

    def get_batch(start: int, row_count: int) -> tuple[Float64Array, NDArray[np.object_] | None]:
        rows = slice(start, start + row_count)
        return X[rows], None if labels is None else labels[rows]

    model.learn_many(*get_batch(0, WINDOW_ROWS))
    ids = [model.predict_many(X[:WINDOW_ROWS])]
    for start in range(WINDOW_ROWS, len(X), batch_size):
        ids.append(model.predict_learn_many(*get_batch(start, batch_size)))
    return np.concatenate(ids)


def run_row_by_row(model: Any, rows: Iterable[dict[str, float]]) -> ClusterIds:
    """Cluster `rows` through river's interface, `predict_one` and `learn_one`."""
    ids = []
    for x in rows:
        ids.append(model.predict_one(x))
        model.learn_one(x)
    return np.array(ids)


def run_window_kmeans(X: Float64Array, k: int, seed: int = 0, n_init: int = 1) -> ClusterIds:
    """Cluster `X` with k-means, refitted every 500 rows on the last 1,000 after running standardisation.

    New centroids take the ids of the previous ones by the Hungarian algorithm. The first 500 rows get id 0.
    """
    ids, scaler, previous_centroids = np.zeros(len(X), np.int64), StandardScaler(), None
    for start in range(WINDOW_ROWS, len(X), WINDOW_ROWS):
        scaler.partial_fit(X[start - WINDOW_ROWS : start])
        window = scaler.transform(X[max(start - 2 * WINDOW_ROWS, 0) : start])
        model, centroid_ids = KMeans(k, n_init=n_init, random_state=seed).fit(window), np.arange(k)
        if previous_centroids is not None:
            distances = cdist(model.cluster_centers_, scaler.transform(previous_centroids))
            centroid_ids = linear_sum_assignment(distances)[1]
        previous_centroids = scaler.inverse_transform(model.cluster_centers_[np.argsort(centroid_ids)])
        rows = slice(start, start + WINDOW_ROWS)
        ids[rows] = centroid_ids[model.predict(scaler.transform(X[rows]))]
    return ids


def run_minibatch_kmeans(X: Float64Array, k: int, batch_size: int, seed: int = 0) -> ClusterIds:
    """Cluster the unscaled rows of `X` with MiniBatchKMeans. The first batch gets id 0."""
    model, ids = MiniBatchKMeans(k, random_state=seed), np.zeros(len(X), np.int64)
    for start in range(0, len(X), batch_size):
        rows = slice(start, start + batch_size)
        if start:
            ids[rows] = model.predict(X[rows])
        model.partial_fit(X[rows])
    return ids
