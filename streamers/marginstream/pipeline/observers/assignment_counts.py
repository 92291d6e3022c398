"""Counts rows by cluster id, margin and novelty, in one compiled pass over each batch."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numba import njit
from numpy.typing import NDArray

from marginstream.io.state.notes import SCORE_BIN_COUNT

if TYPE_CHECKING:
    from marginstream.cluster import Assignment

_LAST_BIN = SCORE_BIN_COUNT - 1
SCORE_BIN_EDGES = tuple(index / _LAST_BIN for index in range(SCORE_BIN_COUNT))
"""The inclusive upper edge of each bin. Bin 0 holds only scores of exactly 0."""
MARGIN, NOVELTY = 0, 1
"""The index of each score in `score_bins` and `score_sums`."""


class AssignmentCounts:
    """Histograms of the cluster ids, margins and novelty scores of the rows added so far."""

    def __init__(self) -> None:
        self.cluster_counts = np.zeros(0, np.int64)
        """Row count by cluster id. It grows to the largest id."""
        self.score_bins = np.zeros((2, SCORE_BIN_COUNT), np.int64)
        self.score_sums = np.zeros(2)

    def add_rows(self, assignment: Assignment, start: int = 0, end: int | None = None) -> None:
        """Count the rows ``start:end`` of `assignment`."""
        self.cluster_counts = _count_rows(
            assignment.cluster[start:end],
            assignment.margin[start:end],
            assignment.novelty[start:end],
            self.cluster_counts,
            self.score_bins,
            self.score_sums,
        )

    def add_counts(self, other: AssignmentCounts) -> None:
        new_id_count = len(other.cluster_counts) - len(self.cluster_counts)
        if new_id_count > 0:
            self.cluster_counts = np.pad(self.cluster_counts, (0, new_id_count))
        self.cluster_counts[: len(other.cluster_counts)] += other.cluster_counts
        self.score_bins += other.score_bins
        self.score_sums += other.score_sums


# The kernel holds the GIL, because reacquiring it during a scrape would take longer than counting.
@njit(cache=True, fastmath={"reassoc"})
def _count_rows(
    cluster_ids: NDArray[np.int64],
    margins: NDArray[np.float32],
    novelties: NDArray[np.float32],
    cluster_counts: NDArray[np.int64],
    score_bins: NDArray[np.int64],
    score_sums: NDArray[np.float64],
) -> NDArray[np.int64]:
    """Update the last three arrays in place. Return `cluster_counts`, or a longer copy if an id is new."""
    row_count, id_count = len(cluster_ids), len(cluster_counts)
    margin_sum, novelty_sum = 0.0, 0.0
    margin_bins, novelty_bins = np.empty(row_count, np.uint8), np.empty(row_count, np.uint8)
    for i in range(row_count):  # This loop vectorises, so it is separate from the increments below.
        id_count = max(id_count, cluster_ids[i] + 1)
        margin_sum += margins[i]
        novelty_sum += novelties[i]
        margin_bins[i] = _get_bin_index(margins[i])
        novelty_bins[i] = _get_bin_index(novelties[i])
    if id_count > len(cluster_counts):
        resized = np.zeros(id_count, np.int64)
        for cluster_id in range(len(cluster_counts)):
            resized[cluster_id] = cluster_counts[cluster_id]
        cluster_counts = resized
    for i in range(row_count):
        cluster_counts[np.uint64(cluster_ids[i])] += 1
        score_bins[MARGIN, margin_bins[i]] += 1
        score_bins[NOVELTY, novelty_bins[i]] += 1
    score_sums[MARGIN] += margin_sum
    score_sums[NOVELTY] += novelty_sum
    return cluster_counts


@njit(inline="always")
def _get_bin_index(score: np.float32) -> np.int32:
    """Clip `score` to [0, 1] and return its bin. NaN falls in the last bin."""
    last_bin, zero = np.float32(_LAST_BIN), np.float32(0)
    scaled = score * last_bin
    scaled = scaled if scaled < last_bin else last_bin
    return np.int32(np.ceil(scaled if scaled > zero else zero))
