"""Parses JSON messages into columns. Each is decoded separately, so an invalid one affects no other."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from marginstream.io.errors import InvalidRecordError, RejectKind
from marginstream.io.parsing import limits
from marginstream.io.parsing.columns import Cells, Column, ParsedRecords, RecordError, to_list
from marginstream.io.parsing.names import NameResolver
from marginstream.io.parsing.typed_json import TypedJsonDecoder

Message = bytes | dict[str, Any] | None
Record = dict[Any, Any]
ARRAY_FIELD_NAME = "x"
"""The name of the only field of a message that is an array instead of an object."""

_decode_strict_json = msgspec.json.Decoder().decode
_DEPTH_LIMIT_REASON = f"the record is nested more than {limits.MAX_JSON_DEPTH} levels deep"
_CONTAINER_TYPES = frozenset({dict, list})


def load_record(message: Message) -> Record:
    """Decode one message to a dict. Raise `InvalidRecordError` if it is invalid or exceeds a limit."""
    value: Any = message
    if isinstance(message, bytes):
        if len(message) > limits.MAX_RECORD_BYTES:
            raise InvalidRecordError(f"the record is longer than {limits.MAX_RECORD_BYTES >> 20} MiB")
        if len(message) > limits.MAX_JSON_VALUES and sum(map(message.count, b",[{")) > limits.MAX_JSON_VALUES:
            raise InvalidRecordError(f"the record has more than {limits.MAX_JSON_VALUES:,} values")
        try:
            value = _decode_json(message)
        except RecursionError:
            raise InvalidRecordError(_DEPTH_LIMIT_REASON) from None
    if isinstance(value, list):
        value = {ARRAY_FIELD_NAME: value}
    if not isinstance(value, dict):
        raise InvalidRecordError("the record is not a JSON object", RejectKind.INVALID_JSON)
    return value


def _decode_json(message: bytes) -> Any:
    with suppress(ValueError):
        return _decode_strict_json(message)
    try:
        return json.loads(message)  # Unlike msgspec, it accepts the NaN and Infinity that json.dumps writes.
    except ValueError as error:
        raise InvalidRecordError(
            f"the record is not valid JSON: {getattr(error, 'msg', error)}", RejectKind.INVALID_JSON
        ) from None


def parse_messages(
    messages: Sequence[Message], name_resolver: NameResolver, typed_decoder: TypedJsonDecoder | None = None
) -> Iterator[ParsedRecords]:
    """Parse messages into columns, in parts of at most `MAX_CELLS` cells. Nested fields get dotted names.

    ``typed_decoder`` is a fast path for messages with known keys, and does not change the features.
    """
    records: dict[int, Record] = {}
    errors: dict[int, RecordError] = {}
    raw_messages: Sequence[Any] = messages
    # The fast paths apply only if all messages are valid JSON objects, too short to exceed a size limit.
    with suppress(ValueError, TypeError, RecursionError):
        if max(map(len, raw_messages)) <= limits.MAX_JSON_VALUES:
            if typed_decoder is not None and (
                fields := _parse_typed(raw_messages, name_resolver, typed_decoder)
            ):
                return iter([fields])
            decoded = list(map(_decode_strict_json, raw_messages))
            if set(map(type, decoded)) == {dict}:
                records = dict(enumerate(decoded))
    if not records:
        for index, message in enumerate(messages):
            try:
                records[index] = load_record(message)
            except InvalidRecordError as error:
                errors[index] = RecordError(index, None, str(error), error.kind)
    return _build_parts(records, errors, range(len(messages)), name_resolver)


def _parse_typed(
    messages: Sequence[bytes], name_resolver: NameResolver, decoder: TypedJsonDecoder
) -> ParsedRecords | None:
    """Parse all messages with ``decoder``. Return None if one does not match it or a limit is exceeded."""
    count = len(messages)
    if count * decoder.key_count > limits.MAX_CELLS:
        return None
    try:
        numeric_columns, other_columns = decoder.decode_columns(messages)
        columns: dict[str, Cells] = dict(numeric_columns)
        for key, cells in other_columns.items():
            _add_column(columns, key, cells, depth=1)
    except ValueError:
        return None
    return ParsedRecords(_resolve_names(columns, name_resolver), np.arange(count), [], 0, count)


def _build_parts(
    records: dict[int, Record], errors: dict[int, RecordError], indices: range, name_resolver: NameResolver
) -> Iterator[ParsedRecords]:
    """Convert ``records`` to columns. Both dicts are keyed by record index, and together cover ``indices``.

    If a limit is exceeded, the range is bisected until each half fits or is the one invalid record.
    """
    columns: dict[str, Cells] = {}
    try:
        _flatten_objects(columns, list(records.values()), prefix="", depth=1)
    except InvalidRecordError as error:
        limit_error = RecordError(indices.start, None, str(error), error.kind)
    else:
        record_indices = np.fromiter(records, np.int64, len(records))
        resolved = _resolve_names(columns, name_resolver)
        yield ParsedRecords(resolved, record_indices, list(errors.values()), indices.start, indices.stop)
        return
    if len(indices) == 1:
        yield from _build_parts({}, {indices.start: limit_error}, indices, name_resolver)
        return
    middle = len(indices) // 2
    for half in (indices[:middle], indices[middle:]):
        half_records = {index: records[index] for index in half if index in records}
        half_errors = {index: errors[index] for index in half if index in errors}
        yield from _build_parts(half_records, half_errors, half, name_resolver)


def _flatten_objects(columns: dict[str, Cells], objects: list[Record], prefix: str, depth: int) -> None:
    """Add a column to ``columns`` for each path in ``objects``. Raise `InvalidRecordError` at a limit."""
    if depth > limits.MAX_JSON_DEPTH:
        raise InvalidRecordError(_DEPTH_LIMIT_REASON)
    cells_by_key = _transpose_uniform_objects(objects)
    keys = list(cells_by_key or dict.fromkeys(chain.from_iterable(objects)))
    column_count = len(columns) + len(keys)
    if column_count > limits.MAX_FEATURES or column_count * len(objects) > limits.MAX_CELLS:
        raise InvalidRecordError(f"the record has more than {limits.MAX_FEATURES:,} fields")
    for key, cells in (cells_by_key or _transpose_sparse_objects(objects, keys)).items():
        _add_column(columns, prefix + str(key).encode(errors="replace").decode().strip(), cells, depth)


def _add_column(columns: dict[str, Cells], name: str, cells: Sequence[Any], depth: int) -> None:
    """Add ``cells`` to ``columns`` as ``name``. Cells that are objects become the columns ``name.key``."""
    cell_types = set(map(type, cells))
    if list in cell_types and _exceeds_max_depth([cell for cell in cells if type(cell) is list], depth):
        raise InvalidRecordError(_DEPTH_LIMIT_REASON)
    if dict in cell_types:
        objects = [cell if type(cell) is dict else {} for cell in cells]
        _flatten_objects(columns, objects, name + ".", depth + 1)
        if cell_types <= {dict, type(None)}:
            return
        cells = [None if type(cell) is dict else cell for cell in cells]
    if name in columns:
        columns[name] = _coalesce_cells(columns[name], cells)
    else:
        columns[name] = np.array(cells) if cell_types == {float} else cells


def _transpose_uniform_objects(objects: list[Record]) -> dict[Any, list[Any]] | None:
    """Return the cells of each key if all objects have the same two or more keys, or else None."""
    if not objects or len(objects[0]) < 2 or len(set(map(len, objects))) > 1:
        return None
    keys = list(objects[0])
    try:
        values = list(chain.from_iterable(map(itemgetter(*keys), objects)))
    except KeyError:
        return None
    return {key: values[index :: len(keys)] for index, key in enumerate(keys)}


def _transpose_sparse_objects(objects: list[Record], keys: list[Any]) -> dict[Any, list[Any]]:
    """Return the cells of each key, with None where an object lacks it."""
    cells_by_key: dict[Any, list[Any]] = {key: [None] * len(objects) for key in keys}
    for row, record in enumerate(objects):
        for key, value in record.items():
            cells_by_key[key][row] = value
    return cells_by_key


def _exceeds_max_depth(containers: list[Any], depth: int) -> bool:
    """Return whether ``containers``, which are values at ``depth``, nest deeper than `MAX_JSON_DEPTH`."""
    for _ in range(depth, limits.MAX_JSON_DEPTH):
        children = [container.values() if type(container) is dict else container for container in containers]
        if _CONTAINER_TYPES.isdisjoint(map(type, chain.from_iterable(children))):
            return False
        containers = [child for child in chain.from_iterable(children) if type(child) in _CONTAINER_TYPES]
    return True


def _coalesce_cells(preferred: Cells, fallback: Cells) -> list[Any]:
    """Return ``preferred``, filled in from ``fallback`` where it is None or NaN (absent in the fast path)."""
    return [
        second if first is None or (first != first and second is not None) else first
        for first, second in zip(to_list(preferred), to_list(fallback), strict=True)
    ]


def _resolve_names(columns: dict[str, Cells], name_resolver: NameResolver) -> dict[str, Column]:
    """Key the columns by canonical name, and merge those that are spellings of the same name."""
    canonical_names = {name: name_resolver.resolve_name(name) for name in columns}
    resolved = {name: cells for name, cells in columns.items() if canonical_names[name] == name}
    for name, canonical_name in canonical_names.items():
        if canonical_name == name:
            continue
        if canonical_name in resolved:
            resolved[canonical_name] = _coalesce_cells(resolved[canonical_name], columns[name])
        else:
            resolved[canonical_name] = columns[name]
    return {name: Column(cells) for name, cells in resolved.items()}
