"""Detects the delimiter and the decimal marks of delimited text.

A space as the delimiter matches any run of spaces and tabs.
"""

import csv
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress

from marginstream.io.errors import InputError
from marginstream.io.parsing import limits, numbers
from marginstream.io.parsing.numbers import UNKNOWN_MARK

Row = list[str]
COMMENT_PREFIX = re.compile(r"\s*(#|//|%|@|```)")
PATTERN_SAMPLE_LINES = 20  # Enough to show a pattern; clevercsv is slow on more.

_DELIMITERS = "\t;|,"  # In order of preference: a comma also occurs in numbers and in text.
_PARSED_LINES = 3  # The last lines of the sample, whose cells are all parsed as numbers, which is slow.
_MAX_SNIFFED_LINE_LENGTH = 2000  # Characters; clevercsv is slow on more.
# Quoted text on one line, or a whole quoted cell of bounded length that spans lines.
_QUOTED_TEXT = re.compile(rb'"[^"\r\n]*"|(?<=[,;\t|])"[^"]{0,2000}"(?=[,;\t|\r\n])')


def split_cells(record: str, delimiter: str, *, skip_initial_space: bool = True) -> Row:
    """Split one record. With ``skip_initial_space``, spaces may precede the opening quote of a cell."""
    record = record.replace("\t", " ").strip(" \r\n") if delimiter == " " else record.rstrip("\r\n")
    if '"' not in record:
        return [cell for cell in record.split(delimiter) if cell or delimiter != " "]
    csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.MAX_RECORD_BYTES))
    try:
        return next(csv.reader([record], delimiter=delimiter, skipinitialspace=skip_initial_space))
    except csv.Error:  # A line break outside quotes.
        return [record]


def is_number(cell: str) -> bool:
    """Return whether a cell is a finite number with either decimal mark."""
    return any(math.isfinite(numbers.parse_number(cell, mark)) for mark in ".,")


def detect_delimiter(text: bytes) -> str:
    """Return the delimiter, from those that occur outside quotes in at least half of the lines, or a space.

    Among several, it prefers the one that yields the most numbers, and then the one that clevercsv selects.
    """
    lines = _get_content_lines(_QUOTED_TEXT.sub(b"x", text))
    if not lines:
        return ","
    candidates = [
        delimiter for delimiter in _DELIMITERS if 2 * sum(delimiter in line for line in lines) >= len(lines)
    ]
    if _is_whitespace_delimited(lines[-PATTERN_SAMPLE_LINES:], candidates):
        return " "
    if not candidates:
        return next((delimiter for delimiter in _DELIMITERS if delimiter in lines[0]), ",")
    if len(candidates) > 1:
        number_counts = {
            delimiter: sum(map(is_number, _split_last_lines(lines, delimiter))) for delimiter in candidates
        }
        candidates = [
            delimiter for delimiter in candidates if number_counts[delimiter] == max(number_counts.values())
        ]
    if len(candidates) > 1 and not _are_commas_in_numbers(lines, candidates):
        return _sniff_delimiter(text, candidates) or candidates[0]
    return candidates[0]


def _get_content_lines(text: bytes) -> list[str]:
    """Return the non-blank lines, without the comments unless there are only comments."""
    lines = [line.decode(errors="replace") for line in text.splitlines() if line.strip()]
    return [line for line in lines if not COMMENT_PREFIX.match(line)] or lines


def _split_last_lines(lines: Sequence[str], delimiter: str | None) -> list[str]:
    return [cell for line in lines[-_PARSED_LINES:] for cell in line.split(delimiter)]


def _is_whitespace_delimited(lines: Sequence[str], candidates: Sequence[str]) -> bool:
    """Return whether whitespace separates numbers in most lines, and no candidate is a better delimiter."""
    numeric_row_count = sum(len(row) > 1 and any(map(is_number, row)) for row in map(str.split, lines))
    if 2 * numeric_row_count < len(lines):
        return False
    if candidates == ["\t"]:  # Manually aligned text mixes tabs and spaces, so a cell has several numbers.
        split_by_spaces = [cell.split() for cell in lines[-1].split("\t") if not is_number(cell)]
        return any(len(tokens) > 1 and all(map(is_number, tokens)) for tokens in split_by_spaces)
    if candidates == [","]:
        return all(is_number(cell) for cell in _split_last_lines(lines, None) if "," in cell)
    return not candidates


def _are_commas_in_numbers(lines: Sequence[str], candidates: Sequence[str]) -> bool:
    """Return whether the only alternative to the first candidate is a comma that occurs only in numbers."""
    cells = (cell for cell in _split_last_lines(lines, candidates[0]) if re.search(r",.*\w|\w.*,", cell))
    return candidates[1:] == [","] and all(map(is_number, cells))


def _sniff_delimiter(text: bytes, candidates: list[str]) -> str | None:
    import clevercsv

    lines = _get_content_lines(text)[-PATTERN_SAMPLE_LINES:]
    sample = "\n".join(line[:_MAX_SNIFFED_LINE_LENGTH] for line in lines)
    with suppress(clevercsv.Error):
        dialect = clevercsv.Detector().detect(sample, delimiters=candidates)
        if dialect is not None and dialect.delimiter in candidates:
            return dialect.delimiter
    return None


def detect_decimal_marks(
    names: Sequence[str], rows: Sequence[Row], delimiter: str, previous_marks: Mapping[str, str]
) -> tuple[str, ...]:
    """Return each column's decimal mark: from its cells, else ``previous_marks``, else the other columns.

    ``previous_marks`` are those of the preceding file. Raises `InputError` for an ambiguous column.
    """
    rows = [row for row in rows if len(row) >= len(names)]
    columns = {name: [row[index] for row in rows] for index, name in enumerate(names)}
    marks = {
        name: _detect_column_mark(cells) or previous_marks.get(name, UNKNOWN_MARK)
        for name, cells in columns.items()
    }
    default_mark = _get_majority_mark(Counter(marks.values())) or ("." if delimiter == "," else UNKNOWN_MARK)
    for name, cells in columns.items():
        if marks[name] == UNKNOWN_MARK and default_mark != ".":
            cell = _find_ambiguous_cell(cells, default_mark)
            if cell is not None and (delimiter == ";" or "," in cell):
                raise InputError(
                    f"in column {name!r}, the mark in {cell!r} may be decimal or between thousands; "
                    "give the decimal mark with --decimal , or --decimal ."
                )
    return tuple(mark or default_mark for mark in marks.values())


def _detect_column_mark(cells: Sequence[str]) -> str:
    if not any("," in cell for cell in cells):
        cells = [cell for cell in cells if "." in cell][:PATTERN_SAMPLE_LINES]
    return _get_majority_mark(
        Counter(numbers.detect_decimal_mark(cell) for cell in cells if "," in cell or "." in cell)
    )


def _get_majority_mark(counts: Counter[str]) -> str:
    if counts[","] > counts["."]:
        return ","
    return "." if counts["."] else UNKNOWN_MARK


def _find_ambiguous_cell(cells: Sequence[str], default_mark: str) -> str | None:
    """Return the first cell, such as 1,234, that ``default_mark`` does not disambiguate, or None."""
    # In a column with values such as 950, the mark may separate thousands, regardless of the other columns.
    has_hundreds = sum(len(cell) == 3 and cell.isdigit() for cell in cells) > 1
    for cell in filter(numbers.is_ambiguous, cells):
        if (default_mark == UNKNOWN_MARK and "," in cell) or (has_hundreds and (default_mark or ".") in cell):
            return cell
    return None
