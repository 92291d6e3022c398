"""Every use of kafka-python's private attributes. Because of them, its version has an upper bound."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from kafka import KafkaConsumer, KafkaProducer, TopicPartition, errors

from marginstream.io.kafka.clients.record_format import (
    MAX_RECORD_OVERHEAD_BYTES,
    NULL_KEY_LENGTH,
    VARINT_LIMIT,
    encode_records,
)

# Stands for the size of a record that `encode_records` cannot encode, so that it fits no record batch.
_OVERSIZED_BYTES = 1 << 32


def disable_batch_splitting(producer: KafkaProducer) -> None:
    """Make an oversized record batch fail: ``flush`` and the futures would miss the parts of a split."""
    producer._sender._can_split = lambda *_: False


def disable_epoch_bump(producer: KafkaProducer) -> None:
    """Keep a fenced transactional producer from taking a new epoch, which would fence its successor."""
    producer._transaction_manager._supports_epoch_bump = lambda: False


def force_close_sender(producer: KafkaProducer) -> None:
    """Stop the sender thread. ``close`` flushes first, and leaves the thread running if that times out."""
    producer._sender.force_close()


def request_rejoin(consumer: KafkaConsumer) -> None:
    """Make the next poll continue a rejoin. One that new metadata started is lost if a poll times out."""
    consumer._coordinator.request_rejoin()


def send_many(
    producer: KafkaProducer, topic: str, partition: int, keys: Sequence[bytes | None], values: Sequence[bytes]
) -> list[Any]:
    """Send records in order, and return futures that together cover all of them.

    ``producer.send`` costs ten times as much per record as the model does, so only the first record of each
    record batch goes through it. That opens the batch, adds the partition to the transaction and returns the
    batch's future. The following records are encoded together and appended to the batch's buffer.
    """
    key_lengths = np.fromiter(
        (NULL_KEY_LENGTH if key is None else len(key) for key in keys), np.int64, len(keys)
    )
    value_lengths = np.fromiter(map(len, values), np.int64, len(values))
    sizes = np.maximum(key_lengths, 0) + value_lengths + MAX_RECORD_OVERHEAD_BYTES
    cumulative_sizes = np.cumsum(np.where(sizes < VARINT_LIMIT, sizes, _OVERSIZED_BYTES))
    accumulator, topic_partition = producer._accumulator, TopicPartition(topic, partition)
    futures, start = [], 0
    while start < len(values):
        futures.append(producer.send(topic, values[start], keys[start], None, partition))
        start += 1
        with accumulator._tp_lock(topic_partition):
            queue = accumulator._batches[topic_partition]
            if not queue or queue[-1].records._closed:  # The sender thread has already taken the batch.
                continue
            batch = queue[-1].records
            builder, offset_delta = batch._builder, batch.next_offset()
            free_bytes = builder._batch_size - builder.size()
            stop = int(np.searchsorted(cumulative_sizes, cumulative_sizes[start - 1] + free_bytes, "right"))
            stop = min(stop, start + VARINT_LIMIT - offset_delta)
            if stop > start:
                span = slice(start, stop)
                builder._buffer += encode_records(
                    offset_delta, keys[span], values[span], key_lengths[span], value_lengths[span]
                )
                batch.skip(stop - start)
                builder._num_records, builder._last_offset = batch.next_offset(), batch.next_offset() - 1
                start = stop
    return futures


class BootstrapLogHandler(logging.Handler):
    """Captures why the bootstrap connection fails, which kafka-python only logs.

    A log record is identified by the function that emits it and the types of its arguments. With
    ``uses_sasl``, the handler aborts the bootstrap at a refused login, which the client would retry.
    """

    def __init__(self, *, uses_sasl: bool) -> None:
        super().__init__()
        self.last_error: Exception | None = None
        self._uses_sasl = uses_sasl
        self._has_api_versions = False

    def emit(self, record: logging.LogRecord) -> None:
        args: Any = record.args
        if record.funcName == "connection_lost":
            self._has_api_versions = args[0].broker_version_data is not None
        elif record.funcName == "_do_bootstrap" and len(args) > 1 and isinstance(args[1], Exception):
            self.last_error = args[1]
            # SASL follows ApiVersions. The client drops a refusal that arrives together with the disconnect.
            is_timeout = isinstance(self.last_error, errors.RequestTimedOutError)
            if self._uses_sasl and self._has_api_versions and not is_timeout:
                raise errors.SaslAuthenticationFailedError
