"""The passive-aggressive update, against the paper's formulas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginstream.cluster.online.passive_aggressive import find_top_two, update_weights
from tests.cluster.random_inputs import seeds
from tests.support.paper import apply_paper_update


def learn_row(weights, phi, feature_sum, cluster_mass, C, balance):
    """Update in place from a row's non-zero features, and return whether the weights changed."""
    scores = phi @ weights
    best, second = find_top_two(scores, len(scores))
    indices, margin = np.flatnonzero(phi), scores[best] - scores[second]
    return update_weights(
        weights, indices, phi[indices], best, second, margin, feature_sum, cluster_mass, C, balance
    )


@given(seeds, st.sampled_from([0.01, 1.0, 100.0]), st.sampled_from([0.0, 3.0]))
def test_two_clusters_at_full_balance_match_the_papers_update(seed, C, offset):
    rng = np.random.default_rng(seed)
    rows = (rng.normal(size=(60, 5)) + offset) * (rng.random((60, 5)) < 0.8)
    w, weights, cluster_mass = np.zeros(5), np.zeros((5, 2)), np.zeros(2)
    for phi in rows:
        w = apply_paper_update(w, phi, rows, C)
        learn_row(weights, phi, rows.sum(axis=0), cluster_mass, C, 1.0)
        np.testing.assert_allclose(weights[:, 0] - weights[:, 1], w, atol=1e-9)
    assert w.any()


@given(st.lists(st.integers(-2, 2), min_size=2, max_size=8))
def test_the_top_two_are_the_first_of_a_stable_sort(scores):
    expected = np.argsort(-np.array(scores), kind="stable")[:2].tolist()
    assert list(find_top_two(np.array([*scores, 9], float), len(scores))) == expected


@given(seeds, st.integers(2, 7), st.floats(0, 1))
def test_an_update_moves_weight_between_the_two_best_clusters_and_keeps_their_masses_consistent(
    seed, k, balance
):
    rng = np.random.default_rng(seed)
    weights, phi, feature_sum = rng.random((6, k)) / 6, rng.random(6), rng.random(6) * 50
    before, cluster_mass = weights.copy(), feature_sum @ weights + 7
    assert learn_row(weights, phi, feature_sum, cluster_mass, 0.1, balance)
    change = weights - before
    assert set(np.flatnonzero(change.any(axis=0))) == set(np.argsort(phi @ before)[-2:])
    np.testing.assert_allclose(change.sum(axis=1), 0, atol=1e-12)
    np.testing.assert_allclose(cluster_mass, feature_sum @ weights + 7)
    assert np.ptp(change, axis=1) / phi == pytest.approx(np.ptp(change[0]) / phi[0])
    assert np.ptp(change[0]) / phi[0] <= 0.1 + 1e-12


@given(seeds, st.integers(2, 7))
def test_without_balance_an_unbounded_step_gives_the_row_a_margin_of_one(seed, k):
    rng = np.random.default_rng(seed)
    weights, phi, feature_sum = rng.random((6, k)) / 6, rng.random(6), rng.random(6)
    second, best = np.argsort(phi @ weights)[-2:]
    learn_row(weights, phi, feature_sum, feature_sum @ weights, np.inf, 0.0)
    assert phi @ (weights[:, best] - weights[:, second]) == pytest.approx(1)


@pytest.mark.parametrize(("balance", "expected_winner"), [(0.0, 2), (0.3, 2), (0.5, 1), (1.0, 1)])
def test_the_smaller_cluster_gains_a_row_within_the_margin_once_the_imbalance_exceeds_the_limit(
    balance, expected_winner
):
    weights, cluster_mass = np.array([[0.0, 0.4, 0.6]]), np.array([0.0, 20.0, 80.0])
    before = weights.copy()
    learn_row(weights, np.ones(1), np.ones(1), cluster_mass, 0.1, balance)
    assert (weights - before).argmax() == expected_winner


@pytest.mark.parametrize("phi", [[1.0, 0.0], [0.0, 0.0]])
def test_a_row_outside_the_margin_and_a_zero_row_change_nothing(phi):
    weights, cluster_mass = np.array([[0.0, 1.0, 0.0], [3.0, 0.0, 0.0]]), np.array([1.0, 99.0, 1.0])
    assert not learn_row(weights, np.array(phi), np.ones(2), cluster_mass, 1.0, 1.0)
    assert weights.tolist() == [[0, 1, 0], [3, 0, 0]]
    assert cluster_mass.tolist() == [1, 99, 1]
