"""Fetches single records of a topic by partition and offset."""

import time

import numpy as np

from marginstream.io.kafka.clients.defaults import REQUEST_TIMEOUT_SECONDS
from marginstream.io.kafka.clients.protocols import EARLIEST, LATEST, Client
from marginstream.io.kafka.clients.records import NO_RECORDS, Records
from marginstream.io.kafka.clients.timeout import create_timeout_error

# Labels tend to refer to nearby records, so this many offsets of each partition are cached after a fetch.
_CACHED_OFFSETS = 2000
_EMPTY_CACHE_ENTRY = range(0), NO_RECORDS


class RecordLookup:
    def __init__(self, client: Client, group: str, topic: str) -> None:
        self.topic = topic
        self._client = client
        self._consumer = client.create_consumer(group, topic)
        self.partition_count = client.get_partition_count(topic)
        self._cache: dict[int, tuple[range, Records]] = {}
        """By partition, the offset range of the last fetch and its records."""

    def find_record(self, partition: int, offset: int) -> Records:
        """Return the committed record at ``offset``, or no record if there is none."""
        offsets, records = self._cache.get(partition, _EMPTY_CACHE_ENTRY)
        if offset not in offsets:
            offsets, records = self._cache[partition] = self._fetch_range(partition, offset)
        return records[records.offset == offset] if offset in offsets else NO_RECORDS

    def _fetch_range(self, partition: int, offset: int) -> tuple[range, Records]:
        """Return a range of offsets that starts at ``offset`` and its records, or an empty range."""
        start = self._client.list_offsets(self.topic, [partition], EARLIEST)[partition]
        end = self._client.list_offsets(self.topic, [partition], LATEST)[partition]
        if not start <= offset < end:
            return _EMPTY_CACHE_ENTRY
        self._consumer.assign({partition: offset})
        deadline, records = time.monotonic() + REQUEST_TIMEOUT_SECONDS, NO_RECORDS
        while self._consumer.get_position(partition) <= offset:
            if time.monotonic() > deadline:
                operation = f"Fetch for {self.topic} partition {partition}, offset {offset}"
                raise create_timeout_error(operation, REQUEST_TIMEOUT_SECONDS)
            records = self._consumer.poll(0.005)
        offsets = range(offset, min(self._consumer.get_position(partition), offset + _CACHED_OFFSETS))
        return offsets, records[np.flatnonzero(records.offset < offsets.stop)]

    def close(self) -> None:
        self._consumer.close()
