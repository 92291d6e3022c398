"""Implements the client protocols with kafka-python."""

import json
import logging
import ssl
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import Any, cast

import kafka
from kafka import TopicPartition
from kafka import errors as kafka_errors
from kafka.admin import ConfigResource
from kafka.net.sasl.oauth import AbstractTokenProvider

from marginstream.io.errors import InputError
from marginstream.io.kafka.clients import defaults, errors
from marginstream.io.kafka.clients import kafka_python_internals as internals
from marginstream.io.kafka.clients.connection import ConnectionOptions
from marginstream.io.kafka.clients.protocols import (
    GroupOffsets,
    Headers,
    PartitionAssignment,
    PartitionOffsets,
)
from marginstream.io.kafka.clients.records import Records
from marginstream.io.kafka.clients.timeout import call_with_timeout

_REQUEST_TIMEOUT_MS = int(defaults.REQUEST_TIMEOUT_SECONDS * 1000)
# Short, so that closing a session's clients during an outage does not delay the retry or the exit.
_CLOSE_TIMEOUT_SECONDS = 1.0
# Fewer records than this are faster to send one at a time.
_MIN_BULK_RECORDS = 8
_CLIENT_CLASSES = (kafka.KafkaAdminClient, kafka.KafkaConsumer, kafka.KafkaProducer)
_RECORD_FIELD_GETTERS = [attrgetter(name) for name in ("partition", "offset", "timestamp", "key", "value")]
_CONSUMER_SETTINGS = {"enable_auto_commit": False, "isolation_level": "read_committed"}
_DENIED_RESOURCE_TYPES: dict[type, errors.ResourceType] = {
    kafka_errors.TopicAuthorizationFailedError: "Topic",
    kafka_errors.GroupAuthorizationFailedError: "Group",
    kafka_errors.TransactionalIdAuthorizationFailedError: "TransactionalId",
}


