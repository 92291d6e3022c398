"""Finds the features that changed at a drift alarm, and recognizes a state that has occurred before."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from ..features.columns import FeatureNames
from ..features.profile import FeatureProfile, find_largest_shifts
from ..features.scaling import Scaling
from ..numeric.arrays import Float32Array, Float64Array, IntArray
from ..numeric.groups import compute_group_means
from ..online.fitted_model import FittedModel
from ..storage.reservoir import RowSample, concatenate_samples
from .detector import RECURRENCE_MEMORY_ROWS, DriftDetector

MIN_CLUSTER_ROWS = 10  # Before and after the onset, for a cluster's own shift to count.
REFERENCE_ROWS = 500  # The retained rows before the onset that represent the earlier state.
MAX_REMEMBERED_ALARMS = 32  # A cycle raises its alarms at only a few of its phases.
MIN_EXPLAINED_FRACTION = 0.5  # Of the squared shift, for an earlier alarm's centroids to be the same state.
ALL_CLUSTERS = -1  # The group id of the centroid of all rows.


class Attribution(NamedTuple):
    shifts: dict[Hashable, float] | None
    """The features that changed most, in standard deviations. None if the state has occurred before."""
    alarm_centroids: RowSample
    """The new `DriftDetector.alarm_centroids`. They are in raw units, since the scaling changes."""


def attribute_drift(
    detector: DriftDetector, fitted: FittedModel, retained: RowSample, names: FeatureNames
) -> Attribution:
    """Compare the centroids of the `retained` rows before and after the detector's onset."""
    scaling, row_count = fitted.feature_map.scaling, fitted.row_count
    ids = np.append(ALL_CLUSTERS, np.sort(fitted.online.cluster_ids))
    onset = int(np.searchsorted(retained.row_numbers, detector.onset_row))
    onset = max(min(onset, retained.row_count - MIN_CLUSTER_ROWS), 0)
    before = retained.select_rows(slice(max(onset - REFERENCE_ROWS, 0), max(onset, 1)))
    after = retained.select_rows(slice(onset, None))
    old_centroids, old_sizes = _compute_centroids(before, scaling, ids)
    new_centroids, new_sizes = _compute_centroids(after, scaling, ids)
    is_measured = (new_sizes >= MIN_CLUSTER_ROWS) & (old_sizes >= MIN_CLUSTER_ROWS) | (ids == ALL_CLUSTERS)
    shifts = (new_centroids - old_centroids)[is_measured, : scaling.feature_count]

    # Each earlier alarm explains the part of the squared shift that is not left as distance to its centroids.
    history = detector.alarm_centroids.pad_columns(len(names))
    history = history.select_rows(history.row_numbers > row_count - RECURRENCE_MEMORY_ROWS)
    alarm_rows, alarm_indices = np.unique(history.row_numbers, return_inverse=True)
    slots = np.searchsorted(ids, history.group_ids).clip(max=len(ids) - 1)
    remainders = ((new_centroids[slots] - scaling.transform(history.values)) ** 2).sum(axis=1)
    reductions = ((new_centroids - old_centroids) ** 2).sum(axis=1)[slots] - remainders
    is_comparable = is_measured[slots] & (ids[slots] == history.group_ids)
    explained = np.bincount(alarm_indices, reductions * is_comparable, len(alarm_rows))
    if len(alarm_rows) and explained.max() > MIN_EXPLAINED_FRACTION * (shifts**2).sum():
        row_numbers = np.where(alarm_indices == explained.argmax(), row_count, history.row_numbers)
        return Attribution(None, history._replace(row_numbers=row_numbers))

    profile, measured_ids = FeatureProfile((), after.values), ids[is_measured]
    centers = [profile.compute_center((after.group_ids == id) | (id == ALL_CLUSTERS)) for id in measured_ids]
    current = RowSample(np.array(centers), np.full(len(centers), row_count), measured_ids)
    history = history.select_rows(alarm_indices > len(alarm_rows) - MAX_REMEMBERED_ALARMS)
    largest = shifts[np.abs(shifts).argmax(axis=0), np.arange(scaling.feature_count)]
    return Attribution(
        find_largest_shifts(names, largest, fitted.scaled_deviations),
        concatenate_samples([history, current], len(names)),
    )


def _compute_centroids(rows: RowSample, scaling: Scaling, ids: IntArray) -> tuple[Float32Array, Float64Array]:
    """Return the scaled mean and size for each of the sorted `ids`. The first is `ALL_CLUSTERS`."""
    slots = np.searchsorted(ids, rows.group_ids)
    centroids, sizes = compute_group_means(scaling.transform(rows.values), slots, len(ids))
    centroids[0], sizes[0] = sizes @ centroids / max(rows.row_count, 1), rows.row_count
    return centroids, sizes
