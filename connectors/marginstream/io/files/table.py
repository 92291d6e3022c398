"""Reads entire inputs without a model: as one batch of features, or as one dict per record."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from marginstream.io.batch import Batch
from marginstream.io.errors import InputError, Reject
from marginstream.io.files.file_position import FilePosition
from marginstream.io.files.inference_sample import read_inference_sample
from marginstream.io.files.inputs import read_inputs
from marginstream.io.files.paths import Paths, format_path, is_pipe, validate_input_paths
from marginstream.io.files.record_converter import Record, RecordConverter
from marginstream.io.files.reject_rate import create_strict_error
from marginstream.io.files.source import FileSource
from marginstream.io.schema.encoding import concatenate_rows, encode_rows
from marginstream.io.schema.evolution import encode_with_schema_changes
from marginstream.io.schema.options import ReadOptions


def read_table(paths: Paths, options: ReadOptions | None = None) -> Batch:
    """Return all rows as one batch. A field or category that first appears late is a feature of every row."""
    with FileSource(paths, options) as source:
        parts = [part for part in source.read_parts() if part is not None]
        schema = source.schema
        assert schema is not None, "read_parts raises for an input without rows"
        # The first pass only evolves the schema. The second encodes every row with the result.
        for part in parts:
            for segment in encode_with_schema_changes(part.fields, schema):
                schema = segment.schema
        source.schema = schema
        encoded_parts, batches = [], []
        for part in parts:
            rows = encode_rows(part.fields, schema)
            encoded_parts.append(rows)
            batches.append(source.create_batch(part, rows, part.fields.start, part.fields.stop))
        rejects = [reject for batch in batches for reject in batch.rejects]
        if rejects and source.options.strict:
            raise create_strict_error(rejects[0])
        position = source.create_final_batch().position
    kept = pa.concat_tables([batch.kept for batch in batches])
    return Batch.from_encoded_rows(concatenate_rows(encoded_parts), kept, position, rejects, schema)


def read_records(paths: Paths, options: ReadOptions | None = None) -> Iterator[Record | Reject]:
    """Yield each record as a dict of JSON-typed values, or as a `Reject` if it cannot be parsed."""
    records = _generate_records(validate_input_paths(paths), options or ReadOptions())
    return (record for record in records if record is not None)


def _generate_records(paths: list[Path], options: ReadOptions) -> Iterator[Record | Reject | None]:
    """Like `read_records`, but also yield None while the inference sample waits for a pipe."""
    blocks = read_inputs([(path, FilePosition.at_start(path)) for path in paths], options, follow=False)
    sample = yield from read_inference_sample(blocks, is_unbounded=any(map(is_pipe, paths)))
    if not sample.parts:
        raise InputError(f"{format_path(paths[0])}: there are no rows of data")
    converter = RecordConverter(sample.parts, options.missing or ())
    for reader, block in sample.all_blocks:
        if block is None:
            continue
        for record in converter.convert_block(reader, block):
            if isinstance(record, Reject) and options.strict:
                raise create_strict_error(record)
            yield record
