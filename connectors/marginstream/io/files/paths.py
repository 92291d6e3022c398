"""Input paths: validation, file type and display names. ``-`` is standard input."""

import os
import stat
import sys
from collections.abc import Sequence
from pathlib import Path

from marginstream.io.errors import InputError

Paths = Sequence[str | Path] | str | Path
STDIN = Path("-")


def validate_input_paths(paths: Paths) -> list[Path]:
    """Return ``paths`` as a list. Raise `InputError` if it is empty or any path is not readable."""
    path_list = [Path(paths)] if isinstance(paths, (str, Path)) else list(map(Path, paths))
    if not path_list:
        raise InputError("no input was given; name a file, or - for standard input")
    for path in path_list:
        try:
            mode = get_file_status(path).st_mode
        except OSError as error:
            raise InputError(f"{format_path(path)}: {(error.strerror or '').lower()}") from None
        if stat.S_ISDIR(mode):
            raise InputError(f"{format_path(path)} is a directory; name its files, as in {path / '*.csv'}")
        if path != STDIN and not os.access(path, os.R_OK):
            raise InputError(f"{format_path(path)}: permission denied")
    return path_list


def get_file_status(path: Path) -> os.stat_result:
    return os.fstat(sys.stdin.fileno()) if path == STDIN else path.stat()


def is_pipe(path: Path) -> bool:
    """Return whether ``path`` is anything but a regular file: a pipe, a terminal or another device."""
    return not stat.S_ISREG(get_file_status(path).st_mode)


def format_path(path: Path) -> str:
    """Return a path as valid Unicode, for messages and saved state, regardless of the locale's encoding."""
    return "standard input" if path == STDIN else os.fsencode(path).decode(errors="replace")
