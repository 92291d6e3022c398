"""The read position in one file, with a checksum that detects changes to the part already read."""

import os
from dataclasses import dataclass
from pathlib import Path

import crc32c

from marginstream.io.errors import InputError
from marginstream.io.files.detection.layout import Layout
from marginstream.io.files.paths import STDIN, format_path
from marginstream.io.files.streams import CHUNK_BYTES


@dataclass(frozen=True)
class FilePosition:
    """How far one file has been read."""

    name: str
    """The path as the user gave it."""
    path: str = ""
    """The resolved path. It is empty for a pipe, which cannot be resumed."""
    size_bytes: int = 0
    checksum_length: int = 0
    """The number of leading bytes that `checksum` covers: at least all that were read."""
    checksum: int = 0
    """A CRC-32C."""
    offset: int = 0
    """The start of the next record: in bytes of the decompressed text as UTF-8, or in Parquet rows."""
    line_number: int = 1
    is_unterminated: bool = False
    """Whether the last record read had no line terminator."""
    layout: Layout | None = None
    previous_layout: Layout | None = None
    """The layout of the preceding file, until `layout` is detected."""

    @staticmethod
    def at_start(path: Path) -> FilePosition:
        is_resumable = path != STDIN and path.is_file()
        return FilePosition(format_path(path), format_path(path.resolve()) if is_resumable else "")

    def matches_file(self, path: Path) -> bool:
        """Return whether ``path`` starts with the checksummed bytes. It may have grown, but not shrunk."""
        if not path.is_file() or path.stat().st_size < self.size_bytes:
            return False
        with path.open("rb") as file:
            length, checksum = extend_checksum(file.fileno(), 0, self.checksum_length)
        return (length, checksum) == (self.checksum_length, self.checksum)


def create_input_changed_error(position: FilePosition) -> InputError:
    return InputError(
        f"{position.name} has changed since the saved run read it; "
        "restore it, give the new data another name, or use a new --state"
    )


def extend_checksum(descriptor: int, start: int, stop: int, checksum: int = 0) -> tuple[int, int]:
    """Extend ``checksum`` from byte ``start`` to ``stop`` or EOF. Return the offset reached and the CRC."""
    offset = start
    while offset < stop and (data := os.pread(descriptor, min(CHUNK_BYTES, stop - offset), offset)):
        offset += len(data)
        checksum = crc32c.crc32c(data, checksum)
    return offset, checksum
