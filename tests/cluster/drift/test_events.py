"""Drift events, novelty and the tracking of moving clusters."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from marginstream import cluster
from tests.cluster.scenarios import A, B, C, find_events, learn_clusters, predict_ids
from tests.support.streams import make_blobs, sample_clusters


@pytest.mark.parametrize("k", [3, None])
def test_a_stationary_stream_raises_no_event_and_needs_few_reseeds(k):
    model = cluster.PAClusterer(k)
    model.learn_many(make_blobs(300_000)[0])
    assert list(model.events) == []
    assert model.stats().reseeds < 12


@pytest.mark.parametrize("seed", range(6))
def test_stationary_spirals_raise_no_false_alarm_after_a_shift(seed):
    rng = np.random.default_rng(seed)
    true_labels, radii = rng.integers(3, size=100_000), np.sqrt(rng.uniform(0.1, 1, 100_000))
    spirals = 6 * radii * np.exp(2j * np.pi * (radii + true_labels / 3))
    X = np.column_stack([spirals.real, spirals.imag]) + rng.normal(scale=0.1, size=(len(true_labels), 2))
    X[8000:, 0] += 20
    model = cluster.PAClusterer(3, seed=seed)
    model.learn_many(X)
    assert 8000 < max(event.row for event in find_events(model, "drift")) < 10_000


def test_a_reseed_that_raises_the_novelty_of_known_rows_causes_no_alarm():
    model = cluster.PAClusterer(3)
    learn_clusters(model, [A, B, C], 5000, seed=0)
    model._state.fitted.online.drift["baseline_novelty_sum"] /= 2
    model.reseed()
    learn_clusters(model, [A, B, C], 5000, seed=1)
    assert list(model.events) == []


def test_a_sudden_shift_is_reported_once_within_500_rows_with_its_feature():
    X, _ = sample_clusters([A, B, C], 40_000)
    X[30_000:, 4] += 5
    model = cluster.PAClusterer(3)
    model.learn_many(X, columns=list("abcde"))
    [drift] = find_events(model, "drift")
    assert 30_000 < drift.row < 30_500
    assert max(drift.features, key=drift.features.get) == "e"


@pytest.mark.parametrize("k", [3, None])
def test_clusters_that_move_slowly_keep_their_ids(k):
    X, true_labels = sample_clusters([A, B, C], 20_000)
    X += np.linspace(0, 20, len(X))[:, None] * [1, -1, 0, 1, 0]
    assert adjusted_rand_score(true_labels[500:], cluster.PAClusterer(k).predict_learn_many(X)[500:]) > 0.98


def make_orbits(row_count, turns):
    """Return the rows, true labels and final centers of four clusters that circle at a radius of 10."""
    rng = np.random.default_rng(0)
    true_labels = rng.integers(4, size=row_count)
    phases = np.append(true_labels, range(4)) / 4 + np.linspace(0, turns, row_count + 4)
    positions = 10 * np.exp(2j * np.pi * phases)
    centers = np.column_stack([positions.real, positions.imag])
    return centers[:row_count] + rng.normal(size=(row_count, 2)), true_labels, centers[row_count:]


@pytest.mark.parametrize("k", [4, None])
@pytest.mark.parametrize("turns", [0.5, 2, 4])
def test_moving_clusters_are_tracked_between_reseeds_and_reported(k, turns):
    X, true_labels, final_centers = make_orbits(40_000, turns)
    model = cluster.PAClusterer(k)
    assert adjusted_rand_score(true_labels[500:], model.predict_learn_many(X)[500:]) > 0.995
    assert model.stats().reseeds < 30
    assert find_events(model, "drift")
    centers = np.array([list(model.centers[id].values()) for id in predict_ids(model, *final_centers)])
    assert np.linalg.norm(centers - final_centers, axis=1).max() < 1 + 2 * turns


def test_a_model_that_is_500_rows_old_still_fits_moving_clusters():
    X, true_labels, _ = make_orbits(12_000, 0.5)
    model, predicted = cluster.PAClusterer(4), []
    for start in range(0, len(X) - 750, 250):
        model.learn_many(X[start : start + 250])
        predicted.append(model.predict_many(X[start + 500 : start + 750]))
    assert adjusted_rand_score(true_labels[1000:-250], np.concatenate(predicted[2:])) > 0.995


def test_a_jump_is_reported_during_gradual_drift():
    X, _ = sample_clusters([A, B, C], 30_000)
    X[:, 3] += np.linspace(0, 20, len(X))
    X[20_000:, 4] += 8
    model = cluster.PAClusterer(3)
    model.learn_many(X)
    [jump] = [event for event in find_events(model, "drift") if 20_000 < event.row < 20_500]
    assert max(jump.features, key=jump.features.get) == 4


def test_clusters_that_stop_moving_raise_no_further_event():
    X, _ = sample_clusters([A, B, C], 300_000)
    X[:, 4] += np.linspace(0, 300, len(X)).clip(max=20)
    model = cluster.PAClusterer(3)
    model.learn_many(X[:60_000])
    reseed_count = model.stats().reseeds
    model.learn_many(X[60_000:])
    assert 0 < max(event.row for event in model.events) < 22_000
    assert model.stats().reseeds <= reseed_count + 3


def test_a_half_life_forgets_an_inactive_cluster_that_the_default_retains():
    novelties = []
    for model in (cluster.PAClusterer(), cluster.PAClusterer(half_life=300)):
        learn_clusters(model, [A, B], 2000, seed=0)
        learn_clusters(model, [A], 8000, seed=1)
        novelties.append(model.novelty_many([B])[0])
    assert novelties[0] < 0.5 < novelties[1]


def test_rows_of_moving_clusters_are_not_scored_as_outliers():
    X, _ = sample_clusters([A, B, C], 60_000)
    X[:, 4] += np.linspace(0, 30, len(X))
    novelty = cluster.PAClusterer(3).assign_many(X).novelty[1000:]
    assert np.median(novelty.reshape(-1, 500), axis=1).max() < 0.75


def test_earlier_outliers_in_the_reservoir_do_not_hide_later_ones():
    rng = np.random.default_rng(0)
    X, _ = sample_clusters([[0, 0], [10, 0]], 20_000)
    is_outlier, angle = rng.random(len(X)) < 0.01, rng.uniform(0, 2 * np.pi, len(X))
    X[is_outlier] = (np.column_stack([5 + 20 * np.cos(angle), 8 * np.sin(angle)]))[is_outlier]
    novelty = cluster.PAClusterer(2).assign_many(X).novelty
    assert roc_auc_score(is_outlier[1000:], novelty[1000:]) > 0.95
