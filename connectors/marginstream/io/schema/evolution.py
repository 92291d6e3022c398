"""Schema evolution: extends the schema when a row has a field or value that the inference sample lacked.

A change takes effect at the row that causes it, and depends on that row alone. So each row has the same
features regardless of block boundaries, and of where a run resumes.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from marginstream.io.errors import RejectKind
from marginstream.io.parsing import arrow, limits
from marginstream.io.parsing.columns import Column, ParsedRecords
from marginstream.io.parsing.names import is_selected
from marginstream.io.schema.encoding import EncodedRows, encode_rows
from marginstream.io.schema.field_roles import HIGH_CARDINALITY_REASON, get_category_key, infer_field_role
from marginstream.io.schema.field_sample import FieldSample
from marginstream.io.schema.missing_codes import UNAMBIGUOUS_CODES
from marginstream.io.schema.schema import Field, Schema

# Changes come in bursts, and each discards the rest of its window, so the next window starts small.
_INITIAL_WINDOW_RECORDS = 16
_WINDOW_GROWTH_FACTOR = 4  # Reaches the size of a block within a few windows.
_LATE_FIELD_LIMIT_WARNING = (
    f"more than {limits.MAX_LATE_FIELDS:,} new fields appeared after the first rows; the rest are left out"
)


class Segment(NamedTuple):
    """The records with indices from ``start`` to ``stop``, encoded with one schema."""

    rows: EncodedRows
    schema: Schema
    start: int
    stop: int


def encode_with_schema_changes(part: ParsedRecords, schema: Schema) -> Iterator[Segment]:
    """Encode ``part`` in consecutive segments, starting with ``schema`` and evolving it where needed."""
    start, window_size = part.start, part.stop - part.start
    while start < part.stop:
        window_size = min(window_size, max(1, limits.MAX_CELLS // len(schema.feature_names)))
        window = part.slice_records(start, start + window_size)
        rows = encode_rows(window, schema)
        first_changes = _find_first_changes(window, rows, schema)
        if not first_changes:
            yield Segment(rows, schema, start, window.stop)
            start, window_size = window.stop, _WINDOW_GROWTH_FACTOR * window_size
            continue
        change_index = min(first_changes.values())
        if change_index > start:
            earlier_rows = encode_rows(window.slice_records(start, change_index), schema)
            yield Segment(earlier_rows, schema, start, change_index)
        record = window.slice_records(change_index, change_index + 1)
        changed_names = sorted(name for name, index in first_changes.items() if index == change_index)
        schema = _evolve_schema(schema, record, changed_names)
        yield Segment(encode_rows(record, schema), schema, record.start, record.stop)
        start, window_size = record.stop, _INITIAL_WINDOW_RECORDS


def _find_first_changes(part: ParsedRecords, rows: EncodedRows, schema: Schema) -> dict[str, int]:
    """Return, for each field that must change, the index of the first record that requires it."""
    rejected = [error.record_index for error in rows.errors]
    malformed = [
        error.record_index for error in rows.errors if error.kind is not RejectKind.ALL_FEATURES_MISSING
    ]
    may_have_codes = np.fmin.reduce(rows.values, axis=None, initial=0) <= max(UNAMBIGUOUS_CODES)
    first_changes = {}
    for name, column in part.columns.items():
        field = schema.fields_by_name.get(name)
        if field is None or field.role != "number":
            is_new = _find_new_values(column, field, schema)
        elif may_have_codes and field.detect_missing_codes:
            is_new = _find_new_codes(column, field, schema)
        else:
            continue
        if is_new is None or not is_new.any():
            continue
        # A record with only unknown keys is another type of message, such as a heartbeat, and adds no field.
        excluded = rejected if field is None else malformed
        record_indices = np.setdiff1d(part.record_indices[is_new], excluded, assume_unique=True)
        if len(record_indices):
            first_changes[name] = int(record_indices[0])
    return first_changes


def _find_new_codes(column: Column, field: Field, schema: Schema) -> arrow.Mask:
    """Return which rows hold a missing-value code that the numeric ``field`` does not have yet."""
    new_codes = [code for code in UNAMBIGUOUS_CODES if code not in field.missing_codes]
    return np.isin(column.to_numbers(field.unit, schema.missing), new_codes)


def _find_new_values(column: Column, field: Field | None, schema: Schema) -> arrow.Mask | None:
    """Return which rows hold a first value or a new category, or None if none can. A new field is None."""
    if field is None and schema.late_field_limit_reached:
        return None
    if field is None or field.role == "empty":
        return ~np.isnan(column.to_numbers(missing_tokens=schema.missing))
    # A late field that is full can change once more: a further category makes it an ignored field.
    max_category_count = field.size + 1 if field.is_late else field.size
    if field.role == "constant" or (field.role == "category" and len(field.categories) < max_category_count):
        known_keys = set(map(get_category_key, field.categories))
        categories, indices = column.to_categories(schema.missing)
        is_new = np.array(
            [value is not None and get_category_key(value) not in known_keys for value in categories]
        )
        return is_new[indices] if is_new.any() else None
    return None


def _evolve_schema(schema: Schema, record: ParsedRecords, changed_names: list[str]) -> Schema:
    """Return ``schema`` with ``changed_names`` updated for the one row of ``record``, within the limits."""
    fields = dict(schema.fields_by_name)
    remaining_features = limits.MAX_FEATURES - len(schema.feature_names)
    for name in changed_names:
        old_field = fields.get(name)
        if old_field is None and len(fields) - schema.sampled_field_count >= limits.MAX_LATE_FIELDS:
            warnings = tuple(dict.fromkeys((*schema.warnings, _LATE_FIELD_LIMIT_WARNING)))
            schema = replace(schema, warnings=warnings, late_field_limit_reached=True)
            continue
        if old_field is None or old_field.role == "empty":
            new_field = _infer_late_field(name, record.columns[name], schema)
        else:
            new_field = _extend_field(old_field, record.columns[name], schema)
        added_features = new_field.feature_count - (old_field.feature_count if old_field else 0)
        if added_features <= remaining_features:
            fields[name] = new_field
            remaining_features -= added_features
        elif old_field is not None and old_field.role == "category":
            fields[name] = replace(old_field, size=len(old_field.categories), is_late=False)
        else:
            fields[name] = Field(name, "other", f"it would make more than {limits.MAX_FEATURES:,} features")
    return replace(schema, fields=tuple(fields.values()))


def _extend_field(field: Field, cell: Column, schema: Schema) -> Field:
    """Return a numeric, constant or categorical ``field`` after the new value in the one row of ``cell``."""
    if field.role == "number":
        code = float(cell.to_numbers(field.unit, schema.missing)[0])
        return replace(field, missing_codes=(*field.missing_codes, code))
    if field.role == "constant" and np.isfinite(cell.to_numbers()[0]):
        reason = f"a number; {field.categories[0]!r} means missing"
        return replace(field, role="number", reason=reason, missing_codes=schema.missing_codes)
    if field.is_late and len(field.categories) == field.size:
        return Field(field.name, "other", HIGH_CARDINALITY_REASON, is_late=True)
    categories, [index] = cell.to_categories(schema.missing)
    return replace(field, role="category", reason="", categories=(*field.categories, categories[index] or ""))


def _infer_late_field(name: str, cell: Column, schema: Schema) -> Field:
    """Return the role of a field from its first value, in the one row of ``cell``, and the options."""
    if is_selected(name, schema.ignore):
        return Field(name, "other", "named in --ignore", is_late=True)
    is_requested = is_selected(name, schema.features or ())
    if schema.features is not None and not is_requested:
        return Field(name, "other", "not named in --features", is_late=True)
    sample = FieldSample(name, [(cell, np.ones(1, bool))], schema.missing)
    field = infer_field_role(sample, is_requested=is_requested)
    return replace(field, missing_codes=schema.missing_codes if field.role == "number" else (), is_late=True)
