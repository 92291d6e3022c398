"""Offset lookups that combine several ListOffsets requests."""

from collections.abc import Collection

from marginstream.io.kafka.clients.protocols import EARLIEST, LATEST, Client, PartitionOffsets


def find_offsets_at(
    client: Client, topic: str, partitions: Collection[int], timestamp_ms: int
) -> PartitionOffsets:
    """Return each partition's offset at ``timestamp_ms``, or its last stable offset if that is too recent."""
    end_offsets = client.list_offsets(topic, partitions, LATEST)
    return end_offsets | client.list_offsets(topic, partitions, timestamp_ms)


def fetch_watermarks(
    client: Client, topic: str, partitions: Collection[int]
) -> tuple[PartitionOffsets, PartitionOffsets]:
    """Return the log start offsets and the high watermarks. A valid position is between them, inclusive."""
    start_offsets = client.list_offsets(topic, partitions, EARLIEST)
    return start_offsets, client.list_offsets(topic, partitions, LATEST, read_committed=False)


def reset_invalid_offsets(client: Client, topic: str, offsets: PartitionOffsets) -> PartitionOffsets:
    """Replace each offset that is out of range with the log start offset of its partition."""
    starts, ends = fetch_watermarks(client, topic, offsets)
    return {
        partition: offset if starts[partition] <= offset <= ends[partition] else starts[partition]
        for partition, offset in offsets.items()
    }
