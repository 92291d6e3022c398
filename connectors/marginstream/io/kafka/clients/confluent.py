"""Implements the client protocols with confluent-kafka."""

import logging
import re
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import filterfalse, repeat
from operator import itemgetter
from typing import Any

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from marginstream.io.errors import InputError
from marginstream.io.kafka.clients import defaults, errors
from marginstream.io.kafka.clients.connection import ConnectionOptions
from marginstream.io.kafka.clients.defaults import REQUEST_TIMEOUT_SECONDS
from marginstream.io.kafka.clients.protocols import (
    EARLIEST,
    LATEST,
    GroupOffsets,
    Headers,
    PartitionAssignment,
    PartitionOffsets,
)
from marginstream.io.kafka.clients.records import Records, group_by_partition
from marginstream.io.kafka.clients.timeout import call_with_timeout, create_timeout_error

# Short, so that closing a producer during an outage does not delay the retry or the exit.
_ABORT_TIMEOUT_SECONDS = 1.0
# Time for the client to report its own timeout, which names a cause, before the call is abandoned.
_TIMEOUT_GRACE_SECONDS = 1.0
_UNASSIGNED_PARTITION = -1
_CONSUMER_SETTINGS = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "isolation.level": "read_committed",
}
_DENIED_RESOURCE_TYPES: dict[int, errors.ResourceType] = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "Topic",
    KafkaError.GROUP_AUTHORIZATION_FAILED: "Group",
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: "TransactionalId",
}
_logger = logging.getLogger("librdkafka")
_logger.addHandler(logging.NullHandler())
_logger.propagate = False


