"""Encodes parsed columns as a feature matrix, according to a schema."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
import pyarrow as pa

from marginstream.io.errors import RejectKind
from marginstream.io.parsing import arrow, numbers
from marginstream.io.parsing.columns import Column, ParsedRecords, RecordError
from marginstream.io.parsing.timestamps import Timestamps
from marginstream.io.schema.field_roles import get_category_key
from marginstream.io.schema.passthrough import build_passthrough_table
from marginstream.io.schema.schema import Field, Schema


@dataclass(frozen=True)
class EncodedRows:
    """The valid records as rows, and an error for each other record. `Batch` documents the shared fields."""

    columns: tuple[str, ...]
    values: arrow.Floats
    kept: pa.Table
    """The passthrough fields."""
    record_indices: arrow.Indices
    """The record index of each row."""
    errors: list[RecordError]
    """Sorted by record index."""
    labels: list[str | None] | None = None
    true_labels: pa.Array | None = None
    timestamps: Timestamps | None = None

    def __len__(self) -> int:
        return len(self.values)


def encode_rows(part: ParsedRecords, schema: Schema) -> EncodedRows:
    """Encode and validate the rows of ``part``. The result for a row depends on no other row."""
    values = _encode_features(part, schema)
    row_errors = {} if np.isfinite(values).all() else _find_row_errors(part, schema, values)
    passthrough = build_passthrough_table(part, schema)
    valid_rows: arrow.Mask | slice = slice(None)
    if row_errors:
        valid_rows = np.ones(len(part), bool)
        valid_rows[list(row_errors)] = False
        if schema.passthrough_names:
            passthrough = passthrough.filter(arrow.from_numpy(valid_rows))

    labels = true_labels = timestamps = None
    if schema.label_field is not None:
        categories, indices = part.get_column(schema.label_field).to_categories(schema.missing)
        labels = np.array(categories, object)[indices[valid_rows]].tolist()
    if schema.truth_field is not None:
        categories, indices = part.get_column(schema.truth_field).to_categories(schema.missing)
        true_labels = arrow.from_strings(categories).take(arrow.from_numpy(indices[valid_rows]))
    if schema.timestamp_format is not None:
        time_columns = [part.get_column(name) for name in schema.timestamp_format.field_names]
        timestamps = schema.timestamp_format.parse_columns(time_columns)[valid_rows]
    return EncodedRows(
        columns=schema.feature_names,
        values=values[valid_rows],
        kept=passthrough,
        record_indices=part.record_indices[valid_rows],
        errors=sorted([*part.errors, *row_errors.values()], key=attrgetter("record_index")),
        labels=labels,
        true_labels=true_labels,
        timestamps=timestamps,
    )


def _encode_features(part: ParsedRecords, schema: Schema) -> arrow.Floats:
    """Return the matrix of shape (rows, features): NaN where missing, infinite where invalid."""
    values = np.empty((len(part), len(schema.feature_names)), order="F")
    stop = 0
    for field in schema.fields:
        if field.feature_names:
            start, stop = stop, stop + len(field.feature_names)
            column = part.columns.get(field.name)
            values[:, start:stop] = np.nan if column is None else _encode_field(column, field, schema.missing)
    return values


def _encode_field(column: Column, field: Field, missing_tokens: Sequence[str]) -> arrow.Floats:
    """Return one field's columns of the feature matrix. An unknown category is 0 in all of them."""
    if field.role == "vector":
        return column.to_vectors(field.size)
    if field.role == "number":
        values = column.to_numbers(field.unit, (*missing_tokens, *field.categories))
        if field.missing_codes:
            values = np.where(np.isin(values, field.missing_codes), np.nan, values)
        return values[:, None]
    categories, indices = column.to_categories(missing_tokens)
    codes_by_key = {get_category_key(category): code for code, category in enumerate(field.categories)}
    unknown_code = len(field.categories)
    unique_codes = [
        np.nan if category is None else codes_by_key.get(get_category_key(category), unknown_code)
        for category in categories
    ]
    codes = np.array(unique_codes)[indices, None]
    return np.where(np.isnan(codes), np.nan, codes == np.arange(len(codes_by_key)))


def _find_row_errors(part: ParsedRecords, schema: Schema, values: arrow.Floats) -> dict[int, RecordError]:
    """Return the error of each invalid row of the feature matrix ``values``, by row index."""
    errors = {
        row: RecordError(
            int(part.record_indices[row]), None, "every feature is missing", RejectKind.ALL_FEATURES_MISSING
        )
        for row in np.flatnonzero(np.isnan(values).all(axis=1)).tolist()
    }
    errors |= _find_objects_in_numeric_fields(part, schema)
    is_invalid = np.isinf(values)
    invalid_rows = np.flatnonzero(is_invalid.any(axis=1)).tolist()
    if not invalid_rows:
        return errors
    fields_by_feature = [field for field in schema.fields for _ in field.feature_names]
    for row in invalid_rows:
        field = fields_by_feature[is_invalid[row].argmax()]
        if field.role == "vector":
            reason = f"the value is not an array of {field.size} finite numbers"
            kind = RejectKind.NOT_A_NUMBER
        else:
            cell = part.columns[field.name][row : row + 1]
            reason, kind = numbers.diagnose_cell(cell.to_strings()[0].as_py(), cell.decimal_mark)
        errors[row] = RecordError(int(part.record_indices[row]), field.name, reason, kind)
    return errors


def _find_objects_in_numeric_fields(part: ParsedRecords, schema: Schema) -> dict[int, RecordError]:
    """Return errors by row index. Once flattened, such an object is a missing ``x`` and a new ``x.key``."""
    errors = {}
    for name in sorted(part.columns.keys() - schema.fields_by_name.keys()):
        parent = schema.fields_by_name.get(name.partition(".")[0])
        if parent is not None and parent.role == "number" and part.columns[name].is_typed:
            is_object = part.columns[name].get_non_null_mask() & np.isnan(
                part.get_column(parent.name).to_numbers()
            )
            for row in np.flatnonzero(is_object).tolist():
                errors[row] = RecordError(
                    int(part.record_indices[row]),
                    parent.name,
                    "an object is not a number",
                    RejectKind.NOT_A_NUMBER,
                )
    return errors


def concatenate_rows(parts: Sequence[EncodedRows]) -> EncodedRows:
    """Concatenate one or more parts that were encoded with the same schema."""
    first = parts[0]
    if len(parts) == 1:
        return first
    labels = true_labels = timestamps = None
    if first.labels is not None:
        labels = [label for part in parts for label in part.labels or ()]
    if first.true_labels is not None:
        true_labels = pa.concat_arrays([part.true_labels for part in parts])
    if first.timestamps is not None:
        timestamps = np.concatenate([part.timestamps for part in parts if part.timestamps is not None])
    return EncodedRows(
        columns=first.columns,
        values=np.concatenate([part.values for part in parts]),
        kept=pa.concat_tables([part.kept for part in parts]),
        record_indices=np.concatenate([part.record_indices for part in parts]),
        errors=[error for part in parts for error in part.errors],
        labels=labels,
        true_labels=true_labels,
        timestamps=timestamps,
    )
