"""Tracks each cluster's centroid and moves its landmarks with it, so that drift needs few re-seeds."""

from typing import NamedTuple

import numpy as np

from ..numeric.arrays import (
    BoolArray,
    Float32Array,
    Float64Array,
    IntArray,
    allocate_aligned,
    compute_squared_norms,
)
from ..numeric.groups import compute_group_means
from ..numeric.jit import kernel
from ..numeric.simd import LANE_COUNT, broadcast, fma, load, pad_length, reduce_sum, store

CENTROID_MEMORY_ROWS = 30.0  # A centroid is an exponential moving average over about this many of its rows.
MAX_TRACKED_NOVELTY = 0.8  # A more novel row is an outlier, and moves no centroid.
ERROR_INFLATION = 1.5  # Scales the standard error, because a moving average's noise is autocorrelated.


class CentroidTracker(NamedTuple):
    """Arrays with an entry per cluster slot. Positions have shape (clusters, padded rank)."""

    centroids: Float32Array
    origins: Float32Array
    """The positions from which displacement is measured."""
    residual_sums: Float32Array
    """The sum of ``row - centroid`` over the current tick."""
    row_counts: Float64Array
    """The rows in `residual_sums`."""
    standard_errors: Float64Array
    """The displacement that scores 1, or 0 for a cluster that is not tracked."""
    is_moving: BoolArray
    """Whether the landmarks follow. Until displacement is significant, noise would move them off the data."""
    landmark_slots: IntArray
    """Each landmark's cluster slot. It is empty if no cluster is tracked."""

    @classmethod
    def from_points(
        cls,
        points: Float32Array,
        groups: IntArray,
        landmark_slots: IntArray,
        is_tracked: BoolArray,
        is_moving: BoolArray,
    ) -> CentroidTracker:
        """Start each tracked cluster's centroid at the mean of its `points`."""
        count, rank = len(is_tracked), points.shape[1]
        centroids, origins, residual_sums = (allocate_aligned((count, pad_length(rank))) for _ in range(3))
        errors = np.zeros(count)
        if is_tracked.any():
            means, sizes = compute_group_means(points, groups, count)
            centroids[:, :rank] = origins[:, :rank] = means
            sizes = sizes.clip(1)
            variances = np.bincount(groups, compute_squared_norms(points - means[groups]), count) / sizes
            errors = (
                is_tracked * ERROR_INFLATION * np.sqrt(variances * (0.5 / CENTROID_MEMORY_ROWS + 1 / sizes))
            )
        else:
            landmark_slots = landmark_slots[:0]
        is_moving = is_moving & is_tracked
        return cls(centroids, origins, residual_sums, np.zeros(count), errors, is_moving, landmark_slots)


@kernel
def accumulate_row(
    tracker: CentroidTracker, points: Float32Array, row: int, slot: int, novelty: float
) -> None:
    """Add ``points[row]`` to the residual sum of cluster `slot`, unless it is untracked or an outlier."""
    if tracker.standard_errors[slot] and novelty < MAX_TRACKED_NOVELTY:
        sums, width = tracker.residual_sums, points.shape[1]
        tracker.row_counts[slot] += 1
        for axis in range(0, width, LANE_COUNT):
            offset = np.intp(slot) * width + axis
            total = load(sums, offset) + load(points, row * width + axis)
            store(sums, offset, total - load(tracker.centroids, offset))


@kernel
def move_landmarks(tracker: CentroidTracker, landmark_table: Float32Array, threshold: float) -> float:
    """Update the centroids from this tick's rows, and translate the landmarks of the moving clusters.

    A cluster starts moving when its displacement reaches `threshold` standard errors, and its landmarks then
    catch up in one step. Returns the largest displacement, in standard errors.
    """
    centroids, origins = tracker.centroids, tracker.origins
    steps = tracker.residual_sums  # Overwritten with each cluster's step, and cleared at the end.
    rank, width, max_score = len(landmark_table) - 1, steps.shape[1], 0.0
    for slot in range(len(tracker.row_counts)):
        gain, squares = 1 / (tracker.row_counts[slot] + CENTROID_MEMORY_ROWS), broadcast(0)
        for offset in range(slot * width, (slot + 1) * width, LANE_COUNT):
            store(steps, offset, load(steps, offset) * gain)
            store(centroids, offset, load(centroids, offset) + load(steps, offset))
            displacement = load(centroids, offset) - load(origins, offset)
            squares = fma(displacement, displacement, squares)
        score = (
            np.sqrt(reduce_sum(squares)) / tracker.standard_errors[slot] if tracker.row_counts[slot] else 0.0
        )
        max_score, tracker.row_counts[slot] = max(max_score, score), 0
        if not tracker.is_moving[slot]:
            tracker.is_moving[slot] = score >= threshold
            factor = 1.0 if tracker.is_moving[slot] else 0.0
            for offset in range(slot * width, (slot + 1) * width, LANE_COUNT):
                store(steps, offset, (load(centroids, offset) - load(origins, offset)) * factor)
    for landmark in range(len(tracker.landmark_slots)):
        owner, squared_norm = np.uintp(tracker.landmark_slots[landmark]), np.float32(0)
        for axis in range(rank):  # The table holds -2 l and |l|^2.
            landmark_table[axis, landmark] -= steps[owner, axis] + steps[owner, axis]
            squared_norm += landmark_table[axis, landmark] * landmark_table[axis, landmark]
        landmark_table[rank, landmark] = squared_norm / 4
    for offset in range(0, steps.size, LANE_COUNT):
        store(steps, offset, broadcast(0))
    return max_score
