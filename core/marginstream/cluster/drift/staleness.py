"""Finds the retained rows that a moving cluster has left behind."""

import numpy as np

from ..features.landmark_graph import LandmarkGraph
from ..numeric.arrays import BoolArray, Float32Array, Float64Array, IntArray
from ..numeric.groups import sort_by_group
from ..numeric.jit import kernel
from ..online.fitted_model import FittedModel
from ..storage.reservoir import RowSample

MIN_WINDOW_ROWS = 60  # A cluster's rows are compared in windows of at least this many.
MIN_SIMILARITY = 0.9  # The cosine between two windows' landmark histograms, for the older to be current.
MAX_WINDOW_GROWTH = 30.0  # Autocorrelated rows carry less information, so windows grow by up to this factor.


def drop_disconnected_rows(reservoir: RowSample, admitted: RowSample, fitted: FittedModel) -> RowSample:
    """Drop the `reservoir` rows of tracked clusters that have a window of `admitted` rows, after an overflow.

    Once the ring buffer has overwritten rows, nothing links a cluster's old position to its new one, and
    another cluster may have moved there.
    """
    is_tracked = fitted.online.tracker.standard_errors > 0
    if fitted.admitted_count <= fitted.online.ring_buffer.capacity or not is_tracked.any():
        return reservoir
    ids = fitted.online.cluster_ids[is_tracked]
    admitted_counts = np.bincount(admitted.group_ids, minlength=ids.max() + 1)[ids]
    return reservoir.select_rows(~np.isin(reservoir.group_ids, ids[admitted_counts >= MIN_WINDOW_ROWS]))


def mask_current_rows(graph: LandmarkGraph, groups: IntArray) -> BoolArray:
    """Mark each group's rows, which are in time order, from the oldest window that resembles the newest."""
    is_current = np.ones(len(groups), np.bool_)
    newest, older = np.zeros((2, len(graph.landmarks)))
    ends = np.cumsum(np.bincount(groups))
    _clear_stale_rows(
        graph.code.indices, graph.code.values, sort_by_group(groups), ends, newest, older, is_current
    )
    return is_current


@kernel
def _clear_stale_rows(
    indices: IntArray,
    values: Float32Array,
    order: IntArray,
    group_ends: IntArray,
    newest: Float64Array,
    older: Float64Array,
    is_current: BoolArray,
) -> None:
    """`order` sorts the rows by group, and `newest` and `older` are scratch space for two histograms."""
    for group in range(len(group_ends)):
        start, end = group_ends[group - 1] if group else 0, group_ends[group]
        if end - start < 2 * MIN_WINDOW_ROWS:
            continue
        consecutive = distant = 1e-9
        for i in range(start + MIN_WINDOW_ROWS // 2, end):
            consecutive += _multiply_codes(indices, values, order[i], order[i - 1])
            distant += _multiply_codes(indices, values, order[i], order[i - MIN_WINDOW_ROWS // 2])
        autocorrelation = max(1 - 1.2 * distant / consecutive, 0.0)
        window = int(MIN_WINDOW_ROWS * (1 + MAX_WINDOW_GROWTH * autocorrelation))
        if end - start < 2 * window:
            continue
        newest_norm = _fill_histogram(indices, values, order[end - window : end], newest)
        first_current = end - window
        for stop in range(end - window, start, -window):
            first = max(stop - window, start)
            if first - start < window // 2:
                first = start
            older_norm = _fill_histogram(indices, values, order[first:stop], older)
            product = 0.0
            for j in range(len(newest)):
                product += newest[j] * older[j]
            if product >= MIN_SIMILARITY * np.sqrt(max(newest_norm * older_norm, 0.0)):
                first_current = first
            if first == start:
                break
        for i in range(start, first_current):
            is_current[order[i]] = False


@kernel
def _multiply_codes(indices: IntArray, values: Float32Array, a: int, b: int) -> float:
    """Return the dot product of the sparse codes of rows `a` and `b`."""
    total = 0.0
    for i in range(indices.shape[1]):
        for j in range(indices.shape[1]):
            total += values[a, i] * values[b, j] * (indices[a, i] == indices[b, j])
    return total


@kernel
def _fill_histogram(
    indices: IntArray, values: Float32Array, rows: IntArray, histogram: Float64Array
) -> float:
    """Sum phi over `rows`, and return the sum's squared length without each row's product with itself."""
    for j in range(len(histogram)):
        histogram[j] = 0.0
    squared_norm = 0.0
    for row in rows:
        for j in range(indices.shape[1]):
            histogram[indices[row, j]] += values[row, j]
            squared_norm -= values[row, j] ** 2
    for j in range(len(histogram)):
        squared_norm += histogram[j] ** 2
    return squared_norm
