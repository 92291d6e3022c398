"""Writes small input files, reads them, and flattens the batches so that runs can be compared."""

import json
import math
from contextlib import contextmanager
from unittest import mock

import msgspec
import numpy as np

from marginstream.io.files import inference_sample, streams
from marginstream.io.files.detection import layout
from marginstream.io.files.readers import text
from marginstream.io.files.source import FileSource
from marginstream.io.files.table import read_table
from marginstream.io.schema.options import ReadOptions
from marginstream.io.schema.passthrough import find_json_literals
from marginstream.io.schema.schema import Schema
from marginstream.io.state.input_schema import SavedSchema
from marginstream.io.state.positions import SourcePosition


def write_file(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def parse_table(directory, content, **options):
    """Write ``content`` to in.csv, whatever its format, and read it as one batch."""
    return read_table(write_file(directory / "in.csv", content), ReadOptions(**options))


def format_csv(columns):
    """Return a dict of columns as CSV with a header. Cells are not quoted."""
    rows = zip(*columns.values(), strict=True)
    return "".join(",".join(map(str, row)) + "\n" for row in [columns, *rows])


def format_jsonl(columns):
    rows = zip(*(np.asarray(cells).tolist() for cells in columns.values()), strict=True)
    return "".join(json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows)


def make_noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=count).round(4)


def flatten_batches(batches):
    """Return the rows as (features, passthrough fields, label), and the rejects. NaN becomes None."""
    rows, rejects = [], []
    for batch in batches:
        labels = batch.labels or [None] * len(batch)
        for values, kept, label in zip(batch.values.tolist(), batch.kept.to_pylist(), labels, strict=True):
            features = [
                (name, None if math.isnan(value) else value)
                for name, value in zip(batch.columns, values, strict=True)
            ]
            rows.append((features, kept, label))
        rejects += batch.rejects
    return rows, rejects


def read_batches(paths, position=None, **options):
    """Return all batches after ``position``, which is first round-tripped through JSON like saved state."""
    position = msgspec.json.decode(msgspec.json.encode(position), type=SourcePosition | None)
    with FileSource(paths, ReadOptions(**options), position) as source:
        return list(source)


@contextmanager
def use_small_blocks(block_bytes, sample_record_count=30):
    """Make a small file take the code paths of a large one: a short sample, then small blocks."""
    with (
        mock.patch.object(streams, "CHUNK_BYTES", block_bytes),
        mock.patch.object(text, "MIN_BLOCK_BYTES_PER_COLUMN", 0),
        mock.patch.object(layout, "SAMPLE_BYTES", 300),
        mock.patch.object(inference_sample, "SAMPLE_RECORDS", sample_record_count),
    ):
        yield


def to_records(table):
    """Return a table of passthrough fields as dicts, with the types that they have in JSON output."""
    columns = {}
    for name in table.column_names:
        cells = columns[name] = table[name].to_pylist()
        rows = np.flatnonzero(find_json_literals(table, name)).tolist()
        for row, value in zip(rows, json.loads(f"[{','.join(cells[row] for row in rows)}]"), strict=True):
            cells[row] = value
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def round_trip_schema(schema):
    """Return the schema after it is saved as JSON and loaded again."""
    return Schema.from_saved(msgspec.json.decode(msgspec.json.encode(schema.saved), type=SavedSchema))
