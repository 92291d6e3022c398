"""A re-seed is a function of its arguments."""

import pickle

import numpy as np
import pytest

from marginstream import cluster, metric
from marginstream.cluster import state
from marginstream.cluster.reseed.steps import run_reseed
from tests.cluster.scenarios import A, B, C, D
from tests.support.streams import sample_clusters

MODELS = {
    "with k": lambda: cluster.PAClusterer(3),
    "without k": lambda: cluster.PAClusterer(),
    "linear": lambda: cluster.PAClusterer(3, kernel="linear"),
    "half-life": lambda: cluster.PAClusterer(half_life=1000),
    "given metric": lambda: cluster.PAClusterer(3, metric=metric.Mahalanobis(np.linspace(1, 2, 5))),
    "refreshed": lambda: cluster.MetricRefresher(cluster.PAClusterer(3)),
}


@pytest.mark.parametrize("has_labels", [False, True])
@pytest.mark.parametrize("model_name", MODELS)
def test_a_reseed_leaves_its_inputs_unchanged(model_name, has_labels, monkeypatch):
    is_unchanged = []

    def run_checked_reseed(inputs, sample, refreshed_metric, max_interval_rows, rng):
        before = pickle.dumps((inputs, sample, refreshed_metric))
        result = run_reseed(inputs, sample, refreshed_metric, max_interval_rows, rng)
        is_unchanged.append(pickle.dumps((inputs, sample, refreshed_metric)) == before)
        return result

    monkeypatch.setattr(state, "run_reseed", run_checked_reseed)
    model = MODELS[model_name]()
    # A cluster becomes inactive, another appears, and then two of them converge.
    for seed, (centers, travel) in enumerate([([A, B, C], 0), ([A, B], 0), ([A, B, D], 0), ([A, B, D], 1)]):
        X, true_labels = sample_clusters(centers, 3000, seed)
        X += travel * np.outer(np.linspace(0, 1, len(X)) * (true_labels == 1), A - B)
        model.learn_many(X, np.where(np.arange(len(X)) % 40, None, true_labels) if has_labels else None)
    assert model.events
    assert is_unchanged == [True] * model.reseed_count
