"""The compiled loop, against a naive version. Stages that have their own twins are called as they are."""

import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marginstream import cluster
from marginstream.cluster.features.feature_map import allocate_buffers, encode_block
from marginstream.cluster.numeric.arrays import as_kernel_input
from marginstream.cluster.online.kernel import (
    LABEL_ERROR_COST,
    LEARN,
    LEARN_LABEL,
    MAX_LABEL_ERROR_SCORE,
    MAX_RETIRED_NOVELTY,
    NO_CLASS_IDS,
    Predictions,
    do_labels_require_reseed,
)
from marginstream.cluster.online.online_state import NO_SLOT
from marginstream.cluster.online.ring_buffer import ADMIT_ALL, append_row, is_sampled
from marginstream.cluster.online.signals import SUSPECT_SCORE, TICK_ROWS, record_row, update_drift_scores
from marginstream.cluster.online.tracking import accumulate_row, move_landmarks
from marginstream.cluster.storage.labels import NO_CLASS
from tests.cluster.naive_update import compute_naive_step
from tests.cluster.random_inputs import seeds
from tests.support.streams import make_blobs

SCORE_RESOLUTION = 2e-3  # The kernel ranks scores by keys whose low bits hold the slot.


def fit_model(seed, cluster_count, *, has_trend=False, **parameters):
    """Return a fitted model whose ids differ from its slots, and further rows, some of them outliers."""
    X, _ = make_blobs(1400, 4, max(cluster_count, 2), min_distance=8 if has_trend else 2, seed=seed)
    X[:, 0] += np.linspace(0, 12 * has_trend, len(X))
    model = cluster.PAClusterer(cluster_count, **parameters)
    model.learn_many(X[:1000])
    model.reseed()
    fitted, rows = model._state.fitted, X[1000:]
    fitted.online.cluster_ids[:] += 100
    rows[::4] += np.random.default_rng(seed).normal(scale=X.std(axis=0), size=rows[::4].shape)
    return fitted, as_kernel_input(rows)


def encode_row(fitted, X, row):
    """Return the dense phi of ``X[row]``, and the buffers with its point and novelty."""
    buffers, phi = allocate_buffers(fitted.feature_map, 1), np.zeros(len(fitted.online.weights))
    encode_block(fitted.feature_map, X, row, 1, buffers)
    np.add.at(phi, buffers.code_indices[0], buffers.code_values[0, : buffers.code_indices.shape[1]])
    return phi, buffers


def has_tie(online, phi):
    return (np.diff(np.sort(phi @ online.weights[:, : len(online.cluster_ids)])) < SCORE_RESOLUTION).any()


def predict_naively(online, phi, novelty):
    """Return the predicted slot, its clipped margin, and whether a retired cluster was passed over."""
    scores = phi @ online.weights[:, : len(online.cluster_ids)]
    ranking = np.argsort(-scores).tolist()
    if online.is_retired[ranking[0]] and novelty > MAX_RETIRED_NOVELTY:
        return next((slot for slot in ranking if not online.is_retired[slot]), ranking[0]), 0, True
    return ranking[0], min(scores[ranking[0]] - scores[ranking[1]], 1) if len(scores) > 1 else 1, False


def record_label_naively(label_count, error_score, is_error, allowance):
    """Return the labels until a re-seed and the error CUSUM after a label, and whether a re-seed is due."""

    def is_due():
        return label_count <= 0 or error_score >= MAX_LABEL_ERROR_SCORE

    if not is_due():
        label_count, error_score = (
            label_count - 1,
            max(error_score + LABEL_ERROR_COST * is_error - allowance, 0),
        )
    return label_count, error_score, is_due()


def count_row_naively(online, X, row, phi, buffers, slot, margin):
    counters, novelty = online.counters[0], buffers.novelty[0]
    online.feature_sum[: len(phi)] += phi
    online.cluster_mass[:] += phi @ online.weights + online.mass_offsets
    record_row(online.drift, online.clusters, slot, novelty, float(margin))
    accumulate_row(online.tracker, buffers.points, 0, slot, novelty)
    if is_sampled(counters["row_count"], counters["admission_threshold"]):
        cluster_id = online.cluster_ids[slot]
        append_row(online.ring_buffer, counters["admitted_count"], X, row, counters["row_count"], cluster_id)
        counters["admitted_count"] += 1
    counters["row_count"] += 1


