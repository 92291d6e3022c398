"""Writes rejected records, with their location and reason, as JSON Lines."""

import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from marginstream.io.errors import Reject
from marginstream.io.output.output_file import OutputFile, is_stream
from marginstream.io.state.positions import RejectFilePosition


def get_default_reject_path(output: Path | None) -> Path | None:
    """Return the path of the reject file next to ``output``, or None if that is a stream."""
    return None if output is None or is_stream(output) else Path(f"{output}.rejected.jsonl")


class RejectFile:
    """A file that exists only if there are rejects. Without ``path``, it is a temporary file that is kept."""

    def __init__(self, path: Path | None) -> None:
        self._file = OutputFile(path)
        self._is_temporary = path is None

    @property
    def path(self) -> Path | None:
        return self._file.path

    def seek(self, position: RejectFilePosition | None, *, keep_uncommitted: bool = False) -> None:
        """Resume after ``position`` if it is of this file. ``keep_uncommitted`` keeps later whole lines."""
        if self._is_temporary:
            return
        file_position = None
        if position is not None and self.path is not None and position.file_name == self.path.name:
            file_position = position.file
        self._file.seek(file_position, b"\n" if keep_uncommitted else None)

    def write(self, rejects: Sequence[Reject]) -> None:
        if self.path is None:
            descriptor, name = tempfile.mkstemp(".rejected.jsonl", "marginstream-")
            os.close(descriptor)
            self._file = OutputFile(Path(name))
        self._file.write("".join(map(_format_reject, rejects)).encode())

    def flush(self, *, durable: bool) -> RejectFilePosition | None:
        """Return the position after the rejects written. Without any, delete the file and return None."""
        if self.path is not None and self._file.size_bytes:
            return RejectFilePosition(self._file.flush(durable=durable), self.path.name)
        if self.path is not None and not is_stream(self.path):
            self.path.unlink(missing_ok=True)  # An earlier run's rejects do not belong to this output.
        return None

    def close(self) -> None:
        self._file.close()


def _format_reject(reject: Reject) -> str:
    entry = {
        "source": reject.source,
        "line": reject.line,
        "column": reject.column,
        "reason": reject.reason,
        "record": reject.raw.decode(errors="surrogateescape"),
    }
    return json.dumps(entry) + "\n"
