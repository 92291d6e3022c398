"""Encodes results, events and rejects as Kafka messages, and buffers them until the next commit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np

from marginstream.io.kafka.clients.protocols import Headers
from marginstream.io.kafka.clients.records import Records, group_by_partition
from marginstream.io.kafka.size_limits import SizeLimits, get_record_size
from marginstream.io.kafka.topic_batch import RejectedMessage, TopicBatch
from marginstream.io.kafka.topics import Topics
from marginstream.io.output.text_format import format_json_rows
from marginstream.io.parsing.arrow import from_numpy

if TYPE_CHECKING:
    from marginstream.io.results import Results, TimestampedEvent

# Enough for any reason, except one that quotes a huge field.
_MAX_HEADER_CHARACTERS = 500


class MessageBatch(NamedTuple):
    """The arguments of one `Producer.send`."""

    topic: str
    partition: int | None
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    headers: Headers | None = None


class PendingOutput(NamedTuple):
    """What the input records since the last commit have produced."""

    messages: Sequence[MessageBatch]
    tombstone_count: int
    """The input tombstones, which produce no message."""


def encode_results(results: Results, model_version: int, *, include_names: bool) -> np.ndarray:
    """Return each row's result as JSON bytes. ``include_names`` adds ``name`` even before the first label."""
    table = results.to_table(include_names=include_names or results.assignment.name is not None)
    table = table.append_column("model_version", from_numpy(np.full(len(table), model_version)))
    return format_json_rows(table).cast("binary").to_numpy(zero_copy_only=False)


class Outbox:
    """It sends nothing, so a transaction is open only during a commit, and never during a poll."""

    def __init__(
        self, topics: Topics, output_partition_count: int, size_limits: SizeLimits, *, include_names: bool
    ) -> None:
        self._topics, self._output_partition_count = topics, output_partition_count
        self._size_limits, self._include_names = size_limits, include_names
        self._messages: list[MessageBatch] = []
        self._tombstone_count = 0

    def add_results(self, results: Results, model_version: int) -> None:
        """Buffer the rejects, events and results of a `TopicBatch`."""
        batch = results.batch
        assert isinstance(batch, TopicBatch)
        self._tombstone_count += batch.tombstone_count
        for message in batch.rejected_messages:
            self.add_reject(message)
        for event in results.events:
            self._add_event(event, model_version)
        if len(batch):
            values = encode_results(results, model_version, include_names=self._include_names)
            self._add_result_values(batch.output_records, values)

    def add_reject(self, message: RejectedMessage) -> None:
        """Buffer a copy of the record, with its origin in headers. An oversized key and value are omitted."""
        key, value = message.key, message.value
        fields = {
            name: getattr(message, name) for name in ("reason", "column", "topic", "partition", "offset")
        }
        max_bytes, size = self._size_limits.record_bytes, get_record_size(key, value)
        if max_bytes and size > max_bytes:
            fields["omitted"] = size
            key, value = None, b""
        headers = [
            (name, str(field)[:_MAX_HEADER_CHARACTERS].encode(errors="backslashreplace"))
            for name, field in fields.items()
            if field is not None
        ]
        self._messages.append(MessageBatch(self._topics.rejected, 0, [key], [value], headers))

    def take_output(self) -> PendingOutput:
        """Return everything that was added since the last call."""
        output = PendingOutput(self._messages, self._tombstone_count)
        self._messages, self._tombstone_count = [], 0
        return output

    def _add_event(self, timestamped: TimestampedEvent, model_version: int) -> None:
        context = {"time": timestamped.timestamp, "model_version": model_version, "group": self._topics.group}
        value = msgspec.json.encode(vars(timestamped.event) | context)
        self._messages.append(MessageBatch(self._topics.events, 0, [None], [value]))

    def _add_result_values(self, records: Records, values: np.ndarray) -> None:
        """Buffer each result with its record's key and partition number, or reject it if it is too large."""
        if max_bytes := self._size_limits.record_bytes:
            sizes = np.fromiter(map(get_record_size, records.key, values, strict=False), np.int64)
            is_within_limit = sizes <= max_bytes
            reason = f"its result is too large for {self._topics.output}"
            for index in np.flatnonzero(~is_within_limit).tolist():
                self.add_reject(RejectedMessage.from_record(self._topics.topic, records, index, reason))
            records, values = records[is_within_limit], values[is_within_limit]
        for partition, indices in group_by_partition(records):
            output_partition, keys = partition % self._output_partition_count, records.key[indices].tolist()
            self._messages.append(
                MessageBatch(self._topics.output, output_partition, keys, values[indices].tolist())
            )