def update_weights_naively(online, phi, predicted_slot, labelled_slot):
    scores = phi @ online.weights[:, : len(online.cluster_ids)]
    best = predicted_slot if labelled_slot == NO_SLOT else labelled_slot
    rival = max(set(range(len(scores))) - {best}, key=scores.__getitem__)
    balance = online.balance if labelled_slot == NO_SLOT else -np.inf
    sum_product, masses = phi @ online.feature_sum[: len(phi)], online.cluster_mass[[best, rival]]
    step = compute_naive_step(scores[best] - scores[rival], phi @ phi, sum_product, masses, online.C, balance)
    for slot, sign in ((best, 1), (rival, -1)):
        online.weights[:, slot] += sign * step * phi
        online.cluster_mass[slot] += sign * step * sum_product
    online.counters["update_count"] += step != 0


def end_tick_naively(fitted):
    """Return whether the drift detector or a re-seed needs the kernel to stop."""
    online, counters = fitted.online, fitted.online.counters[0]
    online.feature_sum[:] *= online.decay
    online.cluster_mass[:] *= online.decay
    update_drift_scores(online.drift, online.clusters, online.decay, counters["row_count"])
    online.drift["displacement_score"] = move_landmarks(
        online.tracker, fitted.feature_map.landmark_table, SUSPECT_SCORE
    )
    is_suspect = max(fitted.drift_scores) >= SUSPECT_SCORE or counters["suspect_tick_count"] > 0
    return is_suspect or do_labels_require_reseed(online.counters)


def learn_naively(fitted, X, row, class_id, mode):
    """Learn ``X[row]`` in place, and return whether the kernel stops after it."""
    online, counters = fitted.online, fitted.online.counters[0]
    phi, buffers = encode_row(fitted, X, row)
    slot, margin, is_redirected = predict_naively(online, phi, buffers.novelty[0])
    if mode == LEARN:
        count_row_naively(online, X, row, phi, buffers, slot, margin)
    labelled_slot = NO_SLOT
    if class_id != NO_CLASS:
        labelled_slot = int(online.class_slots[class_id])
        counters["labels_until_reseed"], counters["label_error_score"], _ = record_label_naively(
            counters["labels_until_reseed"],
            counters["label_error_score"],
            labelled_slot != slot,
            online.label_error_allowance,
        )
    if not is_redirected:
        update_weights_naively(online, phi, slot, labelled_slot)
    if mode != LEARN:
        return False
    is_stopped = counters["row_count"] % TICK_ROWS == 0 and end_tick_naively(fitted)
    return is_stopped or counters["row_count"] >= counters["next_reseed_row"]


def flatten_state(fitted):
    """Return the values that learning changes, as one vector."""
    online = fitted.online
    records = (np.array(array.tolist()) for array in (online.counters, online.drift, online.clusters))
    sums = online.weights, online.feature_sum, online.cluster_mass, fitted.feature_map.landmark_table
    return np.concatenate([array.ravel() for array in (*sums, *records, *online.tracker)])


@pytest.mark.parametrize(("feature_count", "k", "balance"), [(3, 2, 1.0), (5, 4, 0.05), (40, 20, 0.5)])
def test_the_compiled_loop_follows_the_documented_update(feature_count, k, balance):
    X, _ = make_blobs(600, feature_count, k, min_distance=2)
    model = cluster.PAClusterer(k, balance=balance)
    model.learn_many(X[:500])
    feature_map, online = model._state.fitted.feature_map, model._state.fitted.online
    cluster_count = len(online.cluster_ids)
    W = online.weights[:, :cluster_count].astype(float)
    S, landmarks = (
        online.feature_sum[: len(W)].astype(float),
        feature_map.landmark_table[:-1, : len(W)].T / -2,
    )
    rows = X[500 : 500 + TICK_ROWS - 500 % TICK_ROWS]  # Up to the next decay of the sums.
    expected_ids = []
    for point in model.project_rows(rows):
        distances = ((landmarks - point) ** 2).sum(axis=1)
        nearest, phi = np.argsort(distances)[:5], np.zeros(len(W))
        bandwidth = distances.min() + feature_map.min_bandwidth
        phi[nearest] = np.exp(-0.2 * (distances[nearest] - distances.min()) / bandwidth)
        phi /= phi.sum()
        S += phi
        second, best = np.argsort(phi @ W)[-2:]
        expected_ids.append(online.cluster_ids[best])
        tau = min(0.05, max(1 - phi @ (W[:, best] - W[:, second]), 0) / (phi @ phi))
        best_mass, second_mass = S @ W[:, [best, second]]
        sign = -1 if best_mass - second_mass >= (1 - balance) * (best_mass + second_mass) else 1
        W[:, best] += sign * tau * phi / 2
        W[:, second] -= sign * tau * phi / 2
    before = online.weights.copy()
    assert model.predict_learn_many(rows).tolist() == expected_ids
    assert np.abs(online.weights - before).max() > 0.004
    np.testing.assert_allclose(online.weights[:, :cluster_count], W, atol=5e-4)


