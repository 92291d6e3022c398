"""Parses delimited records into columns with Arrow. Python repairs or rejects only the irregular ones."""

import re
from collections import Counter
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from marginstream.io.errors import InvalidRecordError, RejectKind
from marginstream.io.files import blocks
from marginstream.io.files.detection.dialect import split_cells
from marginstream.io.files.detection.header import is_totals_label
from marginstream.io.files.detection.layout import Layout
from marginstream.io.parsing import arrow
from marginstream.io.parsing.columns import Column, ParsedRecords, RecordError
from marginstream.io.schema.schema import Schema

# The common spellings of numbers.MISSING_TOKENS.
_ARROW_NULL_VALUES = ["", "NA", "?", "null", "NULL", "N/A", "n/a", "#N/A"]
_UTF8_BOM = b"\xef\xbb\xbf"

_ColumnTypes = dict[int, pa.DataType]
_Arrays = dict[int, pa.Array]


class DelimitedParser:
    """Parses the blocks of one file. ``names`` are the resolved ``layout.column_names``.

    Its methods key types and arrays by column index.
    """

    def __init__(self, layout: Layout, names: list[str]) -> None:
        self._layout = layout
        self._names = names
        self._delimiter_pattern = rf"\x{ord(layout.delimiter):02x}"
        [(most_common_mark, _)] = Counter(layout.decimal_marks).most_common(1)
        self._decimal_mark = most_common_mark or "."
        # Columns that Arrow cannot read as floats. Reading them as strings is slower, with the same result.
        self._string_columns = {
            index for index, mark in enumerate(layout.decimal_marks) if (mark or ".") != self._decimal_mark
        }

    def parse_records(self, records: pa.Array, schema: Schema | None) -> ParsedRecords:
        """Parse UTF-8 records. With ``schema``, read numeric fields as floats and skip ignored ones."""
        record_count = len(records)
        column_types = self._select_column_types(schema)
        if self._layout.delimiter == " ":
            records = _collapse_whitespace(records)
        record_indices = np.arange(record_count)
        errors: list[RecordError] = []

        arrays = self._read_csv(records, column_types) if self._is_safe_for_arrow(records) else None
        if arrays is None:
            records, errors = self._repair_records(records)
            record_indices = np.delete(record_indices, [error.record_index for error in errors])
            arrays = self._read_csv(records, column_types)
        if arrays is None:
            arrays = self._read_as_strings(records, column_types)

        if row_errors := self._find_row_errors(arrays, record_indices):
            is_valid = ~np.isin(record_indices, [error.record_index for error in row_errors])
            arrays = {index: cells.filter(arrow.from_numpy(is_valid)) for index, cells in arrays.items()}
            record_indices = record_indices[is_valid]
        columns = {
            self._names[index]: Column(cells, self._layout.decimal_marks[index], is_typed=False)
            for index, cells in arrays.items()
            if index < len(self._names)
        }
        return ParsedRecords(columns, record_indices, errors + row_errors, 0, record_count)

    def _select_column_types(self, schema: Schema | None) -> _ColumnTypes:
        """Return the Arrow type of each column to read. Column 0 is always read, to find rows of totals."""
        column_types = dict.fromkeys(range(self._layout.cell_count), pa.string())
        if schema is None:
            return column_types
        for index, name in enumerate(self._names):
            field = schema.fields_by_name.get(name)
            if field is None or name in schema.verbatim_names:
                continue
            if field.role == "number" and index not in self._string_columns:
                column_types[index] = pa.float64()
            elif field.role in ("id", "time", "class", "other") and index > 0:
                del column_types[index]
        return column_types

    def _is_safe_for_arrow(self, records: pa.Array) -> bool:
        """Return False for what Arrow silently misreads: a space before a quote, or a last open quote."""
        delimiter = self._layout.delimiter
        data = blocks.view_as_buffer(records)[0].to_pybytes()
        if b'"' not in data:
            return True
        padded_quote = rf'(^|{self._delimiter_pattern}) +"'
        if delimiter != " " and b' "' in data and arrow.match_regex(records, padded_quote).any():
            return False
        return blocks.compile_record_pattern(delimiter).fullmatch(records[-1].as_py()) is not None

    def _read_csv(self, records: pa.Array, column_types: _ColumnTypes) -> _Arrays | None:
        """Parse with Arrow. Return None if it fails, or does not return exactly one row per record."""
        if not len(records):
            return {index: pa.nulls(0, arrow_type) for index, arrow_type in column_types.items()}
        data, _ = blocks.view_as_buffer(records)
        if data[: len(_UTF8_BOM)] == _UTF8_BOM:
            # Arrow would drop it only at the start of a block, so the cell would depend on block boundaries.
            data = pa.py_buffer(b"\n" + data.to_pybytes())
        with suppress(pa.ArrowInvalid):
            table = pyarrow.csv.read_csv(
                data,
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=len(data) + 1,
                    column_names=list(map(str, range(self._layout.cell_count))),
                ),
                pyarrow.csv.ParseOptions(delimiter=self._layout.delimiter, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types={str(index): arrow_type for index, arrow_type in column_types.items()},
                    include_columns=list(map(str, column_types)),
                    null_values=_ARROW_NULL_VALUES,
                    decimal_point=self._decimal_mark,
                ),
            )
            if len(table) == len(records):
                columns = table.combine_chunks().columns
                return {index: column.chunk(0) for index, column in zip(column_types, columns, strict=True)}
        return None

    def _read_as_strings(self, records: pa.Array, column_types: _ColumnTypes) -> _Arrays:
        """Read repaired records as strings, and remember the numeric columns that needed it."""
        arrays = self._read_csv(records, dict.fromkeys(column_types, pa.string()))
        assert arrays is not None, "Arrow can parse any repaired record as strings"
        for index, arrow_type in column_types.items():
            if arrow_type != pa.string() and not _are_plain_numbers(arrays[index]):
                self._string_columns.add(index)
        return arrays

    def _repair_records(self, records: pa.Array) -> tuple[pa.Array, list[RecordError]]:
        """Return the records with irregular ones rewritten or removed, and an error for each removed one."""
        delimiter = self._delimiter_pattern
        cell = rf'(?:"(?:[^"]|"")*"|[^"{delimiter}\r\n]*)'
        is_regular = arrow.match_regex(records, rf"^{cell}(?:{delimiter}{cell})*\r?\n?$")
        unquoted_data, ends = blocks.view_as_buffer(pc.replace_substring_regex(records, '"[^"]*"', ""))
        delimiter_counts = blocks.count_per_record(unquoted_data, ord(self._layout.delimiter), ends)
        is_regular &= delimiter_counts == self._layout.cell_count - 1
        repaired: list[str | None] = []
        errors = []
        for index in np.flatnonzero(~is_regular).tolist():
            try:
                repaired.append(self._repair_record(records[index].as_py()))
            except InvalidRecordError as error:
                repaired.append(None)
                errors.append(RecordError(index, None, str(error), error.kind))
        replacements = arrow.from_strings(repaired).view(pa.binary())
        return pc.replace_with_mask(records, arrow.from_numpy(~is_regular), replacements).drop_null(), errors

    def _repair_record(self, record: bytes) -> str:
        """Return a record as exactly ``cell_count`` quoted cells, or raise `InvalidRecordError`."""
        delimiter, cell_count, name_count = self._layout.delimiter, self._layout.cell_count, len(self._names)
        if not blocks.compile_record_pattern(delimiter).fullmatch(record):
            raise InvalidRecordError("a quote is never closed", RejectKind.UNCLOSED_QUOTE)
        has_padded_quote = re.search(b"(^|" + re.escape(delimiter.encode()) + b') +"', record) is not None
        cells = split_cells(record.decode(), delimiter, skip_initial_space=has_padded_quote)
        if delimiter == "\t" and len(cells) > cell_count and sum(map(bool, cells)) == name_count:
            cells = [cell for cell in cells if cell]  # The row is aligned with extra tabs.
        if len(cells) < name_count or any(cell.strip() for cell in cells[cell_count:]):
            raise InvalidRecordError(_format_cell_count_reason(len(cells), name_count), RejectKind.CELL_COUNT)
        cells = (cells + [""] * cell_count)[:cell_count]
        return delimiter.join('"' + cell.replace('"', '""') + '"' for cell in cells) + "\n"

    def _find_row_errors(self, arrays: _Arrays, record_indices: arrow.Indices) -> list[RecordError]:
        """Return errors for the rows with content in an unnamed trailing column, and for rows of totals."""
        errors = {}
        for column_index in range(len(self._names), self._layout.cell_count):
            reason = _format_cell_count_reason(column_index + 1, len(self._names))
            for index in record_indices[arrow.match_regex(arrays[column_index], r"[\pL\pN]")].tolist():
                errors[index] = RecordError(index, None, reason, RejectKind.CELL_COUNT)
        first_cells = arrays[0]
        if self._layout.reject_totals_rows and first_cells.type == pa.string():
            for row in np.flatnonzero(arrow.match_regex(first_cells, "^ *(?i:total|grand)")).tolist():
                if is_totals_label(first_cells[row].as_py()):
                    index = int(record_indices[row])
                    errors[index] = RecordError(index, None, "it is a row of totals")
        return list(errors.values())


def _collapse_whitespace(records: pa.Array) -> pa.Array:
    """Trim each record, and replace each run of spaces and tabs outside quotes with one space."""
    text = pc.ascii_trim_whitespace(records.view(pa.string()))
    if arrow.match_regex(text, '"').any():
        text = pc.replace_substring_regex(text, r'((?:"[^"]*"|[^ \t])+)[ \t]*', r"\1 ")
        text = pc.ascii_rtrim_whitespace(text)
    else:
        text = pc.binary_join(pc.ascii_split_whitespace(text), arrow.make_scalar(" "))
    return pc.binary_join_element_wise(text, arrow.make_scalar(""), arrow.make_scalar("\n")).view(pa.binary())


def _are_plain_numbers(texts: pa.Array) -> bool:
    """Return whether every cell is blank or a number that Arrow's CSV reader can convert."""
    return bool(arrow.match_regex(texts, r"^ *(-?[0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?)? *$").all())


def _format_cell_count_reason(cell_count: int, column_count: int) -> str:
    cells = "cell" if cell_count == 1 else "cells"
    columns = "column" if column_count == 1 else "columns"
    return f"the row has {cell_count} {cells}, but the table has {column_count} {columns}"
