"""Merges the records of several partitions in timestamp order.

A backlog arrives one partition at a time. If partitions hold different clusters, a model that learned the
records in arrival order would detect drift where there is none.
"""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from marginstream.io.kafka.clients.defaults import POLL_RECORDS
from marginstream.io.kafka.clients.protocols import Consumer, PartitionOffsets
from marginstream.io.kafka.clients.records import NO_RECORDS, Records, concatenate_records, group_by_partition

# The partitions share this much memory equally. One that exceeds its share is paused.
BUFFER_BYTES = 64 << 20
# The memory that Python uses for a record beyond its value's bytes.
_RECORD_OVERHEAD_BYTES = 150
# The mean size of a fetch's records is estimated from at most this many, to keep it cheap.
_SIZE_SAMPLE_RECORDS = 64
# A partition that has lag but delivers nothing for this long stops blocking the merge of the others.
_STALL_TIMEOUT_SECONDS = 3.0


@dataclass
class _PartitionBuffer:
    """The records of one partition that were fetched and not yet taken."""

    fetch_offset: int
    """The offset after everything that was fetched."""
    high_watermark: int | None = None
    records: Records = NO_RECORDS
    sort_keys: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    """Each record's timestamp in ms, made non-decreasing, with ties spread evenly over their millisecond."""
    last_sort_key: float = -math.inf
    mean_record_bytes: float = _RECORD_OVERHEAD_BYTES
    last_progress_at: float = field(default_factory=time.monotonic)
    is_full: bool = False

    @property
    def position(self) -> int:
        """The first offset that has not been taken."""
        return int(self.records.offset[0]) if len(self.records) else self.fetch_offset

    @property
    def has_unfetched_records(self) -> bool:
        return self.high_watermark is None or self.fetch_offset < self.high_watermark

    def append_records(self, records: Records) -> None:
        # Without this limit, one record dated in the future would sort all that follow it last.
        timestamps = np.minimum(records.timestamp_ms, int(time.time() * 1000))
        timestamps = np.maximum(np.maximum.accumulate(timestamps), np.floor(self.last_sort_key))
        tie_starts = np.searchsorted(timestamps, timestamps)
        tie_ends = np.searchsorted(timestamps, timestamps, side="right")
        fractions = (np.arange(len(timestamps)) - tie_starts + 0.5) / (tie_ends - tie_starts)
        sort_keys = np.maximum(timestamps + fractions, self.last_sort_key)
        self.records = concatenate_records([self.records, records])
        self.sort_keys = np.concatenate([self.sort_keys, sort_keys])
        self.fetch_offset, self.last_sort_key = int(records.offset[-1]) + 1, float(sort_keys[-1])
        sample = records.value[:: 1 + len(records) // _SIZE_SAMPLE_RECORDS]
        self.mean_record_bytes = _RECORD_OVERHEAD_BYTES + sum(map(len, filter(None, sample))) / len(sample)

    def take_records(self, count: int) -> Records:
        taken = self.records[:count]
        self.records = self.records[count:] if count < len(self.records) else NO_RECORDS
        self.sort_keys = self.sort_keys[count:]
        return taken


class Interleaver:
    """Assigns the partitions in ``start_offsets`` to ``consumer``, and buffers what it fetches from each."""

    def __init__(self, consumer: Consumer, start_offsets: PartitionOffsets) -> None:
        self._consumer = consumer
        self._buffers = {partition: _PartitionBuffer(offset) for partition, offset in start_offsets.items()}
        self._suspended_positions: PartitionOffsets = {}
        self._max_partition_bytes = BUFFER_BYTES / max(len(start_offsets), 1)
        self._max_key_before_fetch = -math.inf
        self.stream_time_ms = 0
        """The timestamp of the last record that `take_oldest` returned."""
        if start_offsets:
            consumer.assign(start_offsets)

    def get_positions(self) -> PartitionOffsets:
        """Return the first offset that has not been taken in each partition, including suspended ones."""
        positions = {partition: buffer.position for partition, buffer in self._buffers.items()}
        return self._suspended_positions | positions

    def get_lag(self) -> dict[int, int]:
        """Return the count of offsets left to take in each active partition, as of the last fetch."""
        return {
            partition: max(buffer.high_watermark or 0, buffer.fetch_offset) - buffer.position
            for partition, buffer in self._buffers.items()
        }

    def count_buffered_records(self, partitions: Iterable[int] | None = None) -> int:
        """Count the fetched records that are left to take in ``partitions``, by default in all."""
        partitions = self._buffers if partitions is None else partitions
        return sum(len(self._buffers[partition].records) for partition in partitions)

    def fetch_records(self, duration_seconds: float) -> None:
        """Poll into the buffers for ``duration_seconds``, or less if every partition has a backlog."""
        if not self._buffers:
            time.sleep(duration_seconds)
            return
        self._max_key_before_fetch = max(buffer.last_sort_key for buffer in self._buffers.values())
        self._pause_full_partitions()
        records = self._poll_records(duration_seconds)
        now, indices = time.monotonic(), dict(group_by_partition(records))
        for partition, buffer in self._buffers.items():
            previous_offset = buffer.fetch_offset
            buffer.high_watermark = self._consumer.get_high_watermark(partition)
            if partition in indices:
                buffer.append_records(records if len(indices) == 1 else records[indices[partition]])
            if buffer.has_unfetched_records:  # The rest may be transaction markers or aborted records.
                buffer.fetch_offset = max(buffer.fetch_offset, self._consumer.get_position(partition))
            if buffer.fetch_offset > previous_offset or buffer.is_full or not buffer.has_unfetched_records:
                buffer.last_progress_at = now

    def _poll_records(self, duration_seconds: float) -> Records:
        # A partition that was at its end needs the whole duration to reveal new records.
        is_backlog = all(buffer.has_unfetched_records for buffer in self._buffers.values())
        target_count = POLL_RECORDS if is_backlog else math.inf
        deadline = time.monotonic() + duration_seconds
        parts = [self._consumer.poll(duration_seconds)]
        while sum(map(len, parts)) < target_count and (remaining := deadline - time.monotonic()) > 0.001:
            parts.append(self._consumer.poll(remaining))
        return concatenate_records(parts)

    def _pause_full_partitions(self) -> None:
        """Pause a partition above its share of memory, and resume it at half of that."""
        for partition, buffer in self._buffers.items():
            limit_bytes = self._max_partition_bytes / (2 if buffer.is_full else 1)
            is_full = len(buffer.records) * buffer.mean_record_bytes > limit_bytes
            if is_full != buffer.is_full:
                buffer.is_full = is_full
                self._consumer.set_paused(partition, is_full)

    def take_oldest(self, max_count: int, max_timestamp_ms: float = math.inf) -> Records:
        """Remove and return records in timestamp order, while no partition can still deliver older ones."""
        buffers = [buffer for buffer in self._buffers.values() if len(buffer.records)]
        if not buffers:
            return NO_RECORDS
        max_key = min(self._compute_event_time_watermark(), max_timestamp_ms)
        candidate_keys = [
            buffer.sort_keys[: min(max_count, int(np.searchsorted(buffer.sort_keys, max_key, "right")))]
            for buffer in buffers
        ]
        oldest = np.argsort(np.concatenate(candidate_keys), kind="stable")[:max_count]
        buffer_indices = np.repeat(np.arange(len(buffers)), list(map(len, candidate_keys)))
        counts = np.bincount(buffer_indices[oldest], minlength=len(buffers)).tolist()
        records = concatenate_records(
            [buffer.take_records(count) for buffer, count in zip(buffers, counts, strict=True)]
        )
        if len(records):
            taken_keys = np.concatenate(
                [keys[:count] for keys, count in zip(candidate_keys, counts, strict=True)]
            )
            records = records if len(buffers) == 1 else records[np.argsort(taken_keys, kind="stable")]
            self.stream_time_ms = int(taken_keys.max())
        return records

    def _compute_event_time_watermark(self) -> float:
        """Return the sort key up to which no partition is expected to deliver more records."""
        if len(self._buffers) == 1:
            return math.inf
        now = time.monotonic()
        lagging_keys = [
            buffer.last_sort_key
            for buffer in self._buffers.values()
            if buffer.has_unfetched_records and now - buffer.last_progress_at < _STALL_TIMEOUT_SECONDS
        ]
        # A producer's requests arrive one partition at a time, so the newest records wait for one more fetch.
        return min([self._max_key_before_fetch, *lagging_keys])

    def take_before_offsets(self, end_offsets: PartitionOffsets, max_count: int) -> Records:
        """Remove and return about ``max_count`` records at most, below ``end_offsets`` and unmerged."""
        buffers = [self._buffers[partition] for partition in end_offsets]
        counts = [
            int(np.searchsorted(buffer.records.offset, end_offset))
            for buffer, end_offset in zip(buffers, end_offsets.values(), strict=True)
        ]
        fraction = min(1.0, max_count / max(sum(counts), 1))
        return concatenate_records(
            [
                buffer.take_records(math.ceil(count * fraction))
                for buffer, count in zip(buffers, counts, strict=True)
            ]
        )

    def suspend_partitions(self, partitions: Iterable[int]) -> None:
        """Stop fetching ``partitions``, and discard their buffered records."""
        for partition in partitions:
            self._suspended_positions[partition] = self._buffers.pop(partition).position
            self._consumer.set_paused(partition, True)

    def resume_partitions(self, offsets: PartitionOffsets) -> None:
        """Fetch suspended partitions again, each from the later of its offset and its last position."""
        for partition, offset in offsets.items():
            start_offset = max(offset, self._suspended_positions.pop(partition))
            self._buffers[partition] = _PartitionBuffer(start_offset)
            self._consumer.set_paused(partition, False)
            self._consumer.seek(partition, start_offset)
