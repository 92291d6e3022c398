"""An append-only output file that can be truncated to a committed position."""

import os
import sys
import zlib
from collections.abc import Iterable
from io import FileIO
from pathlib import Path

from marginstream.io.atomic_write import add_filename_to_errors, sync_directory
from marginstream.io.errors import InputError
from marginstream.io.state.positions import OutputFilePosition

_CHECKSUM_BLOCK_BYTES = 1 << 20  # Bounds the memory that verifying a large file takes.
_STDIN_DESCRIPTOR, _STDOUT_DESCRIPTOR = 0, 1


def is_stream(path: Path | None) -> bool:
    """Return whether ``path`` is standard output (None), a pipe or a device, which cannot be truncated."""
    if path is None or path.parent == Path("/dev/fd") or path == Path("/dev/stdout"):
        return True
    return path.exists() and not path.is_file() and not path.is_dir()


def validate_output_path(path: Path | None, other_paths: Iterable[str | os.PathLike[str]]) -> None:
    """Raise `InputError` if ``path`` cannot be a file, or is the same file as one of ``other_paths``.

    None is standard output, and ``-`` in ``other_paths`` is standard input.
    """
    output_id = _get_file_id(_STDOUT_DESCRIPTOR if path is None else path)
    for other in other_paths:
        is_same_path = path is not None and not is_stream(path) and path.resolve() == Path(other).resolve()
        other_id = _get_file_id(_STDIN_DESCRIPTOR if other == "-" else Path(other))
        if is_same_path or (output_id is not None and output_id == other_id):
            raise InputError(f"{path or 'the output'} would overwrite {other}; write to another file")
    if path is not None and path.is_dir():
        raise InputError(f"{path} is a directory; name a file to write")
    if path is not None and not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no directory {path.parent}")


def _get_file_id(file: Path | int) -> tuple[int, int] | None:
    """Return the device and inode of a regular file, given by path or descriptor, or else None."""
    if not os.path.isfile(file):  # noqa: PTH113 (it takes a descriptor too)
        return None
    status = os.stat(file)  # noqa: PTH116
    return status.st_dev, status.st_ino


class OutputFile:
    """Tracks the size and CRC-32 of what is written to ``path``, or to standard output for None.

    The file is opened lazily, so a run that fails before its first row leaves an existing file unchanged.
    """

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.size_bytes = 0
        self._checksum = 0
        self._is_stream = is_stream(path)
        self._file: FileIO | None = None

    def seek(self, position: OutputFilePosition | None, keep_through: bytes | None = None) -> None:
        """Resume after a position from `flush`, or at the start for None. Raise if the file has changed.

        The data after the position is discarded, except up to the last occurrence of ``keep_through``.
        An empty ``keep_through`` keeps all of it.
        """
        self.close()
        self.size_bytes = self._checksum = 0
        if position is None or self.path is None or self._is_stream or not position.size_bytes:
            return
        if self.path.exists():
            with self.path.open("rb") as file:
                while block := file.read(min(_CHECKSUM_BLOCK_BYTES, position.size_bytes - self.size_bytes)):
                    self._update_position(block)
        if (self.size_bytes, self._checksum) != (position.size_bytes, position.crc32):
            raise create_output_changed_error(self.path)
        if keep_through is not None:
            with self.path.open("rb") as file:
                file.seek(self.size_bytes)
                uncommitted = file.read()
            self._update_position(uncommitted[: uncommitted.rfind(keep_through) + len(keep_through)])

    def write(self, data: bytes | memoryview) -> None:
        file = self._ensure_open()
        with add_filename_to_errors(self.path or Path("standard output")):
            remaining = memoryview(data)
            while remaining:
                remaining = remaining[file.write(remaining) or 0 :]
        self._update_position(data)

    def flush(self, *, durable: bool) -> OutputFilePosition:
        """Return the position after the data written, and fsync if ``durable``. A stream is always at 0."""
        if self.path is None or self._is_stream:
            return OutputFilePosition(size_bytes=0, crc32=0)
        if self.size_bytes:
            self._ensure_open()  # This truncates what a crashed run wrote after its last commit.
        if self.size_bytes and durable:
            with add_filename_to_errors(self.path):
                os.fsync(self._ensure_open().fileno())
                sync_directory(self.path.parent)
        return OutputFilePosition(self.size_bytes, self._checksum)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None

    def _update_position(self, data: bytes | memoryview) -> None:
        self.size_bytes += len(data)
        self._checksum = zlib.crc32(data, self._checksum)

    def _ensure_open(self) -> FileIO:
        if self._file is None:
            if self.path is None:
                self._file = FileIO(sys.stdout.fileno(), "w", closefd=False)
            else:
                self._file = FileIO(self.path, "a")
                if not self._is_stream:
                    self._file.truncate(self.size_bytes)
        return self._file


def create_output_changed_error(path: Path) -> InputError:
    return InputError(
        f"{path} is missing or was changed since the state was saved, so it cannot be continued; "
        "restore it, or use a new --state"
    )