@given(seeds, st.sampled_from([1, 2, 5, 20]), st.sampled_from([0, 0.5, 1]))
def test_a_row_gets_its_best_cluster_unless_that_is_retired_and_the_row_is_novel(seed, k, retired_fraction):
    (fitted, X), rng = fit_model(seed, k), np.random.default_rng(seed)
    online = fitted.online
    online.weights[:] = rng.normal(scale=2, size=online.weights.shape)  # The padding must not be chosen.
    online.is_retired[:] = rng.random(len(online.is_retired)) < retired_fraction
    predictions, compared_count = fitted.predict_rows(X[:80]), 0
    for row, actual in enumerate(zip(*predictions, strict=True)):
        phi, buffers = encode_row(fitted, X, row)
        if not has_tie(online, phi):
            slot, margin, _ = predict_naively(online, phi, buffers.novelty[0])
            assert actual == pytest.approx((online.cluster_ids[slot], margin, buffers.novelty[0]), abs=1e-5)
            compared_count += 1
    assert compared_count > 40


@pytest.mark.parametrize("kernel", ["gaussian", "linear"])
@settings(max_examples=8)
@given(
    seed=seeds,
    has_trend=st.booleans(),
    balance=st.sampled_from([0.05, 1]),
    label_rate=st.sampled_from([0, 0.3]),
)
def test_learning_a_row_changes_the_state_as_the_naive_loop_does(
    kernel, seed, has_trend, balance, label_rate
):
    fitted, X = fit_model(
        seed, 4, has_trend=has_trend, kernel=kernel, balance=balance, C=0.3, reservoir_size=500
    )
    online, rng = fitted.online, np.random.default_rng(seed)
    online.weights[:, :4] += rng.normal(scale=0.2, size=(len(online.weights), 4))
    online.is_retired[0], online.class_slots[:3] = True, (2, NO_SLOT, 0)
    online.counters["admission_threshold"], online.counters["next_reseed_row"] = ADMIT_ALL // 2, 1100
    online.counters["suspect_tick_count"] = rng.integers(2)
    class_ids = np.where(rng.random(len(X)) < label_rate, rng.integers(3, size=len(X)), NO_CLASS)
    for row, class_id in enumerate(class_ids):
        if fitted.row_count == 1100 or has_tie(online, encode_row(fitted, X, row)[0]):
            continue
        mode = LEARN_LABEL if class_id != NO_CLASS and row % 2 else LEARN
        expected = copy.deepcopy(fitted)
        is_stopped = learn_naively(expected, X, row, class_id, mode)
        predictions = Predictions.allocate_empty(len(X))
        assert fitted.run_kernel(X[: row + 1], class_ids, row, mode, predictions) == (row + 1, is_stopped)
        np.testing.assert_allclose(flatten_state(fitted), flatten_state(expected), rtol=1e-5, atol=1e-4)
        np.testing.assert_equal(online.ring_buffer, expected.online.ring_buffer)
    assert fitted.row_count == 1100


@pytest.mark.parametrize(
    ("rows_until_reseed", "suspect_tick_count", "expected_rows"), [(7, 0, 7), (7, 1, 7), (90, 1, 24)]
)
def test_a_batch_stops_at_the_reseed_row_or_at_a_suspect_tick(
    rows_until_reseed, suspect_tick_count, expected_rows
):
    fitted, X = fit_model(0, 3)
    fitted.online.counters["next_reseed_row"] = fitted.row_count + rows_until_reseed
    fitted.online.counters["suspect_tick_count"] = suspect_tick_count
    assert fitted.run_kernel(X, NO_CLASS_IDS, 0, LEARN, Predictions.allocate_empty(len(X))) == (
        expected_rows,
        True,
    )


@given(seeds, st.sampled_from([0, 0.1, 0.4]), st.sampled_from([5, 1000]))
def test_label_errors_follow_a_cusum_that_stops_once_a_reseed_is_due(seed, error_rate, label_count):
    fitted, X = fit_model(seed, 3, C=0)
    online, error_score = fitted.online, 0
    online.class_slots[:3], online.counters["labels_until_reseed"] = range(3), label_count
    is_error = np.random.default_rng(seed).random(60) < error_rate
    class_ids = (
        np.argmax(fitted.predict_rows(X[:60]).cluster[:, None] == online.cluster_ids, axis=1) + is_error
    ) % 3
    for row in range(60):
        fitted.run_kernel(X[: row + 1], class_ids, row, LEARN_LABEL, Predictions.allocate_empty(60))
        label_count, error_score, is_due = record_label_naively(
            label_count, error_score, is_error[row], online.label_error_allowance
        )
        assert online.counters[["labels_until_reseed", "label_error_score"]].item() == (
            label_count,
            error_score,
        )
        assert do_labels_require_reseed(online.counters) == is_due