class KafkaPythonClient:
    """Connects on construction, or raises `InputError` with the cause of the failure."""

    def __init__(self, connection: ConnectionOptions) -> None:
        self._default_settings = _build_default_settings(connection)
        overrides = {name.replace(".", "_"): text for name, text in connection.client_settings.items()}
        self._user_settings = {name: _parse_setting(name, text) for name, text in overrides.items()}
        self._admin = self._connect_admin(connection)

    def _connect_admin(self, connection: ConnectionOptions) -> Any:
        logger = logging.getLogger("kafka")
        logger.propagate = False
        logger.setLevel(logging.WARNING)  # Below this level, the client logs its settings, including secrets.
        handler = internals.BootstrapLogHandler(uses_sasl=connection.mechanism is not None)
        logger.addHandler(handler)
        try:
            return self._create_instance(kafka.KafkaAdminClient)
        except kafka_errors.SaslAuthenticationFailedError:
            raise connection.create_login_error() from None
        except (kafka_errors.KafkaError, OSError) as error:
            cause = handler.last_error or error
            raise connection.create_connect_error(
                str(cause).removeprefix("KafkaConnectionError: "),
                is_certificate_error=isinstance(cause.__context__, ssl.SSLCertVerificationError),
            ) from None
        finally:
            logger.removeHandler(handler)

    def _create_instance(self, client_class: Any, **settings: Any) -> Any:
        """Create a ``client_class`` with the settings that it accepts. The user's override all others."""
        merged = self._default_settings | settings | self._user_settings
        if "group_id" not in merged:
            merged.pop("group_instance_id", None)
        accepted = {name: value for name, value in merged.items() if name in client_class.DEFAULT_CONFIG}
        try:
            return client_class(**accepted)
        except (kafka_errors.KafkaConfigurationError, ValueError) as error:
            raise InputError(f"kafka-python refuses its settings: {error}") from None

    def get_partition_count(self, topic: str) -> int:
        with _translate_errors(topic):
            (description,) = _send_request("Metadata", lambda: self._admin.describe_topics([topic]))
            error_type = kafka_errors.for_code(description["error_code"])
            if error_type not in (kafka_errors.NoError, kafka_errors.UnknownTopicOrPartitionError):
                raise error_type()
            return len(description["partitions"])

    def create_topic(self, topic: str, partition_count: int, config: dict[str, str]) -> None:
        request = {topic: {"num_partitions": partition_count, "configs": config}}
        with _translate_errors(topic):
            response = _send_request(
                "CreateTopics", lambda: self._admin.create_topics(request, raise_errors=False)
            )
        (result,) = response["topics"]
        error_type = kafka_errors.for_code(result["error_code"])
        if error_type not in (kafka_errors.NoError, kafka_errors.TopicAlreadyExistsError):
            raise InputError(result["error_message"] or error_type.__name__)

    def get_topic_config(self, topic: str) -> dict[str, str]:
        request = [ConfigResource("topic", topic)]
        with _translate_errors(topic):
            response = _send_request(
                "DescribeConfigs", lambda: self._admin.describe_configs(request, False, "all")
            )
        return {name: entry["value"] for name, entry in response["topic"][topic].items()}

    def list_offsets(
        self, topic: str, partitions: Iterable[int], timestamp_ms: int, *, read_committed: bool = True
    ) -> PartitionOffsets:
        request = {TopicPartition(topic, partition): timestamp_ms for partition in partitions}
        isolation_level = "read_committed" if read_committed else "read_uncommitted"
        with _translate_errors(topic):
            response = _send_request(
                "ListOffsets", lambda: self._admin.list_partition_offsets(request, isolation_level)
            )
        return {key.partition: entry.offset for key, entry in response.items() if entry.offset >= 0}

    def create_consumer(self, group: str, topic: str) -> _Consumer:
        with _translate_errors(topic):
            consumer = self._create_instance(
                kafka.KafkaConsumer, **_CONSUMER_SETTINGS, auto_offset_reset="none"
            )
            return _Consumer(consumer, topic)

    def create_group_member(self, group: str, topic: str) -> _GroupMember:
        with _translate_errors(topic):
            consumer = self._create_instance(kafka.KafkaConsumer, **_CONSUMER_SETTINGS, group_id=group)
            return _GroupMember(consumer, topic)

    def create_producer(
        self, transactional_id: str | None, batch_bytes: int = defaults.PRODUCER_BATCH_BYTES
    ) -> _Producer:
        with _translate_errors():
            kafka_producer = self._create_instance(
                kafka.KafkaProducer, transactional_id=transactional_id, batch_size=batch_bytes
            )
        producer = _Producer(kafka_producer)
        if transactional_id:
            try:
                with _translate_errors():
                    kafka_producer.init_transactions()
            except Exception as error:
                producer.close()
                if isinstance(error.__cause__, kafka_errors.UnsupportedVersionError):
                    raise errors.TransactionsUnsupportedError(str(error)) from error
                raise
        return producer

    def close(self) -> None:
        _run_cleanup(self._admin.close)


class _Consumer:
    def __init__(self, consumer: kafka.KafkaConsumer, topic: str) -> None:
        self._consumer, self._topic = consumer, topic

    def assign(self, offsets: PartitionOffsets) -> None:
        self._consumer.assign([TopicPartition(self._topic, partition) for partition in offsets])
        for partition, offset in offsets.items():
            self.seek(partition, offset)

    def seek(self, partition: int, offset: int) -> None:
        self._consumer.seek(TopicPartition(self._topic, partition), offset)

    def poll(self, timeout_seconds: float) -> Records:
        with _translate_errors(self._topic):
            records = list(chain.from_iterable(self._consumer.poll(timeout_seconds * 1000).values()))
        return Records.from_columns(len(records), *(map(getter, records) for getter in _RECORD_FIELD_GETTERS))

    def get_position(self, partition: int) -> int:
        with _translate_errors(self._topic):
            return self._consumer.position(TopicPartition(self._topic, partition), timeout_ms=0)

    def get_high_watermark(self, partition: int) -> int | None:
        return self._consumer.highwater(TopicPartition(self._topic, partition))

    def set_paused(self, partition: int, is_paused: bool) -> None:
        (self._consumer.pause if is_paused else self._consumer.resume)(TopicPartition(self._topic, partition))

    def close(self) -> None:
        _run_cleanup(self._consumer.close)


