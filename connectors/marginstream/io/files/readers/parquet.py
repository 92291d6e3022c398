"""Reads Parquet files. A position's offset and a reject's location count rows."""

import io
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from marginstream.io.errors import InputError
from marginstream.io.files.blocks import Block
from marginstream.io.files.file_position import FilePosition
from marginstream.io.files.readers.base import Reader
from marginstream.io.parsing import limits
from marginstream.io.parsing.columns import Column, ParsedRecords, format_value
from marginstream.io.parsing.names import NameResolver, make_unique_names
from marginstream.io.schema.schema import Schema

_BLOCK_VALUES = 1 << 18  # About as many as a block of text holds.
_MIN_BLOCK_ROWS = 64  # Amortizes the fixed cost per column of a very wide table.
_COLUMN_BUFFER_BYTES = 64 << 10  # Small, because each column has its own read buffer.


class ParquetReader(Reader):
    location_unit = "row"

    def __init__(self, file: io.BufferedReader, position: FilePosition) -> None:
        super().__init__(file, position)
        self._size_bytes = file.seek(0, io.SEEK_END)
        self._extend_checksum(self._size_bytes)

    def read_blocks(self) -> Iterator[Block | None]:
        try:
            yield from self._read_row_groups(
                pyarrow.parquet.ParquetFile(self._file, buffer_size=_COLUMN_BUFFER_BYTES)
            )
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InputError(f"{self.name} cannot be read as Parquet: {error}") from None

    def _read_row_groups(self, file: pyarrow.parquet.ParquetFile) -> Iterator[Block]:
        metadata = file.metadata
        if metadata.num_columns > limits.MAX_FEATURES:
            raise InputError(f"{self.name} has more than {limits.MAX_FEATURES:,} columns, which is the limit")
        row_offset, resume_offset = 0, self.position.offset
        for group_index in range(metadata.num_row_groups):
            group = metadata.row_group(group_index)
            if row_offset + group.num_rows <= resume_offset or not group.num_rows:
                row_offset += group.num_rows
                continue
            value_count = sum(group.column(index).num_values for index in range(group.num_columns))
            batch_size = max(_MIN_BLOCK_ROWS, _BLOCK_VALUES * group.num_rows // max(1, value_count))
            for records in file.iter_batches(batch_size, [group_index], use_threads=False):
                records.validate(full=True)
                row_numbers = np.arange(row_offset + 1, row_offset + len(records) + 1)
                block = Block(records, row_numbers, row_numbers)[max(0, resume_offset - row_offset) :]
                row_offset += len(records)
                self.bytes_read = self._size_bytes * row_offset // metadata.num_rows
                if len(block):
                    yield block

    def parse_block(
        self, block: Block, schema: Schema | None, name_resolver: NameResolver
    ) -> Iterator[ParsedRecords]:
        table = pa.Table.from_batches([block.records])
        while any(map(pa.types.is_struct, table.schema.types)):
            table = table.flatten()
        names = name_resolver.resolve_column_names(make_unique_names(table.column_names))
        columns = {name: _to_column(cells.chunk(0)) for name, cells in zip(names, table.columns, strict=True)}
        yield ParsedRecords(columns, np.arange(len(block)), [], 0, len(block))

    def get_raw_record(self, block: Block, record_index: int) -> bytes:
        """Return a row as a JSON object of strings."""
        [fields] = self.parse_block(block[record_index : record_index + 1], None, NameResolver())
        record = {name: column.to_strings()[0].as_py() for name, column in fields.columns.items()}
        return format_value(record).encode()


def _to_column(cells: pa.Array) -> Column:
    """Convert any Arrow type to the cells that `Column` supports: numbers, strings or Python objects."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_duration(cells.type):
        cells = cells.view(pa.int64())
    arrow_type = cells.type
    if pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type) or pa.types.is_boolean(arrow_type):
        return Column(cells)
    if (
        pa.types.is_nested(arrow_type)
        or isinstance(arrow_type, pa.BaseExtensionType)
        or "binary" in str(arrow_type)
    ):
        return Column(cells.to_pylist())
    return Column(cells.cast(pa.string()))
