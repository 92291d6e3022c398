"""Writes tables to one file as CSV, TSV, JSON Lines or Parquet, depending on its suffix."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from marginstream.io.atomic_write import add_filename_to_errors, get_temporary_path, replace_atomically
from marginstream.io.errors import InputError
from marginstream.io.output import text_format
from marginstream.io.output.output_file import OutputFile, create_output_changed_error, is_stream
from marginstream.io.state.positions import ParquetWriterPosition, TextWriterPosition, WriterPosition

_FORMATS_BY_SUFFIX = {
    "": "csv",
    ".csv": "csv",
    ".txt": "csv",
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
}
_CODECS_BY_SUFFIX = {".gz": "gzip", ".zst": "zstd"}
_DELIMITERS = {"csv": ",", "tsv": "\t"}
# Large enough to compress and scan well, and small enough to hold in memory.
_ROW_GROUP_ROWS = 128 * 1024
# An unbounded source yields tables of a row or two, each with a kilobyte of overhead until they are merged.
_MAX_BUFFERED_TABLES = 1000


def write_table(table: pa.Table, path: Path | None, output_format: str | None = None) -> None:
    """Write a whole table to a file, or to standard output for None."""
    writer = open_writer(path, output_format)
    try:
        for start in range(0, max(len(table), 1), _ROW_GROUP_ROWS):
            writer.write(table.slice(start, _ROW_GROUP_ROWS))
        writer.flush(durable=False)
    finally:
        writer.close()


def open_writer(path: Path | None, output_format: str | None = None) -> TextWriter | ParquetWriter:
    """Return a writer for ``output_format`` or the suffix of ``path``. The first write opens the file."""
    name = Path(path.name.lower() if path else "")
    codec = _CODECS_BY_SUFFIX.get(name.suffix)
    format_suffix = Path(name.stem).suffix if codec else name.suffix
    output_format = output_format or _FORMATS_BY_SUFFIX.get(format_suffix)
    if output_format is None:
        raise InputError(
            f"cannot infer the output format of {path}; end it in .csv, .tsv, .jsonl or .parquet"
        )
    if output_format != "parquet":
        return TextWriter(path, output_format, codec)
    if path is None or codec or is_stream(path):
        raise InputError("Parquet needs a plain file; give one, such as -o out.parquet")
    return ParquetWriter(path)


def _validate_columns(expected_names: Sequence[str], table: pa.Table) -> None:
    if table.column_names != list(expected_names):
        raise InputError(
            f"the output so far has the fields {', '.join(expected_names)}, and cannot continue with "
            f"{', '.join(table.column_names)}; write to another file"
        )


class TextWriter:
    """Writes CSV, TSV or JSON Lines. Each write is compressed separately, so the file can be truncated."""

    supports_frequent_flush = True

    def __init__(self, path: Path | None, output_format: str, codec: str | None) -> None:
        self._file = OutputFile(path)
        self._delimiter = _DELIMITERS.get(output_format)
        self._codec = codec and pa.Codec(codec, compression_level=1)
        self._column_names: tuple[str, ...] | None = None

    def seek(self, position: WriterPosition | None, *, keep_uncommitted: bool = False) -> None:
        """Resume after ``position``. With ``keep_uncommitted``, the complete rows after it are kept."""
        assert not isinstance(position, ParquetWriterPosition), "a run resumes only into the same format"
        row_terminator = b"" if self._codec else b"\n"
        self._file.seek(position.file if position else None, row_terminator if keep_uncommitted else None)
        self._column_names = position.column_names if position and self._file.size_bytes else None

    def write(self, table: pa.Table) -> None:
        if self._column_names is None:
            self._column_names = tuple(table.column_names)
            if self._delimiter:
                self._write_bytes(text_format.format_delimited_header(table.column_names, self._delimiter))
        _validate_columns(self._column_names, table)
        if not len(table):
            return
        if self._delimiter:
            lines = text_format.format_delimited_rows(table, self._delimiter, "\n")
        else:
            lines = text_format.format_json_rows(table, "\n")
        self._write_bytes(text_format.view_as_bytes(lines).data)

    def flush(self, *, durable: bool) -> TextWriterPosition:
        return TextWriterPosition(self._file.flush(durable=durable), self._column_names)

    def close(self) -> None:
        self._file.close()

    def _write_bytes(self, data: bytes | memoryview) -> None:
        self._file.write(self._codec.compress(data, asbytes=True) if self._codec else data)


class ParquetWriter:
    """Writes to a temporary file, which `flush` closes and renames: an open Parquet file is unreadable."""

    supports_frequent_flush = False

    def __init__(self, path: Path) -> None:
        self._path = path
        self._written_row_count = 0
        self._buffered_tables: list[pa.Table] = []
        self._buffered_row_count = 0
        self._writer: Any = None

    def seek(self, position: WriterPosition | None, *, keep_uncommitted: bool = False) -> None:
        """Resume after ``position``. Later rows are always discarded, regardless of ``keep_uncommitted``."""
        import pyarrow.parquet as pq

        assert not isinstance(position, TextWriterPosition), "a run resumes only into the same format"
        self.close()
        self._written_row_count = position.row_count if position else 0
        if not self._written_row_count:
            return
        if not self._path.exists() or pq.read_metadata(self._path).num_rows < self._written_row_count:
            raise create_output_changed_error(self._path)

    def write(self, table: pa.Table) -> None:
        if self._writer is None:
            self._open_temporary_file(table.schema)
        _validate_columns(self._writer.schema.names, table)
        self._buffered_tables.append(table)
        self._buffered_row_count += len(table)
        if self._buffered_row_count >= _ROW_GROUP_ROWS:
            self._write_row_group()
        elif len(self._buffered_tables) >= _MAX_BUFFERED_TABLES:
            self._buffered_tables = [pa.concat_tables(self._buffered_tables).combine_chunks()]

    def flush(self, *, durable: bool) -> ParquetWriterPosition:
        if self._writer is not None:
            with replace_atomically(self._path):
                self._write_row_group()
                self._writer.close()
            self._writer = None
        return ParquetWriterPosition(self._written_row_count)

    def close(self) -> None:
        if self._writer is not None:
            get_temporary_path(self._path).unlink(missing_ok=True)
        self._writer, self._buffered_tables, self._buffered_row_count = None, [], 0

    def _open_temporary_file(self, schema: pa.Schema) -> None:
        """Open the temporary file, and copy the committed rows into it."""
        import pyarrow.parquet as pq

        self._writer = pq.ParquetWriter(get_temporary_path(self._path), schema, compression="zstd")
        if remaining_count := self._written_row_count:
            with pq.ParquetFile(self._path) as committed_file, add_filename_to_errors(self._path):
                for rows in committed_file.iter_batches(_ROW_GROUP_ROWS):
                    if remaining_count > 0:
                        self._writer.write_batch(rows.slice(0, remaining_count))
                    remaining_count -= len(rows)

    def _write_row_group(self) -> None:
        if self._buffered_tables:
            with add_filename_to_errors(self._path):
                self._writer.write_table(pa.concat_tables(self._buffered_tables))
        self._written_row_count += self._buffered_row_count
        self._buffered_tables, self._buffered_row_count = [], 0
