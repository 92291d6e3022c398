"""A model that is serialized and deserialized continues exactly as the original does."""

import copy
from itertools import pairwise

import numpy as np
import pytest

from marginstream import cluster, metric
from tests.cluster.scenarios import A, B, C, D
from tests.support.streams import sample_clusters

NAMES = ["a", 2, ("c", 3), "d", "e"]
METRIC = metric.Mahalanobis(np.linspace(1, 2, 5), np.ones((1, 5)))
MODELS = {
    "without k": lambda: cluster.PAClusterer(),
    "linear": lambda: cluster.PAClusterer(3, kernel="linear"),
    "half-life": lambda: cluster.PAClusterer(3, half_life=3000),
    "given metric": lambda: cluster.PAClusterer(3, metric=METRIC),
    "refreshed": lambda: cluster.MetricRefresher(cluster.PAClusterer(3), refresh_every=2000),
}


def make_stream():
    """Return rows with missing values, in which one cluster replaces another and then all move."""
    parts = sample_clusters([A, B, C], 2000), sample_clusters([A, B, D], 4000, seed=1)
    X, true_labels = map(np.concatenate, zip(*parts, strict=True))
    X[3000:, 4] += np.linspace(0, 6, 3000)
    X[np.random.default_rng(0).random(X.shape) < 0.01] = np.nan
    return X, true_labels


@pytest.mark.parametrize("has_labels", [False, True])
@pytest.mark.parametrize("model_name", MODELS)
def test_a_model_that_is_restored_between_batches_continues_identically(model_name, has_labels):
    X, true_labels = make_stream()
    classes = ["low", 7, ("high", 1)]
    labels = [
        classes[label] if has_labels and row % 25 == 0 else None for row, label in enumerate(true_labels)
    ]
    original, restored = MODELS[model_name](), MODELS[model_name]()
    # Before any row, during the warm-up, within a tick, during a drift alarm and while clusters move.
    for start, stop in pairwise([0, 3, 300, 1111, 2100, 2300, 5000, len(X)]):
        restored = cluster.deserialize_model(cluster.serialize_model(restored))
        actual, expected = (
            model.assign_many(X[start:stop], labels[start:stop], columns=NAMES)
            for model in (restored, original)
        )
        np.testing.assert_equal(tuple(actual), tuple(expected))
    assert type(restored) is type(original)
    assert restored.events == original.events != []
    assert repr(restored.describe()) == repr(original.describe())
    assert repr(restored.stats()) == repr(original.stats())
    np.testing.assert_equal(cluster.serialize_model(restored), cluster.serialize_model(original))


def test_a_restored_model_does_not_write_to_the_arrays_that_it_was_loaded_from():
    X, model = make_stream()[0], MODELS["half-life"]()
    model.learn_many(X[:1000])
    tree = cluster.serialize_model(model)
    before = copy.deepcopy(tree)
    cluster.deserialize_model(tree).learn_many(X[1000:])
    np.testing.assert_equal(tree, before)


def test_a_feature_name_that_cannot_be_saved_is_named_in_the_error():
    model = cluster.PAClusterer()
    model.learn_one({b"load": 1.0})
    with pytest.raises(TypeError, match="got b'load'"):
        cluster.serialize_model(model)
