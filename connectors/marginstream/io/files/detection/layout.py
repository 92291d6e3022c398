"""Detects the layout of a text file from its first lines: format, dialect, header and start of the data."""

import codecs
import re
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from marginstream.io.errors import InputError
from marginstream.io.files import blocks
from marginstream.io.files.detection import dialect, header
from marginstream.io.files.detection.dialect import Row
from marginstream.io.files.detection.json_shape import detect_json_format
from marginstream.io.parsing import limits
from marginstream.io.parsing.arrow import Indices
from marginstream.io.schema.options import ReadOptions

# The layout sample is large enough for a preamble and a pattern of rows, and small enough to parse in Python.
SAMPLE_BYTES = 256 << 10
MAX_SAMPLE_LINES = 200
MIN_SAMPLE_LINES = 5  # Even if they exceed SAMPLE_BYTES.
_MIN_TEXT_DATA_ROWS = 3  # Fewer rows without a number may still be titles, if more data follows.
_MAX_DELIMITERS_PER_CELL = 50  # Allows for cells that are aligned with spaces.
_EXCEL_DELIMITER_LINE = re.compile(rb'"?sep=([!#-~ \t])"?[,;\t]*[\r\n]')
_COLUMN_LIMIT_MESSAGE = f"the table has more than {limits.MAX_FEATURES:,} columns, which is the limit"


@dataclass(frozen=True)
class Layout:
    """How to split and parse a text file. The fields from `delimiter` on apply to delimited text only."""

    format: Literal["delimited", "json_lines", "json_objects", "json_arrays"]
    """Delimited text, JSON Lines, or a sequence of JSON objects or arrays that may span lines."""
    encoding: str
    data_offset: int
    """The byte offset of the first record, in the text as UTF-8."""
    data_line_number: int
    delimiter: str = ","
    column_names: tuple[str, ...] = ()
    decimal_marks: tuple[str, ...] = ()
    """The decimal mark of each column."""
    cell_count: int = 0
    """The cells in a row, including unnamed, empty ones after trailing delimiters."""
    skipped_row_count: int = 0
    """The rows before the data other than the header: titles, comments and units."""
    reject_totals_rows: bool = False
    """Whether a row whose first cell is "Total" is rejected. It is not if "Total" recurs in the sample."""


def detect_layout(
    text: bytes, encoding: str, options: ReadOptions, previous_layout: Layout | None, *, is_final: bool
) -> Layout | None:
    """Return the layout of a file that starts with ``text``, or None if that has no record yet.

    ``text`` is transcoded from ``encoding`` to UTF-8, and ``is_final`` if it is the entire file.
    A table without a header takes the column names of ``previous_layout``.
    """
    start = len(codecs.BOM_UTF8) if text.startswith(codecs.BOM_UTF8) else 0
    is_declared_json = options.format in ("json", "jsonl")
    if is_declared_json or not (options.format or options.delimiter):
        is_full_sample = is_final or len(text) >= SAMPLE_BYTES
        if detected := detect_json_format(
            text, start, is_full_sample=is_full_sample, is_declared=is_declared_json
        ):
            json_format, data_offset = detected
            data = text[data_offset:]
            has_record = data.strip() and (is_final or re.search(rb"[\n}]", data))
            line_number = 1 + len(blocks.find_line_ends(text[: data_offset + 1], is_final=False))
            return Layout(json_format, encoding, data_offset, line_number) if has_record else None

    line_ends = blocks.find_line_ends(text[start:], is_final=is_final)[:MAX_SAMPLE_LINES]
    line_ends = line_ends[: max(MIN_SAMPLE_LINES, int((line_ends <= SAMPLE_BYTES).sum()))]
    if not len(line_ends):
        return None
    layout = _detect_table(text[start : start + line_ends[-1]], encoding, options, previous_layout, is_final)
    return None if layout is None else replace(layout, data_offset=start + layout.data_offset)


