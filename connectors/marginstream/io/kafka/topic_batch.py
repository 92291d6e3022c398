"""A batch from a Kafka topic, with the records that its results and rejects refer to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from marginstream.io.batch import Batch
from marginstream.io.errors import Reject
from marginstream.io.kafka.clients.records import NO_RECORDS, Records


class RejectedMessage(NamedTuple):
    """A record to copy to the rejected topic, with its origin and the reason."""

    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    reason: str
    column: str | None = None

    @classmethod
    def from_record(
        cls, topic: str, records: Records, index: int, reason: str, column: str | None = None
    ) -> RejectedMessage:
        partition, offset = int(records.partition[index]), int(records.offset[index])
        return cls(topic, partition, offset, records.key[index], records.value[index], reason, column)

    def to_reject(self) -> Reject:
        """Convert to the form that observers count and log."""
        source = f"{self.topic} partition {self.partition}"
        return Reject(source, self.offset, self.column, self.reason, self.value or b"", "offset")


@dataclass(frozen=True)
class TopicBatch(Batch):
    output_records: Records = NO_RECORDS
    """The record of each row that gets a result."""
    rejected_messages: Sequence[RejectedMessage] = ()
    tombstone_count: int = 0
