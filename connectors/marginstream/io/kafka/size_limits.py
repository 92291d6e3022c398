"""The message size limits that a worker has inferred for the topics that it writes."""

from dataclasses import dataclass

from marginstream.io.kafka.clients.defaults import PRODUCER_BATCH_BYTES

# A topic that refuses record batches of this size is misconfigured.
_MIN_BATCH_BYTES = 2048


@dataclass
class SizeLimits:
    """Record batch and record size limits in bytes, reduced after each `MessageTooLargeError`.

    Reading ``max.message.bytes`` would need the DescribeConfigs ACL on every topic.
    """

    batch_bytes: int = PRODUCER_BATCH_BYTES
    record_bytes: int | None = None
    """The maximum size of a record's key and value, or None while no record has been refused."""

    @property
    def chunk_bytes(self) -> int:
        """The size of a model's chunks, which leaves room for the key and the batch header."""
        return self.batch_bytes * 15 // 16

    def reduce_limits(self, largest_record_bytes: int) -> None:
        """Lower one limit after a refused commit whose largest output record had this size."""
        if largest_record_bytes > self.batch_bytes:
            self.record_bytes = largest_record_bytes * 9 // 10
        elif self.batch_bytes > _MIN_BATCH_BYTES:
            self.batch_bytes //= 2
        else:
            raise RuntimeError(
                f"Kafka refuses record batches of {self.batch_bytes} bytes; "
                "raise the topics' max.message.bytes"
            )


def get_record_size(key: bytes | None, value: bytes | None) -> int:
    return len(key or b"") + len(value or b"")
