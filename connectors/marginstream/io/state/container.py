"""The binary container of saved state: a prefix, a JSON header, raw arrays and a checksum."""

import hashlib
import json
import math
import struct
from typing import Annotated, Any

import msgspec
import numpy as np

from marginstream.io.errors import InputError
from marginstream.io.state.structs import SavedStruct

FORMAT_VERSION = 2
_MAGIC = b"MRGNSTRM"
_PREFIX = struct.Struct("<8sIQ")  # The magic, the format version and the header's length in bytes.
_DIGEST_BYTES = hashlib.sha256().digest_size
_NUMERIC_KINDS = "biuf"

_KeyPath = list[str | int]


class ArrayEntry(SavedStruct, frozen=True):
    path: Annotated[_KeyPath, msgspec.Meta(min_length=1)]
    """The keys and list indices that lead from the root of the tree to the array."""
    dtype: Annotated[str, msgspec.Meta(pattern=rf"^[<>|][{_NUMERIC_KINDS}]\d+$")]
    shape: tuple[Annotated[int, msgspec.Meta(ge=0)], ...]


class Header(SavedStruct, frozen=True):
    tree: dict[str, Any]
    """JSON values, with null in place of each array."""
    arrays: list[ArrayEntry]
    """In the order in which their elements follow the header."""


def pack_tree(tree: dict[str, Any]) -> bytes:
    """Serialize a tree of JSON values and numeric arrays. Raises TypeError for any other value."""
    arrays: list[tuple[_KeyPath, np.ndarray]] = []
    json_tree = _extract_arrays(tree, [], arrays)
    entries = msgspec.to_builtins([ArrayEntry(path, array.dtype.str, array.shape) for path, array in arrays])
    # Unlike msgspec, json preserves NaN and infinity.
    header = json.dumps({"tree": json_tree, "arrays": entries}, separators=(",", ":")).encode()
    prefix = _PREFIX.pack(_MAGIC, FORMAT_VERSION, len(header))
    body = b"".join([prefix, header, *(array.tobytes() for _, array in arrays)])
    return body + hashlib.sha256(body).digest()


def split_container(data: bytes, origin: str) -> tuple[int, bytes, memoryview]:
    """Verify ``data``, and return its format version, its JSON header and the bytes of its arrays.

    Raises an `InputError` that names ``origin`` if the data is damaged or has a newer format.
    """
    if not data.startswith(_MAGIC):
        raise InputError(f"{origin} is not a saved marginstream model, or is damaged")
    damaged = f"{origin} is damaged; restore it from a copy, or remove it to start afresh"
    if len(data) < _PREFIX.size + _DIGEST_BYTES:
        raise InputError(damaged)
    _, version, header_size = _PREFIX.unpack_from(data)
    validate_format_version(version, origin)
    body = memoryview(data)[:-_DIGEST_BYTES]
    if hashlib.sha256(body).digest() != data[-_DIGEST_BYTES:]:
        raise InputError(damaged)
    header_end = _PREFIX.size + header_size
    return version, bytes(body[_PREFIX.size : header_end]), body[header_end:]


def validate_format_version(version: int, origin: str) -> None:
    """Raise an `InputError` that names ``origin`` if ``version`` is newer than `FORMAT_VERSION`."""
    if version > FORMAT_VERSION:
        raise InputError(
            f"{origin} was saved by a newer marginstream (format {version}; this one reads "
            f"{FORMAT_VERSION}); upgrade to use it"
        )


def restore_tree(parsed_header: object, array_bytes: memoryview) -> dict[str, Any]:
    """Validate a parsed JSON header, and return its tree with a native-endian copy of each array in it."""
    header = msgspec.convert(parsed_header, Header)
    offset = 0
    for entry in header.arrays:
        dtype = np.dtype(entry.dtype)
        array = np.frombuffer(array_bytes, dtype, math.prod(entry.shape), offset)
        offset += array.nbytes
        parent: Any = header.tree
        for key in entry.path[:-1]:
            parent = parent[key]
        parent[entry.path[-1]] = array.reshape(entry.shape).astype(dtype.newbyteorder("="))
    return header.tree


def _extract_arrays(node: Any, path: _KeyPath, arrays: list[tuple[_KeyPath, np.ndarray]]) -> Any:
    """Copy ``node`` with None in place of each array, and append each array and its path to ``arrays``."""
    if isinstance(node, np.ndarray):
        if node.dtype.kind not in _NUMERIC_KINDS:
            raise TypeError(f"only numeric arrays can be saved, and {path} holds {node.dtype}")
        arrays.append((path, node))
        return None
    if isinstance(node, dict):
        return {key: _extract_arrays(value, [*path, key], arrays) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [_extract_arrays(value, [*path, index], arrays) for index, value in enumerate(node)]
    return node.item() if isinstance(node, np.generic) else node
