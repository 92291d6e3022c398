"""Passthrough fields, which are copied to the output as strings, exactly as they were written."""

from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa

from marginstream.io.parsing import arrow
from marginstream.io.parsing.columns import ParsedRecords, normalize_category
from marginstream.io.schema.field_sample import FieldSample
from marginstream.io.schema.schema import Schema

# The digits and the exponent are bounded, so that a very long id or a code such as 12e999 stays a string.
_JSON_NUMBER = r"-?(?:0|[1-9][0-9]{0,30})(?:\.[0-9]+)?(?:[eE](?:-[0-9]{1,3}|\+?[0-2]?[0-9]{1,2}))?"
_ARRAY_ITEM = rf" ?(?:{_JSON_NUMBER}|null)"
_JSON_LITERAL = rf"^(?:{_JSON_NUMBER}|true|false|\[{_ARRAY_ITEM}(?:,{_ARRAY_ITEM})*\])$"
_LITERAL_METADATA = {b"literal": b"true"}


def has_only_json_literals(sample: FieldSample) -> bool:
    """Return whether every cell that is not missing is a JSON number, boolean or array of numbers."""
    if any(column.has_typed_strings() for column, _ in sample.parts):
        return False
    is_literal = arrow.match_regex(sample.strings, _JSON_LITERAL)
    other_texts, _ = arrow.factorize_strings(sample.strings.filter(arrow.from_numpy(~is_literal)))
    return bool(is_literal.any()) and not any(map(normalize_category, other_texts))


def build_passthrough_table(part: ParsedRecords, schema: Schema) -> pa.Table:
    """Return the passthrough fields of every row. Arrow metadata marks those in `Schema.literal_names`."""
    fields = [
        pa.field(name, pa.string(), metadata=_LITERAL_METADATA if name in schema.literal_names else None)
        for name in schema.passthrough_names
    ]
    arrays = [part.get_column(name).to_strings() for name in schema.passthrough_names]
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def find_json_literals(table: pa.Table, name: str) -> arrow.Mask:
    """Return which cells of the column ``name`` are written to JSON verbatim, without quotes."""
    if table.schema.field(name).metadata != _LITERAL_METADATA or not len(table):
        return np.zeros(len(table), bool)
    return np.concatenate([arrow.match_regex(chunk, _JSON_LITERAL) for chunk in table[name].chunks])


def add_result_columns(
    passthrough: pa.Table,
    columns: Mapping[str, pa.Array],
    *,
    prepend: bool = False,
    reserved_names: Collection[str] = (),
) -> pa.Table:
    """Return the passthrough fields with ``columns`` after them, or before them with ``prepend``.

    A passthrough field whose name is in ``columns`` or ``reserved_names`` gets the prefix ``input_``,
    repeated until the name is unique.
    """
    reserved = {*columns, *reserved_names}
    used_names = {*reserved, *passthrough.column_names}
    renamed = []
    for field, cells in zip(passthrough.schema, passthrough.columns, strict=True):
        name = field.name
        while field.name in reserved and name in used_names:
            name = f"input_{name}"
        renamed.append((field.with_name(name), cells))
    added = [(pa.field(name, cells.type), cells) for name, cells in columns.items()]
    fields, arrays = zip(*(added + renamed if prepend else renamed + added), strict=True)
    return pa.Table.from_arrays(list(arrays), schema=pa.schema(fields))
