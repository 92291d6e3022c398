"""An epoch of passive-aggressive updates, against a naive version on explicit features."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from marginstream.cluster.batch.margins import run_epoch
from tests.cluster.naive_update import compute_naive_step
from tests.cluster.random_inputs import seeds


def run_naive_epoch(phi, order, weights, C, balance):
    """Return the weights after the epoch. A cluster's mass is the sum of its scores."""
    weights, feature_sum = weights.copy(), phi.sum(axis=0)
    for row in phi[order]:
        scores = weights @ row
        second, best = np.argsort(scores)[-2:]
        masses = weights[[best, second]] @ feature_sum
        step = compute_naive_step(
            scores[best] - scores[second], row @ row, row @ feature_sum, masses, C, balance
        )
        weights[best] += step * row
        weights[second] -= step * row
    return weights


@given(
    seeds, st.integers(2, 6), st.sampled_from([0.05, 10.0]), st.sampled_from([0.002, 0.7, 1.0]), st.booleans()
)
def test_a_primal_or_dual_epoch_matches_the_naive_one(seed, cluster_count, C, balance, is_dual):
    rng = np.random.default_rng(seed)
    phi, order = rng.normal(0.5, size=(25, 7)), rng.permutation(25)
    if is_dual:
        phi /= np.linalg.norm(phi, axis=1, keepdims=True)
    basis = phi if is_dual else np.eye(7)
    rows, weights = phi @ basis.T, rng.normal(0.03, 0.1, size=(cluster_count, len(basis)))
    expected = run_naive_epoch(phi, order, weights @ basis, C, balance)
    assert not np.allclose(expected, weights @ basis)

    feature_sum = rows.sum(axis=0)
    cluster_mass = weights @ feature_sum
    run_epoch(rows, order, weights, feature_sum, cluster_mass, C, balance, is_dual)
    np.testing.assert_allclose(weights @ basis, expected, atol=1e-8)
    np.testing.assert_allclose(cluster_mass, expected @ phi.sum(axis=0), atol=1e-8)
