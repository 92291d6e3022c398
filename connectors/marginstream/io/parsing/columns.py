"""Parsed records in columnar form, the common representation of all input formats."""

import math
import re
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from marginstream.io.errors import RejectKind
from marginstream.io.parsing import arrow, numbers

Cells = Sequence[Any] | arrow.Floats
"""Decoded JSON values: a list, or a numpy array if all are floats."""

_FLOAT_COMPATIBLE_TYPES = {float, int, bool, type(None)}
_encode_json = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode


class RecordError(NamedTuple):
    """Why a record is invalid."""

    record_index: int
    """The index among the records that were parsed together."""
    column: str | None
    reason: str
    kind: RejectKind = RejectKind.OTHER


@dataclass(frozen=True)
class Column:
    """The cells of one field in consecutive records.

    In its methods, ``missing_tokens`` are the cells that mean a missing value in addition to the defaults.
    """

    cells: pa.Array | Cells
    """Arrow strings or numbers, or decoded JSON values."""
    decimal_mark: str = "."
    is_typed: bool = True
    """Whether the format distinguishes the number 7 from the string "7", as JSON does and CSV does not."""

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, rows: slice) -> Column:
        return Column(self.cells[rows], self.decimal_mark, self.is_typed)

    def has_typed_strings(self) -> bool:
        """Return whether the format declares any cell to be a string."""
        if isinstance(self.cells, pa.Array):
            return self.is_typed and self.cells.type == pa.string() and self.cells.null_count < len(self)
        return str in set(map(type, self.cells))

    def get_non_null_mask(self) -> arrow.Mask:
        """Return which rows have the field with a value other than null."""
        if isinstance(self.cells, list):
            return np.array([cell is not None for cell in self.cells], bool)
        if isinstance(self.cells, pa.Array):
            return arrow.to_mask(self.cells.is_valid())
        return np.ones(len(self), bool)

    def to_strings(self) -> pa.Array:
        """Return the cells as Arrow strings. Those that are strings already are unchanged."""
        if isinstance(self.cells, pa.Array):
            return self.cells.cast(pa.string())
        if set(map(type, self.cells)) == {int}:
            with suppress(OverflowError):
                return arrow.from_numpy(np.array(self.cells, np.int64)).cast(pa.string())
        return arrow.from_strings(
            [
                cell if cell is None or type(cell) is str else format_value(cell)
                for cell in to_list(self.cells)
            ]
        )

    def to_numbers(self, unit: str = "", missing_tokens: Collection[str] = ()) -> arrow.Floats:
        """Return the cells as floats: NaN where missing, infinite where invalid."""
        if isinstance(self.cells, np.ndarray):
            return self.cells
        if not isinstance(self.cells, pa.Array):
            if (values := _convert_to_floats(self.cells)) is not None:
                return values
        elif self.cells.type != pa.string():
            return arrow.to_numpy(self.cells, np.float64, np.nan)
        return numbers.parse_numbers(self.to_strings(), self.decimal_mark, unit, missing_tokens)

    def to_vectors(self, size: int) -> arrow.Floats:
        """Return the cells with shape (rows, ``size``): NaN where missing, infinite where invalid."""
        cells = self.to_strings().to_pylist() if isinstance(self.cells, pa.Array) else self.cells
        values = np.full((len(cells), size), np.nan)
        for row, cell in enumerate(cells):
            is_missing = cell is None or (isinstance(cell, str) and normalize_category(cell) is None)
            if not is_missing:
                vector = parse_vector(cell)
                values[row] = vector if vector is not None and len(vector) == size else np.inf
        return values

    def to_categories(self, missing_tokens: Collection[str] = ()) -> tuple[list[str | None], arrow.Indices]:
        """Return `normalize_category` of each unique cell, and each row's index into that list."""
        unique_texts, indices = arrow.factorize_strings(self.to_strings())
        return [*(normalize_category(text, missing_tokens) for text in unique_texts), None], indices


@dataclass(frozen=True)
class ParsedRecords:
    """The columns of the records with indices from ``start`` to ``stop``, among those parsed together.

    Each record in that range is either a row of ``columns`` or an entry of ``errors``.
    """

    columns: dict[str, Column]
    record_indices: arrow.Indices
    """The record index of each row, ascending."""
    errors: list[RecordError]
    start: int
    stop: int

    def __len__(self) -> int:
        return len(self.record_indices)

    def slice_records(self, start: int, stop: int) -> ParsedRecords:
        """Return the rows and errors with record indices from ``start`` up to, not including, ``stop``."""
        stop = min(stop, self.stop)
        if (start, stop) == (self.start, self.stop):
            return self
        rows = slice(*np.searchsorted(self.record_indices, [start, stop]).tolist())
        columns = {name: column[rows] for name, column in self.columns.items()}
        errors = [error for error in self.errors if start <= error.record_index < stop]
        return ParsedRecords(columns, self.record_indices[rows], errors, start, stop)

    def get_column(self, name: str) -> Column:
        """Return the column ``name``, or a column of nulls if no record has that field."""
        return self.columns[name] if name in self.columns else Column(pa.nulls(len(self), pa.string()))


def normalize_category(text: str, missing_tokens: Collection[str] = ()) -> str | None:
    """Normalize the Unicode, whitespace and ``.0`` suffix of a category or label. Return None if missing.

    >>> normalize_category(" red "), normalize_category("3.0"), normalize_category("NA")
    ('red', '3', None)
    """
    text = " ".join(unicodedata.normalize("NFKC", text).replace("\0", "").split())
    if text.lower() in numbers.MISSING_TOKENS or text in missing_tokens:
        return None
    return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdigit() else text


def format_value(value: Any) -> str:
    """Return a decoded JSON, Avro or Parquet value as text, in JSON syntax where it has one."""
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, (bool, int, float, list, dict, bytes)):
        with suppress(UnicodeError, TypeError):
            return _encode_json(value).decode().strip('"')
    return str(value)


def parse_vector(cell: Any) -> arrow.Floats | None:
    """Parse a list of numbers, or its text such as ``[1, 2]`` or ``[1 2]``. Return None for anything else."""
    if isinstance(cell, str) and (match := re.fullmatch(r"\s*\[([^\[\]]*)\]\s*", cell)):
        with suppress(ValueError):
            return np.array(match[1].replace("null", "nan").replace(",", " ").split(), np.float64)
    return _convert_to_floats(cell) if isinstance(cell, list) else None


def to_list(cells: Cells) -> Sequence[Any]:
    """Return the cells as Python objects."""
    return cells.tolist() if isinstance(cells, np.ndarray) else cells


def _convert_to_floats(cells: Sequence[Any]) -> arrow.Floats | None:
    """Return the cells as floats, with NaN for None. Return None if any cell is not convertible."""
    if set(map(type, cells)) <= _FLOAT_COMPATIBLE_TYPES:
        with suppress(OverflowError):
            return np.array(cells, np.float64)
    return None