def _detect_table(
    text: bytes, encoding: str, options: ReadOptions, previous_layout: Layout | None, is_final: bool
) -> Layout | None:
    """Return the layout of delimited ``text``, which consists of whole lines and has no byte order mark."""
    line_ends = blocks.find_line_ends(text, is_final=True)
    delimiter_line = _EXCEL_DELIMITER_LINE.match(text)
    declared_delimiter = delimiter_line[1].decode() if delimiter_line else None
    delimiter = options.delimiter_character or declared_delimiter or dialect.detect_delimiter(text)
    rows, row_offsets, title_indices = _split_rows(
        text, line_ends, delimiter, skip_first=bool(delimiter_line)
    )
    if not rows:
        return None
    if header.get_modal_cell_count(rows) > limits.MAX_FEATURES:
        raise InputError(_COLUMN_LIMIT_MESSAGE)

    header_row, data_index = header.detect_header(rows, title_indices, options.header)
    data_rows = rows[data_index:]
    if not data_rows:
        return None
    if (
        not is_final
        and len(data_rows) < _MIN_TEXT_DATA_ROWS
        and not any(map(dialect.is_number, data_rows[-1]))
    ):
        return None
    cell_count = header.get_modal_cell_count(data_rows)
    if (
        delimiter == ","
        and not options.delimiter_character
        and _is_split_at_decimal_comma(header_row, data_rows)
    ):
        return _detect_table(text, encoding, replace(options, delimiter=";"), previous_layout, is_final)

    names = header.create_column_names(header_row, data_rows, cell_count)
    previous_marks: dict[str, str] = {}
    if (
        previous_layout is not None
        and previous_layout.column_names
        and previous_layout.delimiter == delimiter
    ):
        previous_marks = dict(zip(previous_layout.column_names, previous_layout.decimal_marks, strict=True))
        if (
            header_row is None
            and len(previous_layout.column_names) <= cell_count <= previous_layout.cell_count
        ):
            names = previous_layout.column_names
    if options.decimal:
        decimal_marks = (options.decimal,) * len(names)
    else:
        decimal_marks = dialect.detect_decimal_marks(names, data_rows, delimiter, previous_marks)
    data_offset = row_offsets[data_index]
    return Layout(
        format="delimited",
        encoding=encoding,
        data_offset=data_offset,
        data_line_number=1 + int((line_ends <= data_offset).sum()),
        delimiter=delimiter,
        column_names=names,
        decimal_marks=decimal_marks,
        cell_count=max(cell_count, len(names)),
        skipped_row_count=data_index if header_row is None else data_index - 1,
        reject_totals_rows=sum(header.is_totals_label(row[0]) for row in data_rows) <= 1,
    )


def _is_split_at_decimal_comma(header_row: Row | None, data_rows: list[Row]) -> bool:
    """Return whether one name is above two cells whose first, unlike a row name, repeats."""
    if header_row is None or len(header_row) != 1 or header.get_modal_cell_count(data_rows) != 2:
        return False
    return len({row[0] for row in data_rows}) < len(data_rows)


def _split_rows(
    text: bytes, line_ends: Indices, delimiter: str, *, skip_first: bool
) -> tuple[list[Row], list[int], set[int]]:
    """Return the non-blank rows, their byte offsets, and the indices of those formatted like a title.

    Such a row has a single cell, has a space after a delimiter, or is anywhere above a blank row.
    """
    rows: list[Row] = []
    offsets: list[int] = []
    title_indices: set[int] = set()
    record_ends = blocks.find_delimited_record_ends(text, line_ends, delimiter, cell_count=0, is_final=True)
    boundaries = record_ends.tolist() if skip_first else [0, *record_ends.tolist()]
    for start, end in pairwise(boundaries):
        record = text[start:end].decode(errors="replace")
        if record.count(delimiter) > _MAX_DELIMITERS_PER_CELL * limits.MAX_FEATURES:
            raise InputError(_COLUMN_LIMIT_MESSAGE)
        row = [cell.strip() for cell in dialect.split_cells(record, delimiter)]
        if any(row):
            rows.append(row)
            offsets.append(start)
        else:
            title_indices.update(range(len(rows)))
        if len(row) == 1 or delimiter.strip(" ") + " " in record:
            title_indices.add(len(rows) - 1)
    return rows, offsets, title_indices
