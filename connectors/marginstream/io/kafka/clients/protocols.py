"""The operations that marginstream needs from a Kafka client. `kafka_python` and `confluent` implement them.

A failed request raises one of the errors in `errors`, never one of the client library.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from marginstream.io.kafka.clients.defaults import PRODUCER_BATCH_BYTES
from marginstream.io.kafka.clients.records import Records

# The timestamps with which a ListOffsets request asks for the start and the end of a partition.
EARLIEST, LATEST = -2, -1

PartitionOffsets = dict[int, int]
"""An offset for each of some partitions of one topic."""
GroupOffsets = dict[tuple[str, int], int]
"""The next offset for a consumer group to read, by topic and partition."""
Headers = list[tuple[str, bytes]]


class PartitionAssignment(NamedTuple):
    """The partitions that one generation of the consumer group assigned to this worker."""

    partitions: frozenset[int]
    group_metadata: Any
    """The client's member id and generation, by which the brokers fence a worker that was replaced."""


class Consumer(Protocol):
    """Reads one topic with ``isolation.level=read_committed``, without joining a group."""

    def assign(self, offsets: PartitionOffsets) -> None:
        """Read only these partitions, each from its offset."""

    def seek(self, partition: int, offset: int) -> None: ...

    def poll(self, timeout_seconds: float) -> Records: ...

    def get_position(self, partition: int) -> int:
        """Return the offset after everything that was returned or skipped, such as transaction markers."""

    def get_high_watermark(self, partition: int) -> int | None:
        """Return the high watermark in the last fetch response, or None before the first."""

    def set_paused(self, partition: int, is_paused: bool) -> None: ...

    def close(self) -> None: ...


class GroupMember(Protocol):
    """A member of the consumer group. It receives partitions and commits offsets, but fetches no records."""

    assignment: PartitionAssignment | None
    """None during a rebalance, and a new object after each."""

    def poll(self, timeout_seconds: float) -> None:
        """Run the group protocol, which may change `assignment`."""

    def get_committed_offsets(self, topic: str, partitions: Iterable[int]) -> PartitionOffsets:
        """Return the group's offsets once no open transaction can change them. Omit those that it lacks."""

    def commit_offsets(self, offsets: GroupOffsets) -> None:
        """Commit outside a transaction. Raises `RetriableError` if the group has replaced this member."""

    def close(self) -> None: ...


class Producer(Protocol):
    """An idempotent producer. The transaction methods need a transactional id."""

    def begin_transaction(self) -> None: ...

    def send(
        self,
        topic: str,
        partition: int | None,
        keys: Sequence[bytes | None],
        values: Sequence[bytes | None],
        headers: Headers | None = None,
    ) -> None:
        """Queue one record per key and value, each with ``headers``. Without ``partition``, hash the key."""

    def flush(self) -> None:
        """Block until the brokers have acknowledged every queued record, or raise the first failure."""

    def commit_transaction(self, offsets: GroupOffsets, assignment: PartitionAssignment) -> None:
        """Flush, add ``offsets`` to the open transaction under the group's generation, and commit it."""

    def close(self) -> None:
        """Abort an open transaction if the brokers respond, and discard unsent records."""


class Client(Protocol):
    """A connection to a cluster: admin requests, and a factory for consumers and producers."""

    def get_partition_count(self, topic: str) -> int:
        """Return 0 if ``topic`` does not exist."""

    def create_topic(self, topic: str, partition_count: int, config: dict[str, str]) -> None:
        """Create ``topic`` with the default replication factor, unless it exists.

        Raises `InputError` with the brokers' reason if they refuse.
        """

    def get_topic_config(self, topic: str) -> dict[str, str]:
        """Return an empty dict if this principal lacks the DescribeConfigs ACL."""

    def list_offsets(
        self, topic: str, partitions: Iterable[int], timestamp_ms: int, *, read_committed: bool = True
    ) -> PartitionOffsets:
        """Return the offsets at `EARLIEST`, at `LATEST`, or of the first records at or after a timestamp.

        A partition with no such record is omitted. With ``read_committed``, `LATEST` is the last stable
        offset, where the first open transaction starts. Otherwise it is the high watermark.
        """

    def create_consumer(self, group: str, topic: str) -> Consumer:
        """The consumer never joins ``group``, but confluent-kafka requires a group id."""

    def create_group_member(self, group: str, topic: str) -> GroupMember:
        """The member subscribes to ``topic``, and joins ``group`` when it is polled."""

    def create_producer(
        self, transactional_id: str | None, batch_bytes: int = PRODUCER_BATCH_BYTES
    ) -> Producer:
        """A transactional producer fences any older one with the same id, and aborts its transaction."""

    def close(self) -> None: ...
