"""Atomic file replacement: a crash or a full disk leaves either the old content or the new."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def add_filename_to_errors(path: Path) -> Iterator[None]:
    """Set ``path`` as the filename of an OSError that has none, such as ENOSPC from a write."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


def get_temporary_path(path: Path) -> Path:
    """Return the hidden sibling file that holds the new content of ``path`` until it is complete."""
    return path.with_name(f".{path.name}.partial")


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. Unless the block raises, fsync it and rename it to ``path``."""
    temporary_path = get_temporary_path(path)
    try:
        with add_filename_to_errors(path):
            yield temporary_path
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
            temporary_path.replace(path)
            sync_directory(path.parent)
    finally:
        temporary_path.unlink(missing_ok=True)


def sync_directory(path: Path) -> None:
    """Fsync a directory, so that its entries are durable. Does nothing on Windows, which cannot."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
