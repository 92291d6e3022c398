"""Reads the models on a consumer group's model topic."""

import hashlib
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import NamedTuple

from marginstream.io.errors import InputError
from marginstream.io.kafka.clients.connection import ConnectionOptions
from marginstream.io.kafka.clients.errors import AuthorizationError, RetriableError
from marginstream.io.kafka.clients.factory import create_client
from marginstream.io.kafka.clients.protocols import Client
from marginstream.io.kafka.model_messages import MANIFEST_KEY_SUFFIX, list_chunk_keys
from marginstream.io.kafka.offsets import fetch_watermarks
from marginstream.io.kafka.topics import Topics
from marginstream.io.state.checkpoint import Checkpoint
from marginstream.io.state.format import decode_manifest, from_bytes
from marginstream.io.state.manifest import Manifest

# Longer than the brokers take to abort a crashed producer's transaction, which blocks reading until then.
_READ_TIMEOUT_SECONDS = 40.0
# The newest model is usually within this many offsets of the end. Each further search covers four times more.
_INITIAL_SEARCH_OFFSETS = 16


class PublishedModel(NamedTuple):
    topic: str
    offset: int
    """The offset of the manifest."""
    manifest: Manifest
    data: bytes | None
    """The serialized checkpoint, or None if chunks are missing or fail the checksum."""

    def load_checkpoint(self) -> Checkpoint:
        """Deserialize the model, or raise an `InputError` that lists the other retained versions."""
        origin = f"model {self.manifest.version} on {self.topic}"
        if self.data is None:
            versions = ", ".join(str(entry.version) for entry in self.manifest.retained_models[:-1])
            raise InputError(
                f"{origin} is corrupt; continue with --from-model (retained versions: {versions or 'none'})"
            )
        return from_bytes(self.data, origin)


class ModelTopicReader:
    """Reassembles models from their chunks. A search calls ``on_wait``, which may raise, at each poll."""

    def __init__(self, client: Client, topics: Topics, on_wait: Callable[[], None] = lambda: None) -> None:
        self._client, self._topic, self._on_wait = client, topics.model_topic, on_wait
        self._consumer = client.create_consumer(topics.group, self._topic)
        self._unread_models: deque[PublishedModel] = deque()
        self._chunks: dict[bytes, bytes] = {}

    def find_newest(self, predicate: Callable[[Manifest], bool] = lambda _: True) -> PublishedModel | None:
        """Search backwards for the newest model whose manifest satisfies ``predicate``.

        `read_next` then continues after that model, or from the start of the topic if there is none.
        """
        # The last stable offset would stop at a crashed producer's transaction, and miss later commits.
        starts, ends = fetch_watermarks(self._client, self._topic, [0])
        log_start, end = starts[0], ends[0]
        offset_count = _INITIAL_SEARCH_OFFSETS
        while True:
            start, newest = max(log_start, end - offset_count), None
            for model in self._read_range(start, end):
                if predicate(model.manifest):
                    newest = model
            # A model that seems corrupt may only have its first chunks before the range.
            if start == log_start or (newest and newest.data):
                self._seek(newest.offset + 1 if newest else log_start)
                return newest
            offset_count *= 4

    def find_version(self, version: int, newest: PublishedModel | None) -> PublishedModel:
        """Return the model ``version``, or raise `InputError` if the manifest of ``newest`` lacks it."""
        versions = [entry.version for entry in newest.manifest.retained_models] if newest else []
        if version in versions and (model := self.find_newest(lambda manifest: manifest.version == version)):
            return model
        listed = ", ".join(map(str, versions)) or "none"
        raise InputError(f"{self._topic} has no model {version}; retained versions: {listed}")

    def read_next(self, timeout_seconds: float = 0.0) -> PublishedModel | None:
        """Return the next intact model, or None if one poll does not complete any."""
        if not self._unread_models:
            self._poll_models(timeout_seconds)
        while self._unread_models:
            if (model := self._unread_models.popleft()).data is not None:
                return model
        return None

    @property
    def is_at_end(self) -> bool:
        """Whether `read_next` has returned every model up to the last known high watermark."""
        end = self._consumer.get_high_watermark(0)
        return not self._unread_models and end is not None and self._consumer.get_position(0) >= end

    def _seek(self, offset: int) -> None:
        self._consumer.assign({0: offset})
        self._unread_models.clear()
        self._chunks = {}

    def _read_range(self, start: int, end: int) -> Iterator[PublishedModel]:
        """Yield the models from offset ``start`` until the consumer reaches ``end``, intact or not."""
        self._seek(start)
        deadline = time.monotonic() + _READ_TIMEOUT_SECONDS
        while self._consumer.get_position(0) < end:
            self._on_wait()
            if self._poll_models(0.02):
                deadline = time.monotonic() + _READ_TIMEOUT_SECONDS
            elif time.monotonic() > deadline:
                raise RetriableError(
                    f"{self._topic} cannot be read to its end; if the brokers are up, look for a hanging "
                    "transaction with kafka-transactions.sh find-hanging"
                )
            while self._unread_models:
                yield self._unread_models.popleft()

    def _poll_models(self, timeout_seconds: float) -> bool:
        """Poll once, and queue a model for each manifest. Returns whether any record arrived."""
        records = self._consumer.poll(timeout_seconds)
        for offset, key, value in zip(records.offset.tolist(), records.key, records.value, strict=True):
            if value is None:
                continue
            key_suffix = (key or b"").partition(b"/")[2]
            if key_suffix == MANIFEST_KEY_SUFFIX:
                self._unread_models.append(self._assemble_model(offset, value))
                self._chunks = {}
            elif key_suffix == b"0":
                self._chunks = {key: value}
            else:
                self._chunks[key] = value
        return len(records) > 0

    def _assemble_model(self, offset: int, encoded_manifest: bytes) -> PublishedModel:
        manifest = decode_manifest(encoded_manifest, f"the manifest at offset {offset} of {self._topic}")
        data = b"".join(self._chunks.get(key, b"") for key in list_chunk_keys(manifest.retained_models[-1]))
        is_intact = hashlib.sha256(data).hexdigest() == manifest.sha256
        return PublishedModel(self._topic, offset, manifest, data if is_intact else None)

    def close(self) -> None:
        self._consumer.close()


def read_model(
    connection: ConnectionOptions, topics: Topics, version: int | None = None
) -> tuple[Checkpoint, Manifest]:
    """Return the group's model ``version``, by default the newest, and the newest manifest."""
    try:
        with closing(create_client(connection)) as client:
            if client.get_partition_count(topics.model_topic):
                with closing(ModelTopicReader(client, topics)) as reader:
                    if newest := reader.find_newest():
                        model = newest if version is None else reader.find_version(version, newest)
                        return model.load_checkpoint(), newest.manifest
    except AuthorizationError:
        raise InputError(f"Kafka denied access: grant Read on Topic {topics.model_topic}") from None
    raise InputError(f"the group {topics.group} has no model for {topics.topic}; check the topic and --group")
