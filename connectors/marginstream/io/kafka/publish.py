"""Produces records to a topic as JSON, for ``marginstream publish``."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import msgspec

from marginstream.io.errors import InputError
from marginstream.io.kafka.clients.errors import AuthorizationError, MessageTooLargeError
from marginstream.io.kafka.clients.protocols import Client
from marginstream.io.kafka.provisioning import TopicSpec, create_missing_topics
from marginstream.io.kafka.topics import validate_topic_name
from marginstream.io.rate_limiter import RateLimiter

# Flushing this often bounds the memory, since the clients apply no back-pressure.
_FLUSH_INTERVAL_BYTES = 4 << 20
# Small enough for a topic with a low max.message.bytes.
_PRODUCER_BATCH_BYTES = 64 << 10
# Long enough that --rate makes up for the duration of a flush.
_MAX_BURST_SECONDS = 0.5


@dataclass
class Publisher:
    """The fields from ``topic`` to ``rate`` hold the command-line options of the same names."""

    client: Client
    topic: str
    key: str | None = None
    partitions: int = 1
    rate: float | None = None
    sent_count: int = 0

    def publish_records(self, records: Iterable[dict[str, Any]]) -> None:
        """Create the topic if it is missing, and block until the brokers have acknowledged every record."""
        validate_topic_name(self.topic)
        if self.partitions < 1:
            raise InputError(f"--partitions must be at least 1, not {self.partitions}")
        try:
            self._send_records(records)
        except AuthorizationError:
            raise InputError(f"Kafka denied access: grant Write on Topic {self.topic}") from None
        except MessageTooLargeError:
            raise RuntimeError(f"a record is larger than max.message.bytes of {self.topic} allows") from None

    def _send_records(self, records: Iterable[dict[str, Any]]) -> None:
        unflushed_bytes, partition_count = 0, 0
        limiter = RateLimiter(self.rate, _MAX_BURST_SECONDS) if self.rate else None
        with closing(self.client.create_producer(None, _PRODUCER_BATCH_BYTES)) as producer:
            try:
                for record in records:
                    key, value = self._encode_key(record), msgspec.json.encode(record)
                    if not partition_count:  # Invalid input must not create a topic, so this waits until now.
                        create_missing_topics(self.client, [TopicSpec(self.topic, self.partitions, {})])
                        partition_count = self.client.get_partition_count(self.topic)
                    partition = self.sent_count % partition_count if key is None else None
                    producer.send(self.topic, partition, [key], [value])
                    self.sent_count += 1
                    unflushed_bytes += len(value)
                    if unflushed_bytes > _FLUSH_INTERVAL_BYTES or self.sent_count == 1:
                        producer.flush()
                        unflushed_bytes = 0
                    if limiter:
                        limiter.wait_after(1)
            finally:
                producer.flush()

    def _encode_key(self, record: dict[str, Any]) -> bytes | None:
        if self.key is None:
            return None
        if self.key not in record and not self.sent_count:
            raise InputError(f"--key names {self.key!r}, but the fields are: {', '.join(record)}")
        key = record.get(self.key)
        return None if key is None else key.encode() if isinstance(key, str) else msgspec.json.encode(key)