class ConfluentClient:
    """Connects on construction, or raises `InputError` with the cause of the failure."""

    def __init__(self, connection: ConnectionOptions) -> None:
        self._default_settings = _build_default_settings(connection)
        self._user_settings = connection.client_settings
        self._recent_errors: deque[KafkaError] = deque(maxlen=8)
        self._admin = self._create_instance(AdminClient, {"error_cb": self._recent_errors.append})
        self._wait_until_connected(connection)

    def _wait_until_connected(self, connection: ConnectionOptions) -> None:
        deadline = time.monotonic() + defaults.CONNECT_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            with suppress(KafkaException):
                if self._admin.cluster_id(timeout=0.2):
                    return
            self._admin.poll(0)
            if any(error.code() == KafkaError._AUTHENTICATION for error in self._recent_errors):
                raise connection.create_login_error()
        causes = [error for error in self._recent_errors if error.code() != KafkaError._ALL_BROKERS_DOWN]
        if not causes:
            raise connection.create_connect_error("", is_certificate_error=False)
        raise connection.create_connect_error(
            re.sub(r"^\S+ | \(after \d+ms.*", "", causes[-1].str()),  # Omits the address and the duration.
            is_certificate_error=_is_certificate_error(causes[-1]),
        )

    def _create_instance(self, client_class: Any, settings: dict[str, Any]) -> Any:
        """Create a ``client_class`` with ``settings``. The user's override all others."""
        try:
            return client_class(self._default_settings | settings | self._user_settings)
        except KafkaException as error:
            raise InputError(f"confluent-kafka refuses its settings: {error.args[0].str()}") from None

    def get_partition_count(self, topic: str) -> int:
        self._admin.poll(0)  # Runs the callback that renews an OAuth token.
        with _translate_errors(topic):
            metadata = self._admin.list_topics(topic, timeout=REQUEST_TIMEOUT_SECONDS).topics[topic]
            if metadata.error and metadata.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise KafkaException(metadata.error)
            return len(metadata.partitions)

    def create_topic(self, topic: str, partition_count: int, config: dict[str, str]) -> None:
        request = [NewTopic(topic, partition_count, config=config)]
        with _translate_errors(topic):
            try:
                self._admin.create_topics(request, request_timeout=REQUEST_TIMEOUT_SECONDS)[topic].result()
            except KafkaException as error:
                if error.args[0].code() < 0:  # Negative codes are the client's own errors.
                    raise
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise InputError(error.args[0].str()) from None

    def get_topic_config(self, topic: str) -> dict[str, str]:
        request = [ConfigResource("topic", topic)]
        with suppress(errors.AuthorizationError), _translate_errors(topic):
            futures = self._admin.describe_configs(request, request_timeout=REQUEST_TIMEOUT_SECONDS)
            (future,) = futures.values()
            return {name: entry.value for name, entry in future.result().items()}
        return {}

    def list_offsets(
        self, topic: str, partitions: Iterable[int], timestamp_ms: int, *, read_committed: bool = True
    ) -> PartitionOffsets:
        self._admin.poll(0)  # Runs the callback that renews an OAuth token.
        named_specs = {EARLIEST: OffsetSpec.earliest(), LATEST: OffsetSpec.latest()}
        spec = named_specs.get(timestamp_ms) or OffsetSpec.for_timestamp(timestamp_ms)
        request = {TopicPartition(topic, partition): spec for partition in partitions}
        isolation_level = IsolationLevel.READ_COMMITTED if read_committed else IsolationLevel.READ_UNCOMMITTED
        with _translate_errors(topic):
            futures = self._admin.list_offsets(
                request, isolation_level=isolation_level, request_timeout=REQUEST_TIMEOUT_SECONDS
            )
            offsets = {key.partition: future.result().offset for key, future in futures.items()}
        return {partition: offset for partition, offset in offsets.items() if offset >= 0}

    def create_consumer(self, group: str, topic: str) -> _Consumer:
        settings = {"group.id": group, "auto.offset.reset": "error", "enable.partition.eof": True}
        return _Consumer(self._create_instance(Consumer, _CONSUMER_SETTINGS | settings), topic)

    def create_group_member(self, group: str, topic: str) -> _GroupMember:
        return _GroupMember(self._create_instance(Consumer, _CONSUMER_SETTINGS | {"group.id": group}), topic)

    def create_producer(
        self, transactional_id: str | None, batch_bytes: int = defaults.PRODUCER_BATCH_BYTES
    ) -> _Producer:
        failed_deliveries: list[Any] = []
        settings = {
            "batch.size": batch_bytes,
            "enable.idempotence": True,
            "on_delivery": lambda *report: failed_deliveries.append(report),
            "delivery.report.only.error": True,
        }
        if transactional_id:
            settings["transactional.id"] = transactional_id
        producer = self._create_instance(Producer, settings)
        if transactional_id:
            with _translate_errors():
                # Connect first: without a connection, init_transactions backs off for half a second.
                producer.cluster_id(REQUEST_TIMEOUT_SECONDS)
            _init_transactions(producer)
        timeout_ms = float((self._default_settings | self._user_settings)["transaction.timeout.ms"])
        return _Producer(producer, failed_deliveries, max(timeout_ms / 1000, REQUEST_TIMEOUT_SECONDS))

    def close(self) -> None:
        del self._admin


class _Consumer:
    def __init__(self, consumer: Consumer, topic: str) -> None:
        self._consumer, self._topic = consumer, topic
        self._positions: PartitionOffsets = {}  # The client's own positions are stale after a seek.

    def assign(self, offsets: PartitionOffsets) -> None:
        self._positions = dict(offsets)
        with _translate_errors(self._topic):
            self._consumer.assign([TopicPartition(self._topic, *item) for item in offsets.items()])

    def seek(self, partition: int, offset: int) -> None:
        self._positions[partition] = offset
        with _translate_errors(self._topic):
            self._consumer.seek(TopicPartition(self._topic, partition, offset))

    def poll(self, timeout_seconds: float) -> Records:
        with _translate_errors(self._topic):
            messages: list[Any] = self._consumer.consume(defaults.POLL_RECORDS, timeout_seconds)
            error_events = list(filter(Message.error, messages))
            for event in error_events:
                if event.error().code() == KafkaError._PARTITION_EOF:
                    self._advance_position(event.partition(), event.offset())
                elif event.error().code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # It uses no group.
                    raise KafkaException(event.error())
        if error_events:
            messages = list(filterfalse(Message.error, messages))
        records = Records.from_columns(
            len(messages),
            map(Message.partition, messages),
            map(Message.offset, messages),
            map(itemgetter(1), map(Message.timestamp, messages)),
            map(Message.key, messages),
            map(Message.value, messages),
        )
        for partition, indices in group_by_partition(records):
            self._advance_position(partition, int(records.offset[indices[-1]]) + 1)
        return records

    def _advance_position(self, partition: int, offset: int) -> None:
        self._positions[partition] = max(self._positions[partition], offset)

    def get_position(self, partition: int) -> int:
        return self._positions[partition]

    def get_high_watermark(self, partition: int) -> int | None:
        _, high = self._consumer.get_watermark_offsets(TopicPartition(self._topic, partition), cached=True)
        return None if high < 0 else high

    def set_paused(self, partition: int, is_paused: bool) -> None:
        topic_partitions = [TopicPartition(self._topic, partition)]
        (self._consumer.pause if is_paused else self._consumer.resume)(topic_partitions)

    def close(self) -> None:
        self._consumer.close()


