"""A sample of raw rows, and the policies that bound its size."""

from typing import NamedTuple

import numpy as np

from ..numeric.arrays import Float64Array, IntArray
from ..numeric.groups import renumber_ids, sort_by_group

MIN_DECAYED_ROWS = 60  # Exponential forgetting keeps at least this many rows, so that a re-seed can run.


class RowSample(NamedTuple):
    """Raw rows, oldest first."""

    values: Float64Array
    """Shape (rows, features). NaN is a missing value."""
    row_numbers: IntArray
    """Each row's index in the stream, from 0."""
    group_ids: IntArray
    """Each row's cluster id in the reservoir, or its class id in the label store."""

    @classmethod
    def create_empty(cls) -> RowSample:
        return cls(np.empty((0, 0)), np.empty(0, np.int64), np.empty(0, np.int64))

    @property
    def row_count(self) -> int:
        return len(self.row_numbers)

    def select_rows(self, selection: IntArray | slice) -> RowSample:
        """Return the rows that an index array, a mask or a slice selects."""
        return RowSample(self.values[selection], self.row_numbers[selection], self.group_ids[selection])

    def pad_columns(self, feature_count: int) -> RowSample:
        """Append NaN columns for the features that appeared after these rows."""
        if feature_count == self.values.shape[1]:
            return self
        values = np.full((self.row_count, feature_count), np.nan)
        values[:, : self.values.shape[1]] = self.values
        return self._replace(values=values)


def concatenate_samples(samples: list[RowSample], feature_count: int) -> RowSample:
    """Join any number of samples in order, with `feature_count` columns."""
    padded = (sample.pad_columns(feature_count) for sample in samples or [RowSample.create_empty()])
    return RowSample(*map(np.concatenate, zip(*padded, strict=True)))


def sample_newest(rows: RowSample, capacity: int) -> RowSample:
    """Return the rows that `find_newest_indices` selects."""
    return (
        rows
        if rows.row_count <= capacity
        else rows.select_rows(find_newest_indices(rows.group_ids, capacity))
    )


def find_newest_indices(group_ids: IntArray, capacity: int) -> IntArray:
    """Return the sorted indices of the newest `capacity` rows, with a quota for each group.

    A group's newest rows rank as if all groups arrived at the same rate, so an inactive group is not evicted.
    """
    ages = np.arange(len(group_ids))[::-1]
    if len(group_ids) <= capacity:
        return ages[::-1]
    groups = renumber_ids(group_ids)
    ranks = np.minimum(ages, _count_newer_rows_in_group(groups) * (groups.max() + 1))
    return np.sort(np.argpartition(ranks, capacity)[:capacity])


def sample_with_decay(
    rows: RowSample, capacity: int, half_life: float, start_row: int, end_row: int, rng: np.random.Generator
) -> RowSample:
    """Return at most `capacity` rows that survive exponential forgetting from `start_row` to `end_row`."""
    exposures = end_row - np.maximum(rows.row_numbers + 1, start_row)
    remaining_lifetimes = rng.exponential(half_life / np.log(2), rows.row_count) - exposures
    kept_count = min(max(int((remaining_lifetimes > 0).sum()), MIN_DECAYED_ROWS), capacity)
    return rows.select_rows(np.sort(np.argsort(-remaining_lifetimes)[:kept_count]))


def _count_newer_rows_in_group(groups: IntArray) -> IntArray:
    order = sort_by_group(groups)
    counts = np.empty(len(groups), np.intp)
    counts[order] = np.cumsum(np.bincount(groups))[groups[order]] - 1 - np.arange(len(groups))
    return counts