class _GroupMember(kafka.ConsumerRebalanceListener):
    def __init__(self, consumer: kafka.KafkaConsumer, topic: str) -> None:
        self.assignment: PartitionAssignment | None = None
        self._consumer, self._topic = consumer, topic
        consumer.subscribe([topic], listener=self)

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        for topic_partition in assigned:
            self._consumer.seek(topic_partition, 0)
            self._consumer.pause(topic_partition)
        partitions = frozenset(topic_partition.partition for topic_partition in assigned)
        self.assignment = PartitionAssignment(partitions, self._consumer.group_metadata())

    def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        self.assignment = None
        internals.request_rejoin(self._consumer)

    def poll(self, timeout_seconds: float) -> None:
        with _translate_errors(self._topic):
            self._consumer.poll(timeout_seconds * 1000)

    def get_committed_offsets(self, topic: str, partitions: Iterable[int]) -> PartitionOffsets:
        get_offset = partial(self._consumer.committed, timeout_ms=_REQUEST_TIMEOUT_MS)
        with _translate_errors(topic):
            offsets = {partition: get_offset(TopicPartition(topic, partition)) for partition in partitions}
        return {partition: offset for partition, offset in offsets.items() if offset is not None}

    def commit_offsets(self, offsets: GroupOffsets) -> None:
        with _translate_errors():
            self._consumer.commit(_convert_offsets(offsets), timeout_ms=_REQUEST_TIMEOUT_MS)

    def close(self) -> None:
        _run_cleanup(self._consumer.close)


class _Producer:
    def __init__(self, producer: kafka.KafkaProducer) -> None:
        self._producer = producer
        internals.disable_batch_splitting(producer)
        if producer.config["transactional_id"]:
            internals.disable_epoch_bump(producer)
        transaction_timeout_seconds = producer.config["transaction_timeout_ms"] / 1000
        self._timeout_seconds = max(defaults.REQUEST_TIMEOUT_SECONDS, transaction_timeout_seconds)
        self._unchecked_sends: list[tuple[str, list[Any]]] = []
        """The topic and the futures of each `send` since the last check for delivery errors."""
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
        with _translate_errors(topic):
            try:
                if partition is None or headers or len(values) < _MIN_BULK_RECORDS or None in values:
                    send_one = partial(self._producer.send, topic, headers=headers, partition=partition)
                    futures = list(map(send_one, values, keys, strict=False))
                else:
                    non_null_values = cast(Sequence[bytes], values)
                    futures = internals.send_many(self._producer, topic, partition, keys, non_null_values)
            except kafka_errors.KafkaError:
                self._raise_delivery_error()
                raise
        self._unchecked_sends.append((topic, futures))

    def _raise_delivery_error(self) -> None:
        """Raise the error of the first failed send, if any. The client's ``flush`` does not report it."""
        sends, self._unchecked_sends = self._unchecked_sends, []
        for topic, futures in sends:
            for error in filter(None, map(attrgetter("exception"), futures)):
                with _translate_errors(topic):
                    raise error

    def flush(self) -> None:
        with _translate_errors():
            self._producer.flush(self._timeout_seconds)
        self._raise_delivery_error()

    def commit_transaction(self, offsets: GroupOffsets, assignment: PartitionAssignment) -> None:
        def send_offsets_and_commit() -> None:
            self._producer.send_offsets_to_transaction(_convert_offsets(offsets), assignment.group_metadata)
            self._producer.commit_transaction()

        self.flush()
        with _translate_errors():
            call_with_timeout("TxnOffsetCommit or EndTxn", self._timeout_seconds, send_offsets_and_commit)
        self._is_in_transaction = False

    def close(self) -> None:
        if self._is_in_transaction:
            _run_cleanup(self._producer.abort_transaction)
        internals.force_close_sender(self._producer)
        _run_cleanup(partial(self._producer.close, 0))