class _GroupMember:
    def __init__(self, consumer: Consumer, topic: str) -> None:
        self.assignment: PartitionAssignment | None = None
        self._consumer, self._topic = consumer, topic
        consumer.subscribe(
            [topic], on_assign=self._on_assign, on_revoke=self._on_revoke, on_lost=self._on_revoke
        )

    def _on_assign(self, consumer: Consumer, assigned: list[TopicPartition]) -> None:
        consumer.assign([TopicPartition(entry.topic, entry.partition, LATEST) for entry in assigned])
        consumer.pause(assigned)
        partitions = frozenset(entry.partition for entry in assigned)
        self.assignment = PartitionAssignment(partitions, consumer.consumer_group_metadata())

    def _on_revoke(self, consumer: Consumer, revoked: list[TopicPartition]) -> None:
        self.assignment = None

    def poll(self, timeout_seconds: float) -> None:
        with _translate_errors(self._topic):
            if (message := self._consumer.poll(timeout_seconds)) is not None:
                _raise_if_error(message.error())

    def get_committed_offsets(self, topic: str, partitions: Iterable[int]) -> PartitionOffsets:
        with _translate_errors(topic):
            request = [TopicPartition(topic, partition) for partition in partitions]
            entries = self._consumer.committed(request, REQUEST_TIMEOUT_SECONDS)
            for entry in entries:
                _raise_if_error(entry.error)
        return {entry.partition: entry.offset for entry in entries if entry.offset >= 0}

    def commit_offsets(self, offsets: GroupOffsets) -> None:
        with _translate_errors():
            for entry in self._consumer.commit(offsets=_convert_offsets(offsets), asynchronous=False):
                _raise_if_error(entry.error)

    def close(self) -> None:
        with suppress(KafkaException):
            self._consumer.close()


class _Producer:
    """``failed_deliveries`` is the list to which ``producer`` appends each failed (error, message)."""

    def __init__(self, producer: Producer, failed_deliveries: list[Any], timeout_seconds: float) -> None:
        self._producer, self._failed_deliveries = producer, failed_deliveries
        self._timeout_seconds = timeout_seconds
        self._is_in_transaction = False

    def begin_transaction(self) -> None:
        with _translate_errors():
            self._producer.begin_transaction()
        self._is_in_transaction = True

    def send(
        self,
        topic: str,
        partition: int | None,
        keys: Sequence[bytes | None],
        values: Sequence[bytes | None],
        headers: Headers | None = None,
    ) -> None:
        produce: Any = self._producer.produce
        produce = partial(produce, headers=headers) if headers else produce
        partitions = repeat(_UNASSIGNED_PARTITION if partition is None else partition)
        try:
            deque(map(produce, repeat(topic), values, keys, partitions), maxlen=0)  # Runs the loop in C.
        except KafkaException:
            self._raise_delivery_error()
            with _translate_errors(topic):
                raise

    def _raise_delivery_error(self) -> None:
        """Raise the error of the first failed send, if any."""
        with _translate_errors():
            self._producer.poll(0)
        for error, message in self._failed_deliveries:
            with _translate_errors(message.topic()):
                _raise_if_error(error)

    def flush(self) -> None:
        # After a failure in a transaction the other messages stay queued, so one long flush would time out.
        deadline = time.monotonic() + self._timeout_seconds
        with _translate_errors():
            while self._producer.flush(0.05):
                self._raise_delivery_error()
                if time.monotonic() > deadline:
                    raise create_timeout_error("Produce", self._timeout_seconds)
        self._raise_delivery_error()

    def commit_transaction(self, offsets: GroupOffsets, assignment: PartitionAssignment) -> None:
        self.flush()
        send_offsets = partial(
            self._producer.send_offsets_to_transaction, _convert_offsets(offsets), assignment.group_metadata
        )
        with _translate_errors():
            _run_transaction_step("TxnOffsetCommit", self._timeout_seconds, send_offsets)
            _run_transaction_step("EndTxn", self._timeout_seconds, self._producer.commit_transaction)
        self._is_in_transaction = False

    def close(self) -> None:
        with suppress(KafkaException, errors.RetriableError):
            if self._is_in_transaction:
                _run_transaction_step("EndTxn", _ABORT_TIMEOUT_SECONDS, self._producer.abort_transaction)
        self._producer.purge(blocking=False)
        del self._producer


