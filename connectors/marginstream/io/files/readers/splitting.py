"""Splits buffered text into a block of complete records, according to the file's layout."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from marginstream.io.files import blocks
from marginstream.io.files.blocks import Block
from marginstream.io.files.detection.layout import Layout
from marginstream.io.parsing import arrow, limits

_RECORD_BRACKETS = {"json_objects": b"{}", "json_arrays": b"[]"}
# What may precede a record in an array: separators and, for objects, the enclosing brackets.
_RECORD_SEPARATORS = {"json_objects": " \t\r\n,[]", "json_arrays": " \t\r\n,"}
# Whitespace, the DOS end-of-file character, NUL padding and Markdown fences.
_BLANK_CHARACTERS = " \t\r\n\x1a\0`"


class SplitResult(NamedTuple):
    block: Block
    """The complete, non-blank records, up to the first oversized one."""
    consumed_bytes: int
    """The offset in the data at which the incomplete last record starts."""
    next_line_number: int
    """The line on which that record starts."""
    oversized_line_number: int | None
    """The line of the first record, complete or not, that exceeds `MAX_RECORD_BYTES`."""


def split_records(
    data: bytes, layout: Layout, offset: int, line_number: int, *, is_final: bool
) -> SplitResult:
    """Split UTF-8 ``data``, which starts with a record at ``offset`` and ``line_number`` of its file."""
    line_ends = blocks.find_line_ends(data, is_final=is_final)
    if layout.format == "delimited":
        ends = blocks.find_delimited_record_ends(
            data, line_ends, layout.delimiter, layout.cell_count, is_final=is_final
        )
    elif layout.format == "json_lines":
        ends = line_ends
    else:
        ends = blocks.find_json_value_ends(data, _RECORD_BRACKETS[layout.format], is_final=is_final)
    records = blocks.view_as_records(data, ends)

    # These arrays have one more entry than `ends`, for the incomplete last record.
    starts = np.concatenate([[0], ends])
    if layout.format in _RECORD_SEPARATORS:
        records = pc.ascii_ltrim(records.view(pa.string()), _RECORD_SEPARATORS[layout.format]).view(
            pa.binary()
        )
        starts[:-1] = ends - arrow.to_numpy(pc.binary_length(records), np.int64)
    line_indices = (
        np.arange(len(starts)) if ends is line_ends else np.searchsorted(line_ends, starts, "right")
    )
    line_numbers = line_number + line_indices
    oversized_indices = np.flatnonzero(np.diff(starts, append=len(data)) > limits.MAX_RECORD_BYTES)

    block = Block(records, line_numbers[:-1], offset + ends)
    oversized_line_number = None
    if len(oversized_indices):
        block = block[: oversized_indices[0]]
        oversized_line_number = int(line_numbers[oversized_indices[0]])
    return SplitResult(
        _drop_blank_records(block, layout), int(starts[-1]), int(line_numbers[-1]), oversized_line_number
    )


def _drop_blank_records(block: Block, layout: Layout) -> Block:
    """Remove the records that have only whitespace and delimiters, or only the end of a JSON document."""
    if not len(block):
        return block
    blank_characters = _BLANK_CHARACTERS
    if layout.format == "delimited":
        blank_characters += '"' + layout.delimiter
    elif layout.format != "json_lines":
        blank_characters += "]}"
    # Usually the first bytes prove that no record is blank, which is faster than the regular expression.
    data, ends = blocks.view_as_buffer(block.records)
    if len(data) and (np.diff(ends, prepend=0) > 0).all():
        first_bytes = np.frombuffer(data, np.uint8)[np.concatenate([[0], ends[:-1]])]
        if not np.isin(first_bytes, list(blank_characters.encode())).any():
            return block
    escaped_characters = "".join(rf"\x{ord(character):02x}" for character in blank_characters)
    has_content = arrow.match_regex(block.records, f"[^{escaped_characters}]")
    records = block.records.filter(arrow.from_numpy(has_content))
    return Block(records, block.line_numbers[has_content], block.end_offsets[has_content])
