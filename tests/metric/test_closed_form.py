import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import pdist
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from marginstream import metric


def make_correlated_classes(row_count, feature_count=4):
    rng = np.random.default_rng(0)
    y = np.arange(row_count) % 3
    mixing = np.eye(feature_count) + rng.normal(0, 0.4, (feature_count, feature_count))
    return 3 * np.eye(3, feature_count)[y] + rng.normal(size=(row_count, feature_count)) @ mixing, y


def test_with_many_rows_the_closed_form_metrics_equal_their_unshrunk_versions():
    X, y = make_correlated_classes(30_000)
    assert np.cov(metric.fit_whitening(X, y).transform(X[y == 0]).T) == pytest.approx(np.eye(4), abs=0.05)
    expected = LinearDiscriminantAnalysis().fit(X, y).transform(X[:20])
    assert pdist(metric.fit_lda(X, y).transform(X[:20])) == pytest.approx(pdist(expected), rel=0.03)
    assert metric.fit_fisher_weights(X, y).compute_feature_weights(X.std(axis=0))[3] < 0.001
    assert metric.fit_lda(X, y, diagonal_scale=0.5).scale == pytest.approx(
        0.5 / X[y == 0].std(axis=0), rel=0.03
    )


def test_distances_are_invariant_to_the_scale_and_offset_of_each_feature():
    X, y = make_correlated_classes(60)
    shifted_X = X * [1e-6, 1, 1e9, 3] + [0, 1e4, 0, -7]
    original_metrics, shifted_metrics = metric.guesses(X, y).values(), metric.guesses(shifted_X, y).values()
    for original, shifted in zip(original_metrics, shifted_metrics, strict=True):
        assert pdist(shifted.transform(shifted_X)) == pytest.approx(pdist(original.transform(X)))


def test_fewer_rows_than_features_do_not_collapse_the_classes():
    X, y = make_correlated_classes(9, feature_count=50)
    points = metric.fit_lda(X, y).transform(X)
    assert points[y == 0].std(axis=0).min() > 0.05


def test_a_constant_feature_gets_no_weight_and_unlabelled_rows_are_left_out():
    X, y = make_correlated_classes(30)
    X[:, 1] = 0.1
    metrics = metric.guesses(np.vstack([X, np.full((2, 4), 99)]), [*y, None, np.nan])
    assert metrics == metric.guesses(X, y)
    assert [start.compute_feature_weights()[1] for start in metrics.values()] == [0, 0, 0, 0]


def test_an_outlier_counts_as_missing_but_a_rare_flag_does_not():
    X, y = make_correlated_classes(60)
    X[:, 3] = np.arange(60) == 7
    with_outlier, with_nan = X.copy(), X.copy()
    with_outlier[5, 0], with_nan[5, 0] = -9999, np.nan
    assert metric.guesses(with_outlier, y) == metric.guesses(with_nan, y)
    assert metric.fit_lda(with_outlier, y).compute_feature_weights()[3] > 0


@settings(max_examples=150)
@given(st.integers(1, 8), st.integers(1, 5), st.data())
def test_any_small_table_gives_metrics_with_a_fitness_from_0_to_1(row_count, feature_count, data):
    values = st.sampled_from([0.0, 1.0, np.nan]) | st.floats(-1e100, 1e100)
    X = data.draw(arrays(float, (row_count, feature_count), elements=values))
    y = data.draw(arrays(int, row_count, elements=st.integers(0, 2)))
    for start in metric.guesses(X, y).values():
        assert start.transform(np.ones(feature_count)).shape == (start.n_outputs,)
        assert 0 <= metric.MapFitness(X, y)(start) <= 1 + 1e-9
        assert 0 <= metric.KMeansFitness(X, y)(start) <= 1 + 1e-9
