"""`MaxMarginClustering`, through its scikit-learn interface."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

from marginstream.cluster import MaxMarginClustering, TableSettings, cluster_table
from tests.support.paper import fit_paper_weights
from tests.support.streams import make_blobs, make_centers, sample_clusters


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learn_estimator_checks_pass():
    assert "failed" not in {result["status"] for result in check_estimator(MaxMarginClustering())}


@settings(max_examples=10)
@given(st.integers(0, 2**31), st.sampled_from(["linear", "gaussian"]), st.sampled_from([0.1, 10.0]))
def test_paper_search_matches_the_naive_algorithm(seed, kernel, C):
    # Few rows, since each update can double a rounding error.
    X = make_blobs(12, 3, 2, min_distance=4, seed=seed)[0] + 1
    phi, sigma = X, None
    if kernel == "gaussian":
        sigma = 3.0
        eigenvalues, eigenvectors = np.linalg.eigh(np.exp(-cdist(X, X, "sqeuclidean") / sigma**2))
        phi = eigenvectors * np.sqrt(eigenvalues.clip(0))
    w = fit_paper_weights(phi, C, 2, 3, np.random.default_rng(seed))
    parameters = {"C": C, "kernel": kernel, "sigma": sigma, "n_epochs": 2, "n_candidates": 3}
    model = MaxMarginClustering(search="paper", random_state=seed, **parameters).fit(X)
    assert model.objective_ == pytest.approx(w @ w / 2 + C * np.maximum(0, 1 - abs(phi @ w)).mean())
    assert adjusted_rand_score(phi @ w > 0, model.labels_) == 1


@pytest.mark.parametrize("is_k_given", [True, False])
@pytest.mark.parametrize(("feature_count", "k"), [(1, 2), (2, 6), (100, 4)])
def test_separated_clusters_are_found_and_new_rows_are_assigned_to_them(feature_count, k, is_k_given):
    X, true_labels = make_blobs(1500, feature_count, k, min_distance=14)
    model = MaxMarginClustering(k if is_k_given else None).fit(X[:1000])
    assert adjusted_rand_score(true_labels, np.append(model.labels_, model.predict(X[1000:]))) == 1


def test_unequal_clusters_with_missing_values_and_mixed_units_are_numbered_from_the_largest():
    X, true_labels = sample_clusters(make_centers(3, 8, min_distance=12), 2000, shares=[0.8, 0.15, 0.05])
    X[np.random.default_rng(0).random(X.shape) < 0.02] = np.nan
    assert (
        MaxMarginClustering(3).fit_predict(X * np.geomspace(1e-6, 1e6, 8) + 1e3) == true_labels
    ).mean() > 0.99


def test_moons_and_a_pair_of_digits_need_no_tuning():
    X, true_labels = datasets.make_moons(1000, noise=0.07, random_state=0)
    assert adjusted_rand_score(true_labels, MaxMarginClustering().fit_predict(X)) > 0.98
    X, digits = datasets.load_digits(return_X_y=True)
    is_in_pair = np.isin(digits, [1, 7])
    assert adjusted_rand_score(digits[is_in_pair], MaxMarginClustering().fit_predict(X[is_in_pair])) > 0.95


def test_identical_rows_are_one_cluster():
    assert MaxMarginClustering(3).fit(np.ones((20, 2))).n_clusters_ == 1


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"search": "paper", "n_clusters": 3}, "n_clusters must be 2"),
        ({"kernel": "linear", "sigma": 1}, "sigma must be None when kernel='linear', got 1"),
        ({"C": 0}, "C must be"),
        ({"sigma": np.inf}, "sigma must be a finite number above 0, got inf"),
        ({"n_clusters": 201}, "n_clusters must be an integer from 1 to 200, got 201"),
        ({"n_epochs": 0}, "n_epochs must be an integer of at least 1, got 0"),
        ({"n_candidates": 2.5}, "n_candidates must be an integer of at least 1, got 2.5"),
        ({"kernel": "rbf"}, "kernel must be one of auto, linear, gaussian, got 'rbf'"),
        ({"search": "grid"}, "search must be one of evolve, paper, got 'grid'"),
    ],
)
def test_an_invalid_parameter_is_named_in_the_error(parameters, message):
    with pytest.raises(ValueError, match=message):
        MaxMarginClustering(**parameters).fit(np.eye(4))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.diag([1, np.nan, np.nan]), "no missing values, got 2"),
        (1e200 * np.eye(2), r"between 1e-100 and 1e\+100, got 1e\+200"),
        (np.zeros((10_001, 1)), "at most 10,000 rows with the Gaussian kernel, got 10,001"),
    ],
)
def test_paper_search_rejects_rows_beyond_its_limits(X, message):
    with pytest.raises(ValueError, match=message):
        cluster_table(X, TableSettings(search="paper", kernel="gaussian"), seed=0)


def test_a_table_is_clustered_and_described_without_importing_scikit_learn():
    script = """
import sys
import numpy as np
from marginstream import cluster
rows = np.random.default_rng(0).normal(size=(100, 2))
scores = cluster.cluster_table(rows, cluster.TableSettings(), 0)[1]
cluster.compute_margins(scores), cluster.describe_table(("x", "y"), rows, scores.argmax(axis=1))
print("sklearn" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
