"""Detects clusters with a linear trend, and shifts their retained rows to the cluster's current position."""

from typing import NamedTuple

import numpy as np

from ..numeric.arrays import BoolArray, Float32Array, Float64Array, IntArray, compute_squared_norms
from ..numeric.groups import compute_group_means, renumber_ids, sort_by_group
from ..storage.reservoir import RowSample

TIME_BINS = 8  # A cluster's rows are averaged in this many bins, and a line is fitted to the means.
MIN_F_STATISTIC = 10.0  # Of that line against its residuals.
MIN_EXPLAINED_VARIANCES = 15.0  # It must explain this many row variances, or noise would blur thin shapes.
MIN_CLUSTER_ROWS = 40  # Five per bin.
MAX_PAUSE_FRACTION = 0.25  # After a longer pause in a cluster's time span, its id may hold another cluster.
DISTANT_LAG_ROWS, SAMPLED_PAIRS = 15, 512  # Consecutive rows are compared with rows this far apart.
AUTOCORRELATION_RATIO = 1.3  # Above this ratio of their distances, a cluster's mean is a random walk.


class Trend(NamedTuple):
    """Each field has an entry per row, and the masks describe the row's cluster."""

    detrended: Float32Array
    is_autocorrelated: BoolArray
    is_moving: BoolArray


def estimate_trend(rows: RowSample, scaled: Float32Array) -> Trend:
    """Fit a line through each cluster's `scaled` rows over time, and remove it where it is significant."""
    groups = renumber_ids(rows.group_ids)
    sizes, order = np.bincount(groups), sort_by_group(groups)
    ends, positions = np.cumsum(sizes), np.empty_like(order)
    positions[order] = np.arange(len(order))
    ages = rows.row_numbers[order[ends - 1]][groups] - rows.row_numbers
    bins = groups * TIME_BINS + (ends[groups] - 1 - positions) * TIME_BINS // sizes[groups]
    consecutive, distant = _compute_lag_distances(scaled, groups, order)
    slopes = _fit_slopes(scaled, ages, bins, distant * distant / 2)
    is_autocorrelated = distant > AUTOCORRELATION_RATIO * consecutive

    longest_pauses = np.maximum.reduceat(-np.diff(ages[order], append=0), ends - sizes)
    is_continuous = longest_pauses < MAX_PAUSE_FRACTION * ages[order[ends - sizes]]
    is_moving = slopes.any(axis=1) & is_continuous & (sizes >= MIN_CLUSTER_ROWS) & ~is_autocorrelated
    if is_moving.any():
        scaled = scaled - slopes[groups] * (ages * is_moving[groups]).astype(np.float32)[:, None]
    return Trend(scaled, is_autocorrelated[groups], is_moving[groups])


def _fit_slopes(
    scaled: Float32Array, ages: IntArray, bins: IntArray, variances: Float64Array
) -> Float32Array:
    """Return each cluster's shrunk least-squares slope per row of age, with shape (clusters, features).

    It is 0 where noise with the cluster's variance, or a single step change, explains the means as well.
    """
    cluster_count = len(variances)
    bin_means, counts = compute_group_means(scaled, bins, cluster_count * TIME_BINS)
    times = (np.bincount(bins, ages, len(counts)) / counts.clip(1)).reshape(cluster_count, TIME_BINS)
    means: Float64Array = bin_means.reshape(cluster_count, TIME_BINS, -1).astype(np.float64)
    counts = counts.reshape(cluster_count, TIME_BINS)
    sizes = counts.sum(axis=1, keepdims=True)
    times -= (counts * times).sum(axis=1, keepdims=True) / sizes
    means -= (counts / sizes)[:, None] @ means
    sums, time_squares = counts[..., None] * means, (counts * times * times).sum(axis=1) + 1e-9
    slopes = (times[:, None] @ sums)[:, 0] / time_squares[:, None]

    line_squares = (slopes * slopes).sum(axis=1) * time_squares
    residual_squares = ((sums * means).sum(axis=(1, 2)) - line_squares) / (TIME_BINS - 2)
    cumulative = counts.cumsum(axis=1)
    step_squares = (
        (sums.cumsum(axis=1) ** 2).sum(axis=2) * sizes / (cumulative * (sizes - cumulative)).clip(1)
    )
    thresholds = (
        MIN_F_STATISTIC * residual_squares,
        MIN_EXPLAINED_VARIANCES * variances,
        step_squares.max(axis=1),
    )
    is_significant = line_squares > np.max(thresholds, axis=0) + 1e-9
    shrinkage = is_significant * (1 - residual_squares / (line_squares + 1e-30))
    return (slopes * shrinkage[:, None]).astype(np.float32)


def _compute_lag_distances(scaled: Float32Array, groups: IntArray, order: IntArray) -> list[Float64Array]:
    """Return each cluster's mean distance between its rows at a lag of 1, and at `DISTANT_LAG_ROWS`."""
    positions = np.arange(DISTANT_LAG_ROWS, len(order), 1 + len(order) // SAMPLED_PAIRS)
    positions = positions[groups[order[positions]] == groups[order[positions - DISTANT_LAG_ROWS]]]
    rows, row_groups = scaled[order[positions]], groups[order[positions]]
    pair_counts = np.bincount(row_groups, minlength=groups.max() + 1).clip(1)
    distances = (
        np.sqrt(compute_squared_norms(rows - scaled[order[positions - lag]])) for lag in (1, DISTANT_LAG_ROWS)
    )
    return [np.bincount(row_groups, at_lag, len(pair_counts)) / pair_counts for at_lag in distances]
