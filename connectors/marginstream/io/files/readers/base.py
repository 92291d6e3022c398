"""The interface of a reader, which splits one input into blocks, parses them and tracks the position."""

import io
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from marginstream.io.errors import Reject
from marginstream.io.files.blocks import Block
from marginstream.io.files.file_position import FilePosition, extend_checksum
from marginstream.io.files.paths import STDIN
from marginstream.io.parsing.columns import ParsedRecords, RecordError
from marginstream.io.parsing.names import NameResolver
from marginstream.io.schema.schema import Schema

_INITIAL_CHECKSUM_BYTES = 64 << 20  # Checksummed when a file is opened, which takes no noticeable time.


def open_binary(path: Path) -> io.BufferedReader:
    """Open ``path`` for reading. Closing the result leaves standard input open."""
    return io.BufferedReader(
        io.FileIO(sys.stdin.fileno(), closefd=False) if path == STDIN else io.FileIO(path)
    )


class Reader(ABC):
    """An open input, which is read from ``position`` on. ``file`` is None for a pipe."""

    location_unit = "line"
    """The `Reject.unit` of its rejects."""
    has_fixed_columns = True
    """Whether every record has the same fields, as in a table and unlike in JSON."""

    def __init__(self, file: io.BufferedReader | None, position: FilePosition) -> None:
        self.name = position.name
        self.position = position
        """Where to resume: after the records that were passed to `advance_position`."""
        self.bytes_read = 0
        self._file = file
        self._extend_checksum(_INITIAL_CHECKSUM_BYTES)

    @abstractmethod
    def read_blocks(self) -> Iterator[Block | None]:
        """Yield the records after the initial position in blocks, or None if there is no new record yet."""

    @abstractmethod
    def parse_block(
        self, block: Block, schema: Schema | None, name_resolver: NameResolver
    ) -> Iterator[ParsedRecords]:
        """Parse a block in one or more parts. With ``schema``, ignored fields may be omitted for speed."""

    @abstractmethod
    def get_raw_record(self, block: Block, record_index: int) -> bytes:
        """Return a record as it was written, without its line terminator."""

    def create_reject(self, block: Block, error: RecordError) -> Reject:
        """Return ``error`` with the location and the content of its record in ``block``."""
        return Reject(
            source=self.name,
            line=int(block.line_numbers[error.record_index]),
            column=error.column,
            reason=error.reason,
            raw=self.get_raw_record(block, error.record_index),
            unit=self.location_unit,
            kind=error.kind,
        )

    def advance_position(self, block: Block, record_count: int) -> None:
        """Move `position` to just after the first ``record_count`` records of ``block``."""
        self.position = replace(self.position, offset=int(block.end_offsets[record_count - 1]))

    def _extend_checksum(self, stop_offset: int) -> None:
        """Update the file size in `position`, and extend its checksum up to ``stop_offset``."""
        position = self.position
        if self._file is not None and position.path:
            descriptor = self._file.fileno()
            length, checksum = extend_checksum(
                descriptor, position.checksum_length, stop_offset, position.checksum
            )
            size_bytes = max(position.size_bytes, os.fstat(descriptor).st_size)
            self.position = replace(
                position, size_bytes=size_bytes, checksum_length=length, checksum=checksum
            )
