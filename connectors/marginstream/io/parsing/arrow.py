"""Conversions between Python, numpy and Arrow.

``pa.array``, ``pa.scalar`` and ``to_numpy`` import pandas where it is installed, which takes longer than a
small replay. These functions use the underlying buffers instead.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]


def from_numpy(values: NDArray[Any]) -> pa.Array:
    """Convert a one-dimensional array of numbers or booleans to Arrow."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(data)])


def from_strings(texts: Sequence[str | None]) -> pa.Array:
    """Convert strings to Arrow, with null for None."""
    encoded = [text.encode(errors="replace") if text else b"" for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    validity = np.packbits(np.array([text is not None for text in texts], bool), bitorder="little")
    buffers = [pa.py_buffer(data) for data in (validity, offsets, b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


def make_scalar(text: str) -> pa.Scalar:
    """Return a string scalar for ``pyarrow.compute``."""
    return from_strings([text])[0]


def to_numpy(array: pa.Array, dtype: type[np.generic], fill_value: float = 0) -> NDArray[Any]:
    """Convert Arrow numbers to numpy, with ``fill_value`` for null. The result may be a read-only view."""
    if not len(array):
        return np.empty(0, dtype)
    arrow_type = pa.from_numpy_dtype(dtype)
    array = array if array.type == arrow_type else array.cast(arrow_type, safe=False)
    values = np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]
    return np.where(to_mask(array.is_valid()), values, fill_value) if array.null_count else values


def to_mask(array: pa.Array) -> Mask:
    """Convert Arrow booleans to numpy, with False for null."""
    return to_numpy(array, np.uint8).astype(bool)


def match_regex(texts: pa.Array, pattern: str) -> Mask:
    """Return which of ``texts`` contain a match of the RE2 expression ``pattern``."""
    return to_mask(pc.match_substring_regex(texts, pattern))


def factorize_strings(texts: pa.Array) -> tuple[list[str], Indices]:
    """Return the unique strings in order of appearance, and each row's index into them.

    A null row has the index after the last string, so a caller can append the value that it uses for null.

    >>> unique_texts, indices = factorize_strings(from_strings(["b", None, "a", "b"]))
    >>> unique_texts, indices.tolist()
    (['b', 'a'], [0, 2, 1, 0])
    """
    encoded = texts.dictionary_encode()
    unique_texts = encoded.dictionary.to_pylist()
    return unique_texts, to_numpy(encoded.indices, np.int64, fill_value=len(unique_texts))
