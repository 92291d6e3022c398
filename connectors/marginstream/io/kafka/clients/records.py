"""Consumed Kafka records in columnar form."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Records:
    """One array per field, with one element per record. The records of a partition are in offset order."""

    partition: NDArray[np.int64]
    offset: NDArray[np.int64]
    timestamp_ms: NDArray[np.int64]
    """Milliseconds since the Unix epoch."""
    key: NDArray[np.object_]
    value: NDArray[np.object_]
    """Bytes, or None for a tombstone."""

    @classmethod
    def from_columns(cls, record_count: int, *columns: Iterable[Any]) -> Records:
        """Build records from one iterable per field, in the order of the fields."""
        dtypes = (np.int64, np.int64, np.int64, object, object)
        arrays: list[Any] = [
            np.fromiter(column, dtype, record_count) for column, dtype in zip(columns, dtypes, strict=True)
        ]
        return cls(*arrays)

    def __len__(self) -> int:
        return len(self.offset)

    def __getitem__(self, indices: slice | NDArray[Any]) -> Records:
        return Records(*(column[indices] for column in vars(self).values()))


NO_RECORDS = Records.from_columns(0, (), (), (), (), ())


def concatenate_records(parts: Sequence[Records]) -> Records:
    if len(parts) < 2:
        return parts[0] if parts else NO_RECORDS
    return Records(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def group_by_partition(records: Records) -> list[tuple[int, NDArray[np.intp]]]:
    """Return each partition that occurs, with the ascending indices of its records."""
    order = np.argsort(records.partition, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(records.partition[order])) + 1)
    return [(int(records.partition[indices[0]]), indices) for indices in groups if len(indices)]
