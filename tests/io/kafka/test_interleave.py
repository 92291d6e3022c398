import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from marginstream.io.kafka import interleave
from marginstream.io.kafka.clients.records import Records, concatenate_records
from marginstream.io.kafka.interleave import Interleaver


class BacklogConsumer:
    """A consumer whose polls return `poll_size` records of each partition in turn."""

    def __init__(self, timestamps, poll_size, value=b"x"):
        self.timestamps, self.poll_size, self.value = timestamps, poll_size, value
        self.paused, self.last_partition = set(), 0
        self.positions = dict.fromkeys(timestamps, 0)

    def assign(self, offsets):
        self.positions = dict(offsets)

    def poll(self, timeout_seconds):
        self.last_partition = partition = (self.last_partition + 1) % len(self.timestamps)
        start = self.positions[partition]
        timestamps = (
            [] if partition in self.paused else self.timestamps[partition][start : start + self.poll_size]
        )
        count = len(timestamps)
        self.positions[partition] += count
        return Records.from_columns(
            count,
            [partition] * count,
            range(start, start + count),
            timestamps,
            [None] * count,
            [self.value] * count,
        )

    def get_position(self, partition):
        return self.positions[partition]

    def get_high_watermark(self, partition):
        return len(self.timestamps[partition])

    def set_paused(self, partition, is_paused):
        (self.paused.add if is_paused else self.paused.discard)(partition)


def merge_backlog(consumer, max_count):
    interleaver, parts, peak_buffered_count = Interleaver(consumer, consumer.positions), [], 0
    while interleaver.get_positions() != {
        partition: len(timestamps) for partition, timestamps in consumer.timestamps.items()
    }:
        interleaver.fetch_records(0)
        peak_buffered_count = max(peak_buffered_count, interleaver.count_buffered_records())
        parts.append(interleaver.take_oldest(max_count))
    return concatenate_records(parts), peak_buffered_count


@given(st.lists(st.integers(0, 3), max_size=200), st.integers(1, 50), st.integers(1, 50))
def test_a_backlog_is_merged_in_timestamp_order(partitions, poll_size, max_count):
    timestamps = {p: [timestamp for timestamp, q in enumerate(partitions) if q == p] for p in range(4)}
    records, _ = merge_backlog(BacklogConsumer(timestamps, poll_size), max_count)
    assert records.partition.tolist() == partitions


@given(st.lists(st.lists(st.integers(-1, 20), max_size=40), min_size=1, max_size=3), st.integers(1, 9))
def test_each_partition_keeps_its_order_whatever_its_timestamps(timestamps, poll_size):
    records, _ = merge_backlog(BacklogConsumer(dict(enumerate(timestamps)), poll_size), 7)
    for partition, partition_timestamps in enumerate(timestamps):
        assert records.offset[records.partition == partition].tolist() == list(
            range(len(partition_timestamps))
        )


def test_records_of_one_millisecond_are_mixed_evenly():
    records, _ = merge_backlog(BacklogConsumer({0: [5] * 300, 1: [5] * 100}, 1000), 1000)
    assert np.bincount(records.partition[:100]).tolist() == [75, 25]


def test_a_partition_that_is_ahead_of_the_others_is_paused(monkeypatch):
    monkeypatch.setattr(interleave, "BUFFER_BYTES", 200_000)
    timestamps = {0: list(range(5000)), 1: list(range(5000, 10_000))}
    records, peak_buffered_count = merge_backlog(BacklogConsumer(timestamps, 20, b"x" * 1000), 100)
    assert records.timestamp_ms.tolist() == list(range(10_000))
    assert peak_buffered_count < 250