class _TokenProvider(AbstractTokenProvider):
    def __init__(self, connection: ConnectionOptions) -> None:
        self._connection = connection

    def token(self) -> str:
        return self._connection.fetch_token()[0]


def _build_default_settings(connection: ConnectionOptions) -> dict[str, Any]:
    return {name.replace(".", "_"): value for name, value in defaults.COMMON_SETTINGS.items()} | {
        "bootstrap_servers": list(connection.brokers),
        "bootstrap_timeout_ms": int(defaults.CONNECT_TIMEOUT_SECONDS * 1000),
        "security_protocol": connection.security_protocol,
        "ssl_cafile": connection.tls_ca,
        "ssl_certfile": connection.tls_cert,
        "ssl_keyfile": connection.tls_key,
        "sasl_mechanism": connection.mechanism,
        "sasl_plain_username": connection.username,
        "sasl_plain_password": connection.password,
        "sasl_oauth_token_provider": _TokenProvider(connection),
        "allow_auto_create_topics": False,
        "metrics_enabled": False,
        "fetch_max_wait_ms": defaults.FETCH_MAX_WAIT_MS,
        # A poll must consume a whole fetch response, since only that updates every high watermark.
        "max_poll_records": 200_000,
        "fetch_max_bytes": defaults.MAX_MESSAGE_BYTES,
        "max_request_size": defaults.MAX_MESSAGE_BYTES,
        "max_block_ms": _REQUEST_TIMEOUT_MS,
        "retry_backoff_ms": 20,
    }


def _parse_setting(name: str, text: str) -> Any:
    """Convert the ``text`` of a ``-X`` option to the type of the setting's default value."""
    default_values = [cls.DEFAULT_CONFIG[name] for cls in _CLIENT_CLASSES if name in cls.DEFAULT_CONFIG]
    if not default_values:
        raise InputError(f"kafka-python has no setting {name}")
    if name == "compression_type" and text == "none":
        return None
    if isinstance(default_values[0], int | float) or name.endswith("_bytes"):
        try:
            return json.loads(text.lower())
        except ValueError:
            raise InputError(f"the client setting {name} takes a number, or true or false") from None
    return text


@contextmanager
def _translate_errors(topic: str | None = None) -> Iterator[None]:
    """Re-raise the client's errors as those of `errors`. ``topic`` is named if access to it is denied."""
    try:
        yield
    except (kafka_errors.KafkaError, OSError) as error:
        cause = error.__cause__ or error
        if resource_type := _DENIED_RESOURCE_TYPES.get(type(cause)):
            resource_name = topic if resource_type == "Topic" else None
            raise errors.AuthorizationError(resource_type, resource_name) from error
        if isinstance(cause, kafka_errors.MessageSizeTooLargeError | kafka_errors.RecordListTooLargeError):
            raise errors.MessageTooLargeError(str(cause)) from error
        if isinstance(cause, kafka_errors.OffsetOutOfRangeError | kafka_errors.LogTruncationError):
            raise errors.OffsetOutOfRangeError(str(cause)) from error
        if isinstance(cause, kafka_errors.SaslAuthenticationFailedError):
            raise RuntimeError("Kafka no longer accepts the SASL login") from error
        raise errors.RetriableError(str(error) or type(error).__name__) from error


def _send_request(operation: str, function: Callable[[], Any]) -> Any:
    return call_with_timeout(operation, defaults.REQUEST_TIMEOUT_SECONDS, function)


def _run_cleanup(function: Callable[[], None]) -> None:
    """Call a close or an abort, and ignore its failure or timeout."""
    with suppress(errors.RetriableError, kafka_errors.KafkaError):
        call_with_timeout("close", _CLOSE_TIMEOUT_SECONDS, function)


def _convert_offsets(offsets: GroupOffsets) -> dict[TopicPartition, kafka.OffsetAndMetadata]:
    return {TopicPartition(*key): kafka.OffsetAndMetadata(offset) for key, offset in offsets.items()}
