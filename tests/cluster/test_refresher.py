"""`MetricRefresher`: metric searches while a stream runs."""

from concurrent.futures import Executor, Future

import numpy as np
import pytest
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

from marginstream import cluster, metric
from tests.support.streams import make_blobs, sample_clusters


def make_noisy_moons(row_count=8000):
    X, true_labels = datasets.make_moons(row_count, noise=0.07, random_state=0)
    return np.hstack([X, np.random.default_rng(0).uniform(size=(row_count, 2))]), true_labels


class DeferredExecutor(Executor):
    """Records each submitted task, and leaves its future for the test to complete."""

    def __init__(self):
        self.tasks = []

    def submit(self, function, *arguments):
        self.tasks.append((Future(), lambda: function(*arguments)))
        return self.tasks[-1][0]


def test_noise_columns_lose_their_weight_without_labels():
    X, true_labels = make_noisy_moons()
    model = cluster.MetricRefresher(cluster.PAClusterer(2))
    assert adjusted_rand_score(true_labels[3000:], model.predict_learn_many(X)[3000:]) > 0.98
    assert model.describe().weights[2] + model.describe().weights[3] < 0.02


def test_unsuccessful_searches_back_off_unless_an_interval_is_set():
    X, _ = make_blobs(40_000)
    search_counts = []
    for interval in (None, 2000):
        model = cluster.MetricRefresher(cluster.PAClusterer(3), refresh_every=interval)
        model.learn_many(X)
        search_counts.append(sum(model.stats().refreshes.values()))
    assert search_counts[0] <= 5
    assert search_counts[1] == 20


def test_learning_continues_during_a_search_and_ids_survive_the_new_metric():
    X, true_labels = sample_clusters([(x, y, 0, 0, 0) for x in (0, 15, 30) for y in (0, 15, 30)], 9000)
    model = cluster.MetricRefresher(cluster.PAClusterer(9))
    model.executor = executor = DeferredExecutor()
    early_ids = model.predict_learn_many(X[:3000])
    [(future, search)] = executor.tasks
    assert model.stats().refreshes["accepted"] == 0
    future.set_result(search())
    late_ids = model.predict_learn_many(X[3000:])
    assert model.stats().refreshes["accepted"] == 1
    assert adjusted_rand_score(true_labels[500:], np.append(early_ids, late_ids)[500:]) > 0.99


def test_a_failed_search_is_counted_and_learning_continues():
    X, true_labels = make_blobs(5000)
    model = cluster.MetricRefresher(cluster.PAClusterer(3))
    model.executor = executor = DeferredExecutor()
    model.learn_many(X[:1000])
    executor.tasks[0][0].set_exception(MemoryError())
    assert adjusted_rand_score(true_labels[1000:], model.predict_learn_many(X[1000:])) > 0.99
    assert model.stats().refreshes["failed"] == 1


@pytest.mark.parametrize("matrix", ["lowrank", "diagonal", "full"])
def test_each_matrix_type_works_with_labels(matrix):
    X, true_labels = make_noisy_moons(5000)
    model = cluster.MetricRefresher(cluster.PAClusterer(2), metric.EvolutionaryMetric(matrix=matrix))
    ids = model.predict_learn_many(X, np.where(np.arange(len(X)) % 10, None, true_labels))
    assert adjusted_rand_score(true_labels[3000:], ids[3000:]) > 0.9
    assert model.stats().refreshes["failed"] == 0


def test_a_given_metric_is_matched_by_feature_name_and_determines_the_partition():
    X, corners = sample_clusters([[0, 0], [0, 10], [10, 0], [10, 10]], 3000)
    model = cluster.PAClusterer(2, metric=metric.Mahalanobis(np.array([1.0, 0.01]), features=("y", "x")))
    assert (
        adjusted_rand_score(corners[500:] % 2, model.predict_learn_many(X, columns=["x", "y"])[500:]) > 0.99
    )
