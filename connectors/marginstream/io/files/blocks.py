"""Finds record boundaries in text. A boundary never depends on how the bytes were split into chunks.

An end is the byte offset after a record or line. With ``is_final``, no more data follows.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
import pyarrow as pa

from marginstream.io.parsing import arrow

_MAX_QUOTED_LINES = 1000  # A quote that stays open for more lines is taken to be unmatched.
_NUMERIC_CELL = re.compile(rb'\s*"?[-+]?[0-9][-+0-9.,eE]*"?\s*')
_LINE_FEED, _CARRIAGE_RETURN, _QUOTE = b'\n\r"'


@dataclass(frozen=True)
class Block:
    """Consecutive unparsed records of one file, excluding blank ones."""

    records: pa.Array | pa.RecordBatch
    """The bytes of each record including its line terminator, or Parquet rows."""
    line_numbers: arrow.Indices
    """The line on which each record starts, or its Parquet row number."""
    end_offsets: arrow.Indices
    """The `FilePosition.offset` after each record."""

    def __len__(self) -> int:
        return len(self.line_numbers)

    def __getitem__(self, rows: slice) -> Block:
        return Block(self.records[rows], self.line_numbers[rows], self.end_offsets[rows])


def concatenate_blocks(blocks: Sequence[Block]) -> Block:
    concatenate = pa.concat_arrays if isinstance(blocks[0].records, pa.Array) else pa.concat_batches
    return Block(
        concatenate([block.records for block in blocks]),
        np.concatenate([block.line_numbers for block in blocks]),
        np.concatenate([block.end_offsets for block in blocks]),
    )


def view_as_records(data: bytes, ends: arrow.Indices) -> pa.Array:
    """Return ``data``, split at ``ends``, as a zero-copy Arrow binary array."""
    offsets = np.concatenate([[0], ends]).astype(np.int32)
    return pa.Array.from_buffers(pa.binary(), len(ends), [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def view_as_buffer(records: pa.Array) -> tuple[pa.Buffer, arrow.Indices]:
    """Return the data and the ends of ``records``: the inverse of `view_as_records`."""
    _, offset_buffer, data = records.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, records.offset + len(records) + 1)[records.offset :]
    return data.slice(offsets[0], offsets[-1] - offsets[0]), (offsets[1:] - offsets[0]).astype(np.int64)


def count_per_record(data: bytes | pa.Buffer, byte: int, ends: arrow.Indices) -> arrow.Indices:
    """Return how often ``byte`` occurs in each record of ``data``."""
    offsets = np.flatnonzero(np.frombuffer(data, np.uint8) == byte)
    return np.diff(np.searchsorted(offsets, ends), prepend=0)


def find_line_ends(data: bytes, *, is_final: bool) -> arrow.Indices:
    """Return the ends of the lines terminated by LF, CRLF or CR, and if ``is_final`` of the last line."""
    text = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(text == _LINE_FEED) + 1
    if b"\r" in data:
        after_returns = np.flatnonzero(text[:-1] == _CARRIAGE_RETURN) + 1
        if len(bare_return_ends := after_returns[text[after_returns] != _LINE_FEED]):
            ends = np.union1d(ends, bare_return_ends)
    if is_final and data and not data.endswith(b"\n"):
        ends = np.append(ends, len(data))
    return ends


@cache
def compile_record_pattern(delimiter: str, *, strict: bool = False) -> re.Pattern[bytes]:
    """Return a pattern for a record whose quoted cells are all closed; if ``strict``, at the cell's end."""
    delimiters = r" \t" if delimiter == " " else re.escape(delimiter)
    padding = "" if delimiter == " " else " *+"
    unquoted = rf"[^{delimiters}\r\n]*+"
    cell = rf'{padding}(?:"(?:[^"]++|"")*+"{padding if strict else unquoted}|[^"{delimiters}\r\n]{unquoted}|)'
    return re.compile(rf"(?>{cell})(?:[{delimiters}](?>{cell}))*+(?:\r\n?|\n|\Z)".encode())


def find_delimited_record_ends(
    data: bytes, line_ends: arrow.Indices, delimiter: str, cell_count: int, *, is_final: bool
) -> arrow.Indices:
    """Return the ``line_ends`` that are outside quoted cells. An unmatched quote affects only its own line.

    A multi-line record starts and ends on consecutive lines among those with an odd number of quotes.
    ``cell_count`` is the number of cells in a row, or 0 if it is not known.
    """
    if b'"' not in data or not len(line_ends):
        return line_ends
    unbalanced_lines = np.flatnonzero(count_per_record(data, _QUOTE, line_ends) % 2).tolist()
    if not unbalanced_lines:
        return line_ends
    line_starts = [0, *line_ends.tolist()]
    is_record_end = np.ones(len(line_ends), bool)
    next_unassigned_line = 0
    for first, last in pairwise([*unbalanced_lines, len(line_ends)]):
        start = line_starts[first]
        if first < next_unassigned_line or last - first > _MAX_QUOTED_LINES:
            continue
        if compile_record_pattern(delimiter).match(data, start, line_starts[first + 1]):
            continue  # The quote is inside an unquoted cell, as in 5" disk.
        inner_lines = (data[line_starts[line] : line_starts[line + 1]] for line in range(first + 1, last))
        if any(_is_data_row(line, delimiter, cell_count) for line in inner_lines):
            continue
        if last == len(line_ends):  # The closing quote may be in the next chunk.
            return line_ends[is_record_end] if is_final else line_ends[:first][is_record_end[:first]]
        if compile_record_pattern(delimiter, strict=True).fullmatch(data, start, line_starts[last + 1]):
            is_record_end[first:last] = False
            next_unassigned_line = last + 1
    return line_ends[is_record_end]


def _is_data_row(line: bytes, delimiter: str, cell_count: int) -> bool:
    """Return whether a line is a complete row with numbers, and so not the middle of a quoted cell."""
    cells = line.split(None if delimiter == " " else delimiter.encode())
    if len(cells) != cell_count or cell_count < 2:
        return False
    return sum(_NUMERIC_CELL.fullmatch(cell) is not None for cell in cells) >= min(2, cell_count - 1)


def find_json_value_ends(data: bytes, brackets: bytes, *, is_final: bool) -> arrow.Indices:
    """Return the ends of the outermost JSON values that are enclosed in ``brackets``, such as ``b"{}"``."""
    opening, closing = brackets
    # Masking the escapes leaves only the quotes that delimit strings.
    masked = data.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in data else data
    text = np.frombuffer(masked, np.uint8)
    offsets = np.flatnonzero((text == opening) | (text == closing))
    is_outside_string = np.searchsorted(np.flatnonzero(text == _QUOTE), offsets) % 2 == 0
    offsets = offsets[is_outside_string]
    depths = np.cumsum(np.where(text[offsets] == opening, 1, -1))
    # Comparing with the running minimum instead of 0 recovers from an unmatched closing bracket.
    min_depths = np.minimum.accumulate(np.concatenate([[0], depths]))[:-1]
    ends = offsets[depths <= min_depths] + 1
    return np.union1d(ends, [len(data)]) if is_final and data else ends
