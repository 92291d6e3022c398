"""Formats tables as lines of CSV, TSV or JSON, with vectorized operations on whole columns."""

import json
from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from marginstream.io.results import SCORE_DECIMALS
from marginstream.io.schema.passthrough import find_json_literals

# A spreadsheet evaluates a cell with this prefix as a formula, unless it is a plain number or a single dash.
_FORMULA_PATTERN = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER_OR_DASH_PATTERN = r"^ *([+-]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?|-) *$"
_FORMULA_FIRST_BYTES = np.frombuffer(b"=+-@ \t\r\n\f", np.uint8)
# This includes every common delimiter, because a spreadsheet may split on one that the file does not use.
_CHARACTERS_TO_QUOTE = '",;\t\r\n'
_SCORE_STEPS = 10**SCORE_DECIMALS


def format_delimited_header(names: Sequence[str], delimiter: str) -> bytes:
    """Return the header line of a CSV or TSV file."""
    return (delimiter.join(_escape_cells(pa.array(names, pa.string())).to_pylist()) + "\n").encode()


def format_delimited_rows(table: pa.Table, delimiter: str, end: str = "") -> pa.Array:
    """Return each row as CSV or TSV, followed by ``end``. Text is quoted and formulas are escaped."""
    cells = [
        _format_numbers(column) if _is_numeric_type(column.type) else _escape_cells(_format_as_text(column))
        for column in _get_plain_columns(table)
    ]
    cells[-1] = _join_strings(cells[-1], end)
    return _join_strings(*cells, separator=delimiter)


def format_json_rows(table: pa.Table, end: str = "") -> pa.Array:
    """Return each row as a JSON object, followed by ``end``."""
    parts: list[pa.Array | str] = []
    for name, column in zip(table.column_names, _get_plain_columns(table), strict=True):
        values = _format_json_values(column)
        if (is_literal := find_json_literals(table, name)).any():
            values = pc.if_else(is_literal, column, values)
        parts += [("," if parts else "{") + json.dumps(name, ensure_ascii=False) + ":", values]
    return _join_strings(*parts, "}" + end, null_text="null")


def view_as_bytes(texts: pa.Array) -> NDArray[np.uint8]:
    """Return a zero-copy view of the concatenated strings of an array."""
    offsets = _get_offsets(texts)
    return np.frombuffer(texts.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]


def _get_offsets(texts: pa.Array) -> NDArray[np.int32]:
    return np.frombuffer(texts.buffers()[1], np.int32)[texts.offset : texts.offset + len(texts) + 1]


def _join_strings(*parts: pa.Array | str, separator: str = "", null_text: str = "") -> pa.Array:
    """Join ``parts`` row by row. A Python string is repeated in every row."""
    return pc.binary_join_element_wise(*parts, separator, null_handling="replace", null_replacement=null_text)


def _get_plain_columns(table: pa.Table) -> list[pa.Array]:
    """Return each column as one contiguous array without dictionary encoding."""
    columns = [column.combine_chunks() for column in table.columns]
    return [
        column.dictionary_decode() if pa.types.is_dictionary(column.type) else column for column in columns
    ]


def _is_numeric_type(arrow_type: pa.DataType) -> bool:
    """Return whether values are numbers or booleans, which need no quotes."""
    predicates = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return any(predicate(arrow_type) for predicate in predicates)


@cache
def _build_score_strings() -> pa.Array:
    """Return the text of every rounded score. 0.0 and 1.0 keep their point, so that they read as floats."""
    fractions = pa.array(np.arange(1, _SCORE_STEPS) / _SCORE_STEPS).cast(pa.string())
    return pa.concat_arrays([pa.array(["0.0"]), fractions, pa.array(["1.0"])])


def _format_numbers(column: pa.Array) -> pa.Array:
    """Return numbers as strings. Rounded scores use a lookup table, which is several times faster."""
    if column.type == pa.float64() and len(column) and not column.null_count:
        values = column.to_numpy()
        if values.min() >= 0 and values.max() <= 1:
            steps = np.rint(values * _SCORE_STEPS)
            if np.array_equal(steps / _SCORE_STEPS, values):
                return _build_score_strings().take(steps.astype(np.int32))
    return column.cast(pa.string())


def _format_as_text(column: pa.Array) -> pa.Array:
    """Return any other column as strings: nested values as JSON, and bytes that are not UTF-8 as hex."""
    if pa.types.is_nested(column.type):
        texts = [None if value is None else _format_nested_value(value) for value in column.to_pylist()]
        return pa.array(texts, pa.string())
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:  # Invalid UTF-8, or a type without a cast.
        texts = [
            value.hex() if isinstance(value, bytes) else value and str(value) for value in column.to_pylist()
        ]
        return pa.array(texts, pa.string())


def _format_nested_value(value: object) -> str:
    import msgspec  # Unlike json, it writes NaN as null, and supports dates, decimals and bytes.

    return msgspec.json.encode(value, enc_hook=str).decode()


def _find_distinct_bytes(texts: pa.Array) -> set[str]:
    """Return each byte value that occurs in ``texts``, as a character."""
    return {chr(code) for code in np.flatnonzero(np.bincount(view_as_bytes(texts)))}


def _escape_cells(texts: pa.Array) -> pa.Array:
    """Prefix formulas with an apostrophe, against CSV injection, and quote the cells that need it."""
    data, offsets = view_as_bytes(texts), _get_offsets(texts)
    first_bytes = data[offsets[:-1][np.diff(offsets) > 0] - offsets[0]]
    if np.isin(first_bytes, _FORMULA_FIRST_BYTES).any():
        is_formula = pc.and_not(
            pc.match_substring_regex(texts, _FORMULA_PATTERN),
            pc.match_substring_regex(texts, _NUMBER_OR_DASH_PATTERN),
        )
        texts = pc.if_else(is_formula, _join_strings("'", texts), texts)
    if not _find_distinct_bytes(texts).isdisjoint(_CHARACTERS_TO_QUOTE):
        quoted = _join_strings('"', pc.replace_substring(texts, '"', '""'), '"')
        texts = pc.if_else(pc.match_substring_regex(texts, f"[{_CHARACTERS_TO_QUOTE}]"), quoted, texts)
    return texts


def _format_json_values(column: pa.Array) -> pa.Array:
    """Return each value in JSON syntax. Null, NaN and infinity become Arrow nulls."""
    if pa.types.is_floating(column.type):
        return _format_numbers(pc.if_else(pc.is_finite(column), column, None))
    if _is_numeric_type(column.type):
        return _format_numbers(column)
    texts = _format_as_text(column)
    if pa.types.is_nested(column.type):
        return texts
    special_characters = (
        character for character in _find_distinct_bytes(texts) if character in '\\"' or character < " "
    )
    # The backslash sorts last and must be escaped first, because the other escapes add backslashes.
    for character in sorted(special_characters, reverse=True):
        texts = pc.replace_substring(texts, character, json.dumps(character)[1:-1])
    return pc.binary_join_element_wise('"', texts, '"', "")
