"""Converts the records of any file format to dicts of JSON-typed values, for ``publish``."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from marginstream.io.errors import Reject
from marginstream.io.files.blocks import Block
from marginstream.io.files.readers.base import Reader
from marginstream.io.parsing import arrow
from marginstream.io.parsing.columns import Column, ParsedRecords, parse_vector
from marginstream.io.parsing.json_records import load_record
from marginstream.io.parsing.names import NameResolver
from marginstream.io.schema import time_fields
from marginstream.io.schema.field_roles import infer_field_role
from marginstream.io.schema.field_sample import collect_field_samples
from marginstream.io.schema.passthrough import has_only_json_literals
from marginstream.io.schema.schema import Field

Record = dict[str, Any]

_UNSAMPLED_FIELD = Field("", "empty", "")
_INTEGER_PATTERN = r"^\s*-?(0|[1-9][0-9]{0,30})\s*$"
_LEADING_ZERO_PATTERN = r"^\s*0[0-9]"


class RecordConverter:
    """Gives the cells of a table the types that their columns have in ``sample``. JSON is not converted."""

    def __init__(self, sample: Sequence[ParsedRecords], missing_tokens: tuple[str, ...]) -> None:
        samples = collect_field_samples(sample, [np.ones(len(part), bool) for part in sample], missing_tokens)
        has_hour = time_fields.has_hour_field(samples)
        self._fields = {name: infer_field_role(samples[name], has_hour=has_hour) for name in samples}
        self._literal_names = {name for name in samples if has_only_json_literals(samples[name])}
        self._name_resolver = NameResolver(samples)
        self._missing_tokens = missing_tokens

    def convert_block(self, reader: Reader, block: Block) -> Iterator[Record | Reject]:
        """Yield the records of ``block`` in order, with a `Reject` for each that cannot be parsed."""
        for part in reader.parse_block(block, None, self._name_resolver):
            indices = part.record_indices.tolist()
            if reader.has_fixed_columns:
                columns = [self._convert_column(name, column) for name, column in part.columns.items()]
                records = [dict(zip(part.columns, row, strict=True)) for row in zip(*columns, strict=True)]
            else:
                records = [load_record(reader.get_raw_record(block, index)) for index in indices]
            results: dict[int, Record | Reject] = dict(zip(indices, records, strict=True))
            results.update((error.record_index, reader.create_reject(block, error)) for error in part.errors)
            yield from (results[index] for index in sorted(results))

    def _convert_column(self, name: str, column: Column) -> list[Any]:
        """Return the typed cells. One that does not match its column's type stays a string."""
        field = self._fields.get(name, _UNSAMPLED_FIELD)
        strings = column.to_strings()
        cells: list[Any] = strings.to_pylist()
        if field.role != "number":
            categories, indices = column.to_categories(self._missing_tokens)
            cells = [
                None if categories[index] is None else cell
                for index, cell in zip(indices, cells, strict=True)
            ]
        if field.role == "vector":
            return [cell if (vector := parse_vector(cell)) is None else vector.tolist() for cell in cells]
        if field.role not in ("number", "empty") and name not in self._literal_names:
            return cells

        is_integer = arrow.match_regex(strings, _INTEGER_PATTERN).tolist()
        is_code = [False] * len(cells)  # Such as the id 007, which stays a string.
        if field.role != "number":
            is_code = arrow.match_regex(strings, _LEADING_ZERO_PATTERN).tolist()
        for row, value in enumerate(column.to_numbers(field.unit, self._missing_tokens).tolist()):
            if is_integer[row]:
                cells[row] = int(cells[row])
            elif math.isnan(value):
                cells[row] = None
            elif math.isfinite(value) and not is_code[row]:
                is_boolean = cells[row].strip()[:1] in "tTfF"
                cells[row] = bool(value) if is_boolean else value
        return cells