def _build_default_settings(connection: ConnectionOptions) -> dict[str, Any]:
    credentials = {
        "ssl.ca.location": connection.tls_ca,
        "ssl.certificate.location": connection.tls_cert,
        "ssl.key.location": connection.tls_cert and (connection.tls_key or connection.tls_cert),
        "sasl.mechanism": connection.mechanism,
        "sasl.username": connection.username,
        "sasl.password": connection.username and connection.password,
    }
    settings: dict[str, Any] = {
        **defaults.COMMON_SETTINGS,
        **{name: str(value) for name, value in credentials.items() if value},
        "bootstrap.servers": ",".join(connection.brokers),
        "security.protocol": connection.security_protocol,
        "allow.auto.create.topics": False,
        "enable.metrics.push": False,
        "fetch.wait.max.ms": defaults.FETCH_MAX_WAIT_MS,
        "fetch.queue.backoff.ms": 10,
        "message.max.bytes": defaults.MAX_MESSAGE_BYTES,
        "queue.buffering.max.messages": 0,  # No limit: each commit empties the queue.
        "socket.nagle.disable": True,
        "retry.backoff.ms": 20,
        "partitioner": "murmur2_random",  # The partitioner of the Java client and kafka-python.
        "logger": _logger,
    }
    if connection.token_provider:
        settings["oauth_cb"] = lambda _: connection.fetch_token()
    return settings


def _is_certificate_error(error: KafkaError) -> bool:
    """Whether the client failed to verify the broker's certificate. It only selects an error's hint.

    librdkafka gives every TLS failure the code ``_SSL``, so only OpenSSL's message identifies this one.
    """
    return "certificate verify failed" in error.str()


def _init_transactions(producer: Producer) -> None:
    """Acquire a producer id and epoch, or raise `TransactionsUnsupportedError` if no broker has that API."""
    with _translate_errors():
        try:
            _run_transaction_step("InitProducerId", REQUEST_TIMEOUT_SECONDS, producer.init_transactions)
        except KafkaException as error:
            if error.args[0].code() == KafkaError._UNSUPPORTED_FEATURE:
                raise errors.TransactionsUnsupportedError(error.args[0].str()) from error
            raise


def _run_transaction_step(operation: str, timeout_seconds: float, function: Callable[[float], None]) -> None:
    """Call ``function(timeout_seconds)`` and enforce the timeout, which it may ignore if a broker dies."""
    call_with_timeout(operation, timeout_seconds + _TIMEOUT_GRACE_SECONDS, partial(function, timeout_seconds))


@contextmanager
def _translate_errors(topic: str | None = None) -> Iterator[None]:
    """Re-raise the client's errors as those of `errors`. ``topic`` is named if access to it is denied."""
    try:
        yield
    except KafkaException as error:
        code, message = error.args[0].code(), error.args[0].str()
        if resource_type := _DENIED_RESOURCE_TYPES.get(code):
            resource_name = topic if resource_type == "Topic" else None
            raise errors.AuthorizationError(resource_type, resource_name) from error
        if code in (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE):
            raise errors.MessageTooLargeError(message) from error
        if code in (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION):
            raise errors.OffsetOutOfRangeError(message) from error
        raise errors.RetriableError(message) from error


def _raise_if_error(error: KafkaError | None) -> None:
    if error is not None:
        raise KafkaException(error)


def _convert_offsets(offsets: GroupOffsets) -> list[TopicPartition]:
    return [TopicPartition(*key, offset) for key, offset in offsets.items()]
