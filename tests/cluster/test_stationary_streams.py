"""The clusters that the default parameters find on stationary streams."""

import numpy as np
import pytest
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

from marginstream import cluster
from tests.support.streams import make_blobs, make_centers, sample_clusters


def score_stream(stream, k, **settings):
    """Return the adjusted Rand index of the prequential ids, from row 1,500 on."""
    X, true_labels = stream
    return adjusted_rand_score(
        true_labels[1500:], cluster.PAClusterer(k, **settings).predict_learn_many(X)[1500:]
    )


@pytest.mark.parametrize("is_k_given", [True, False])
@pytest.mark.parametrize(("feature_count", "k"), [(1, 2), (2, 5), (16, 8), (400, 4)])
def test_separated_clusters_are_found_with_or_without_k(feature_count, k, is_k_given):
    assert score_stream(make_blobs(4000, feature_count, k, min_distance=14), k if is_k_given else None) > 0.99


def test_the_linear_kernel_finds_spherical_clusters():
    assert score_stream(make_blobs(4000, 6, 4), 4, kernel="linear") > 0.99


@pytest.mark.parametrize("k", [2, None])
@pytest.mark.parametrize("shape", ["moons", "rings"])
def test_curved_clusters_are_found(shape, k):
    moons = datasets.make_moons(5000, noise=0.06, random_state=0)
    rings = datasets.make_circles(5000, noise=0.05, factor=0.4, random_state=0)
    assert score_stream(moons if shape == "moons" else rings, k) > 0.97


@pytest.mark.parametrize(("shape", "k"), [("rings", 3), ("rings", None), ("spirals", 3)])
def test_thin_shapes_that_lie_close_together_are_separated(shape, k):
    rng = np.random.default_rng(0)
    true_labels, parameter = rng.integers(3, size=9000), rng.uniform(0.1, 1, 9000)
    rings = (1 + 2 * true_labels) * np.exp(7j * parameter)
    spirals = 6 * np.sqrt(parameter) * np.exp(2j * np.pi * (np.sqrt(parameter) + true_labels / 3))
    positions = rings if shape == "rings" else spirals
    X = np.column_stack([positions.real, positions.imag]) + rng.normal(scale=0.17, size=(9000, 2))
    assert adjusted_rand_score(true_labels[3000:], cluster.PAClusterer(k).predict_learn_many(X)[3000:]) > 0.97


def test_gaps_from_quantization_or_sampling_create_no_clusters():
    X, true_labels = make_blobs(6000, 2, 2, min_distance=7)
    assert (
        score_stream((np.column_stack([X, np.random.default_rng(0).integers(3, size=6000)]), true_labels), 2)
        > 0.97
    )
    assert score_stream(datasets.make_moons(6000, noise=0.02, random_state=0), None) > 0.97


@pytest.mark.parametrize(
    "transform",
    [
        lambda X: X + 1e9,
        lambda X: X * 1e-300,
        lambda X: X * 1e300,
        lambda X: X * [1e-3, 1, 1e3, 1e6],
        lambda X: X / np.linalg.norm(X, axis=1, keepdims=True),
        lambda X: np.where(np.arange(X.size).reshape(X.shape) % 4001 == 100, 1e30, X),
    ],
    ids=["offset", "tiny", "huge", "mixed units", "unit length", "outliers"],
)
def test_raw_values_need_no_preprocessing(transform):
    X, true_labels = sample_clusters(12 * np.eye(4)[:3], 4000)
    assert score_stream((transform(X), true_labels), 3) > 0.99


def test_the_default_balance_allows_unequal_sizes_and_a_balance_of_one_equalizes_them():
    X, true_labels = sample_clusters(make_centers(3, 6, min_distance=8), 8000, shares=[0.8, 0.15, 0.05])
    assert score_stream((X, true_labels), 3) > 0.99
    unimodal_rows = np.random.default_rng(0).lognormal(sigma=0.3, size=(30_000, 2))
    ids = cluster.PAClusterer(2, balance=1).predict_learn_many(unimodal_rows)
    assert ids[-5000:].mean() == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("feature_count", [2, 20])
def test_one_gaussian_is_one_cluster_and_a_forced_split_reports_no_structure(feature_count):
    X = np.random.default_rng(0).normal(size=(5000, feature_count))
    without_k, forced, separated = cluster.PAClusterer(), cluster.PAClusterer(4), cluster.PAClusterer(4)
    without_k.learn_many(X), forced.learn_many(X), separated.learn_many(make_blobs(5000, feature_count, 4)[0])
    assert len(without_k.centers) == 1
    assert "no clear structure" in str(forced.describe())
    assert separated.describe().has_structure


@pytest.mark.parametrize("feature_count", [2, 100])
def test_an_outlier_is_more_novel_than_nearly_all_ordinary_rows(feature_count):
    X, _ = make_blobs(4000, feature_count)
    model = cluster.PAClusterer(3)
    model.learn_many(X[:3000])
    outlier = X[3000] + 3 * np.ptp(X, axis=0) * np.eye(feature_count)[0]
    assert model.novelty_many([outlier])[0] > np.quantile(model.novelty_many(X[3000:]), 0.99)
