"""The steps of a re-seed that measure how the clusters are moving, and set up their tracking."""

from typing import NamedTuple

import numpy as np

from ..drift.staleness import mask_current_rows
from ..features.landmark_graph import LandmarkGraph
from ..numeric.arrays import BoolArray, Float32Array, IntArray
from ..online.tracking import CentroidTracker
from ..partition.semi_supervised import NamedPartition
from .inputs import ReseedInputs, TrainingSample

MAX_STATIONARY_FRACTION = 0.1  # The stream is drifting if more of the sample is stale or in a moving cluster.
MIN_DISPLACEMENT_SCORE = 2.0  # Or if a tracked cluster's displacement scores more than this.
SETTLING_ROWS = 400  # After a novelty onset, the rows in which a new cluster may be too small to detect.


class Movement(NamedTuple):
    is_current: BoolArray
    """Marks the sample's rows that stay in the reservoir."""
    moving_ids: IntArray
    """The clusters whose landmarks were following them, unless all have stopped."""
    corrected_fraction: float
    """Of the new rows, those whose id the re-seed changed. It is 1 while a new cluster may be forming."""
    is_drifting: bool


def mask_new_rows(inputs: ReseedInputs, sample: TrainingSample) -> tuple[BoolArray, BoolArray]:
    """Mark the rows since the previous re-seed, and those of them that follow a recent novelty onset."""
    is_new = sample.rows.row_numbers >= inputs.previous_row
    return is_new, is_new & (inputs.rows_since_novelty < SETTLING_ROWS)


def measure_movement(
    inputs: ReseedInputs,
    sample: TrainingSample,
    graph: LandmarkGraph,
    groups: IntArray,
    cluster_ids: IntArray,
) -> Movement:
    """Compare the new `groups`, whose ids are `cluster_ids`, with the sample's history."""
    settings, rows = inputs.settings, sample.rows
    is_current = (
        mask_current_rows(graph, groups) if settings.half_life is None else np.ones(rows.row_count, np.bool_)
    )
    is_new, moving_ids = mask_new_rows(inputs, sample)[0], _find_moving_clusters(inputs)
    if inputs.rows_since_novelty < SETTLING_ROWS and settings.n_clusters is None:
        return Movement(is_current, moving_ids, 1.0, is_drifting=True)
    corrected_fraction = (
        float((cluster_ids[groups] != rows.group_ids)[is_new].mean()) if is_new.any() else 0.0
    )
    has_moved = (sample.trend.is_moving | ~is_current).mean() > MAX_STATIONARY_FRACTION
    return Movement(
        is_current, moving_ids, corrected_fraction, bool(inputs.has_alarm or len(moving_ids) or has_moved)
    )


def build_tracker(
    inputs: ReseedInputs,
    sample: TrainingSample,
    points: Float32Array,
    partition: NamedPartition,
    cluster_ids: IntArray,
    movement: Movement,
) -> CentroidTracker:
    """Track the clusters that are not autocorrelated, if the stream drifts and the kernel is Gaussian."""

    def has_majority(mask: BoolArray) -> BoolArray:
        return np.bincount(partition.groups, mask - 0.5, len(cluster_ids)) > 0

    can_track = movement.is_drifting and inputs.settings.kernel != "linear"
    is_tracked = ~has_majority(sample.trend.is_autocorrelated) & can_track
    is_moving = has_majority(sample.trend.is_moving) | np.isin(cluster_ids, movement.moving_ids)
    landmark_slots = partition.membership.argmax(axis=1)
    return CentroidTracker.from_points(points, partition.groups, landmark_slots, is_tracked, is_moving)


def _find_moving_clusters(inputs: ReseedInputs) -> IntArray:
    if (previous := inputs.previous) is None:
        return np.arange(0)
    has_alarm = inputs.detector.last_tracked_alarm_row > previous.reseed_row
    is_displaced = has_alarm or previous.drift_scores.displacement > MIN_DISPLACEMENT_SCORE
    return previous.online.cluster_ids[previous.online.tracker.is_moving & is_displaced]
