"""Encodes many records at once in Kafka's record format, version 2."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from kafka.record.util import encode_varint
from numpy.typing import NDArray

# Lengths and offset deltas below this fit a zigzag varint of two bytes, and are looked up in a table.
VARINT_LIMIT = 1 << 13
# A record's maximum size beyond its key and value: four varints of two bytes, and three single bytes.
MAX_RECORD_OVERHEAD_BYTES = 4 * 2 + 3
NULL_KEY_LENGTH = -1
_MIN_TWO_BYTE_VARINT = 64


def encode_records(
    first_offset_delta: int,
    keys: Sequence[bytes | None],
    values: Sequence[bytes],
    key_lengths: NDArray[np.int64],
    value_lengths: NDArray[np.int64],
) -> bytes:
    """Encode consecutive records of a record batch, with no headers and a timestamp delta of 0.

    Each is its length, attributes, timestamp delta, offset delta, key, value and header count. Record lengths
    and offset deltas must be below `VARINT_LIMIT`. ``key_lengths`` has `NULL_KEY_LENGTH` for a null key.
    """
    varints = _get_varint_table()
    offset_deltas = np.arange(first_offset_delta, first_offset_delta + len(values))
    two_byte_counts = (
        (offset_deltas >= _MIN_TWO_BYTE_VARINT).astype(np.int64)
        + (key_lengths >= _MIN_TWO_BYTE_VARINT)
        + (value_lengths >= _MIN_TWO_BYTE_VARINT)
    )
    record_lengths = 6 + two_byte_counts + np.maximum(key_lengths, 0) + value_lengths
    parts = [b"\0"] * (8 * len(values))
    parts[0::8] = varints[record_lengths].tolist()
    parts[1::8] = [b"\0\0"] * len(values)
    parts[2::8] = varints[offset_deltas].tolist()
    parts[3::8] = varints[key_lengths].tolist()
    parts[4::8] = [key or b"" for key in keys]
    parts[5::8] = varints[value_lengths].tolist()
    parts[6::8] = values
    return b"".join(parts)


@cache
def _get_varint_table() -> NDArray[np.object_]:
    """Return each number's encoding at that index, so that the encoding of -1 is last."""
    table = np.empty(VARINT_LIMIT + 1, object)
    for number in range(NULL_KEY_LENGTH, VARINT_LIMIT):
        encode_varint(number, (encoded := bytearray()).append)
        table[number] = bytes(encoded)
    return table
