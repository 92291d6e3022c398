"""Centroid tracking, against the formula of its moving average."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginstream.cluster.features.landmarks import build_landmark_table
from marginstream.cluster.online.signals import TICK_ROWS
from marginstream.cluster.online.tracking import (
    CENTROID_MEMORY_ROWS,
    MAX_TRACKED_NOVELTY,
    CentroidTracker,
    accumulate_row,
    move_landmarks,
)
from tests.cluster.random_inputs import draw_float32, seeds


@given(seeds, st.integers(1, 40))
def test_landmarks_move_by_the_step_of_their_clusters_centroid(seed, rank):
    rng = np.random.default_rng(seed)
    points, landmarks = draw_float32(rng, 90, rank), draw_float32(rng, 20, rank)
    new_points, groups = draw_float32(rng, TICK_ROWS, rank) + 1, np.arange(90) % 3
    landmark_slots, slots = rng.integers(3, size=20), rng.integers(3, size=TICK_ROWS)
    novelty, is_tracked = rng.random(TICK_ROWS), np.array([True, False, True])
    tracker = CentroidTracker.from_points(points, groups, landmark_slots, is_tracked, is_tracked)
    table = build_landmark_table(landmarks)
    padded = np.pad(new_points, ((0, 0), (0, tracker.centroids.shape[1] - rank)))
    for i in range(TICK_ROWS):
        accumulate_row(tracker, padded, i, slots[i], novelty[i])
    score = move_landmarks(tracker, table, np.inf)

    steps = np.zeros((3, rank), np.float32)
    for slot in (0, 2):
        is_counted = (slots == slot) & (novelty < MAX_TRACKED_NOVELTY)
        residuals = new_points[is_counted] - points[groups == slot].mean(axis=0)
        steps[slot] = residuals.sum(axis=0) / (len(residuals) + CENTROID_MEMORY_ROWS)
    expected_table = build_landmark_table(landmarks + steps[landmark_slots])
    np.testing.assert_allclose(table, expected_table, rtol=1e-3, atol=1e-4)
    assert score == pytest.approx(
        max(np.linalg.norm(steps[::2], axis=1) / tracker.standard_errors[::2]), 1e-3
    )


def test_landmarks_stay_fixed_until_the_displacement_is_significant_and_then_catch_up():
    points, is_tracked = draw_float32(np.random.default_rng(0), 500, 2), np.array([True])
    groups, landmark_slots = np.zeros(500, int), np.zeros(20, int)
    tracker = CentroidTracker.from_points(points, groups, landmark_slots, is_tracked, is_moving=~is_tracked)
    table = build_landmark_table(points[:20])
    for shift, expected in ((0.2, 0), (3, 3), (3.2, 3.2)):
        row = np.pad(points.mean(axis=0, keepdims=True) + np.float32(shift), ((0, 0), (0, 14)))
        for _ in range(5000):
            accumulate_row(tracker, row, 0, 0, 0.0)
        move_landmarks(tracker, table, 3.5)
        np.testing.assert_allclose(table[:2, :20].T / -2, points[:20] + expected, atol=0.03)
