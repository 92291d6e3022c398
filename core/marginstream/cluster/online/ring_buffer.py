"""The ring buffer in which the kernel samples rows for the next re-seed."""

from typing import NamedTuple

import numpy as np

from ..numeric.arrays import Float64Array, IntArray
from ..numeric.jit import kernel
from ..storage.reservoir import RowSample

ADMIT_ALL = 1 << 32  # The admission threshold at which every row is sampled.


class RingBuffer(NamedTuple):
    """The fields of a `RowSample`, with a fixed capacity. Admitted row n is at index n modulo that."""

    values: Float64Array
    """It may have more columns than there are features."""
    row_numbers: IntArray
    cluster_ids: IntArray

    @classmethod
    def allocate_empty(cls, capacity: int, feature_count: int) -> RingBuffer:
        return cls(np.full((capacity, feature_count), np.nan), *np.zeros((2, capacity), np.int64))

    @property
    def capacity(self) -> int:
        return len(self.values)

    def read_rows(self, admitted_count: int, feature_count: int) -> RowSample:
        """Return those of the `admitted_count` rows that have not been overwritten, oldest first."""
        order = np.arange(max(admitted_count - self.capacity, 0), admitted_count) % self.capacity
        return RowSample(self.values[order, :feature_count], self.row_numbers[order], self.cluster_ids[order])

    def grow_columns(self, feature_count: int) -> RingBuffer:
        """Return a buffer with at least `feature_count` columns. Doubling amortizes a new feature per row."""
        column_count = self.values.shape[1]
        if feature_count <= column_count:
            return self
        values = np.full((self.capacity, max(feature_count, 2 * column_count)), np.nan)
        values[:, :column_count] = self.values
        return self._replace(values=values)


@kernel
def is_sampled(row_number: int, admission_threshold: int) -> bool:
    """Bernoulli sampling with probability ``admission_threshold / ADMIT_ALL``.

    A SplitMix64-style hash of `row_number` makes it repeatable, and does not alias with a cycle in the data.
    """
    mixed = np.uint64(row_number) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.int64(mixed >> np.uint64(32)) < admission_threshold  # type: ignore[return-value]


@kernel
def append_row(
    buffer: RingBuffer, admitted_count: int, X: Float64Array, row: int, row_number: int, cluster_id: int
) -> None:
    """Write ``X[row]`` after the `admitted_count` earlier rows."""
    index = np.uintp(admitted_count % len(buffer.values))
    for column in range(X.shape[1]):
        buffer.values[index, column] = X[np.uintp(row), column]
    buffer.row_numbers[index], buffer.cluster_ids[index] = row_number, cluster_id
