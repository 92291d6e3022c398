"""Saved state on disk: ``--state``, `save` and `load`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from marginstream.io.atomic_write import replace_atomically
from marginstream.io.errors import InputError
from marginstream.io.state.checkpoint import Checkpoint
from marginstream.io.state.format import from_bytes, to_bytes

if TYPE_CHECKING:
    from marginstream.cluster import Model

_STATE_FILE_NAME = "state.bin"


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Save a model to a file, or into an existing directory. ``--state`` accepts either."""
    _write_checkpoint(Checkpoint(model), get_state_file(path))


def load(path: str | os.PathLike[str]) -> Model:
    """Load the model that `save` or ``--state`` wrote to a file or directory."""
    return load_checkpoint(path).model


def load_checkpoint(path: str | os.PathLike[str]) -> Checkpoint:
    """Load a model with the positions and notes that were saved with it."""
    file = get_state_file(path)
    if not file.exists():
        raise InputError(f"there is no saved model at {path}")
    return from_bytes(file.read_bytes(), str(file))


class StateStore:
    """Stores a run's last checkpoint in ``path``. As a context manager, it holds an exclusive file lock."""

    def __init__(self, path: Path) -> None:
        from filelock import FileLock  # The import takes 30 ms, which a run without state skips.

        self._path = path
        self._file = path if path.is_file() else path / _STATE_FILE_NAME
        self._lock = FileLock(f"{self._file}.lock", blocking=False)

    def __enter__(self) -> StateStore:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except TimeoutError:
            raise InputError(
                f"another marginstream process is using {self._path}; wait for it, or use another --state"
            ) from None
        return self

    def __exit__(self, *error: object) -> None:
        self._lock.release()

    def read_checkpoint(self) -> Checkpoint | None:
        """Return the last checkpoint, or None if none was written."""
        return load_checkpoint(self._file) if self._file.exists() else None

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Replace the last checkpoint atomically."""
        _write_checkpoint(checkpoint, self._file)


def get_state_file(path: str | os.PathLike[str]) -> Path:
    """Return the state file inside ``path`` if that is a directory, and otherwise ``path`` itself."""
    return Path(path, _STATE_FILE_NAME) if Path(path).is_dir() else Path(path)


def _write_checkpoint(checkpoint: Checkpoint, file: Path) -> None:
    data = to_bytes(checkpoint)
    with replace_atomically(file) as temporary_path:
        temporary_path.write_bytes(data)
