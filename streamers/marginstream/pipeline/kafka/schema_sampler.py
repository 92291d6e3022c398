"""Buffers a new group's first records until the leader can infer the schema from them."""

import math

from marginstream.cluster import WARM_UP_ROWS
from marginstream.io.errors import InputError
from marginstream.io.kafka.clients.protocols import PartitionOffsets
from marginstream.io.kafka.clients.records import NO_RECORDS, Records, concatenate_records, group_by_partition
from marginstream.io.kafka.decoding import TopicDecoder
from marginstream.io.parsing.limits import INFERENCE_SAMPLE_ROWS
from marginstream.io.schema.sample_buffer import SampleBuffer

# Fewer records than this may all be atypical, so inference is retried with more before it fails the worker.
_MIN_RECORDS_TO_FAIL = 20


class SchemaSampler:
    """After ``idle_timeout_seconds``, a failed inference is an error however small the sample is."""

    def __init__(self, idle_timeout_seconds: float | None) -> None:
        self._idle_timeout_seconds = idle_timeout_seconds or math.inf
        self._sample = SampleBuffer[Records]()

    @property
    def record_count(self) -> int:
        return self._sample.record_count

    def add_records(self, records: Records, decoder: TopicDecoder, *, has_lag: bool) -> Records:
        """Buffer ``records``. Once the sample is complete, infer the schema and return the sample.

        With ``has_lag`` more records are available at once, so the sample is larger.
        """
        sample = self._sample
        if len(records):
            sample.add_part(records, len(records))
        target_count = INFERENCE_SAMPLE_ROWS if has_lag else WARM_UP_ROWS
        if sample.record_count < target_count and not sample.is_timed_out:
            return NO_RECORDS
        buffered = concatenate_records(sample.parts)
        try:
            decoder.infer_schema(buffered)
        except InputError:
            if len(buffered) >= _MIN_RECORDS_TO_FAIL or sample.waited_seconds > self._idle_timeout_seconds:
                raise
            return NO_RECORDS
        self._sample = SampleBuffer()
        return buffered

    def get_first_offsets(self) -> PartitionOffsets:
        """Return the first buffered offset of each partition that has one. No commit may pass it."""
        if not self._sample.record_count:
            return {}
        buffered = concatenate_records(self._sample.parts)
        return {
            partition: int(buffered.offset[indices[0]]) for partition, indices in group_by_partition(buffered)
        }
