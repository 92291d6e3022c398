"""Decides where to start in each input file, given the positions of a saved run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from marginstream.io.errors import InputError
from marginstream.io.files.file_position import FilePosition, create_input_changed_error
from marginstream.io.files.paths import format_path


@dataclass(frozen=True)
class ReadPlan:
    completed: list[FilePosition]
    """The files that the saved run read to their end."""
    pending: list[tuple[Path, FilePosition]]
    """The files to read, in order, each with its start position."""
    is_resumed: bool
    """Whether any file of the saved run is among the inputs."""


def create_read_plan(
    paths: Sequence[Path], saved_positions: Sequence[FilePosition], *, is_finished: bool, follow: bool
) -> ReadPlan:
    """Match ``paths`` with the files of a saved run, of which only the last may have unread data.

    ``is_finished`` is whether that run reached the end of its input. Raises `InputError` if a file has
    changed, or if the file in which an unfinished run stopped is not among ``paths``.
    """
    unmatched_paths = list(paths)
    completed: list[FilePosition] = []
    pending: list[tuple[Path, FilePosition]] = []
    for position in saved_positions:
        is_last = position is saved_positions[-1]
        path = next((path for path in unmatched_paths if format_path(path.resolve()) == position.path), None)
        if path is not None and not position.matches_file(path):
            rotated_path = _find_rotated_file(path, position) if follow and is_last else None
            if rotated_path is None:
                raise create_input_changed_error(position)
            pending.append((rotated_path, position))  # The new file at `path` is read afterwards.
            continue
        path = path or _find_moved_file(unmatched_paths, position, require_same_name=is_finished)
        if path is None:
            if is_last and not is_finished:
                raise InputError(
                    f"the saved run stopped in the middle of {position.name}; "
                    "give that file to finish it, or use a new --state"
                )
            continue
        unmatched_paths.remove(path)
        position = replace(position, path=format_path(path.resolve()))
        if is_last:
            pending.append((path, position))
        elif path.stat().st_size > position.size_bytes:
            raise create_input_changed_error(position)
        else:
            completed.append(position)
    new_files = [(path, FilePosition.at_start(path)) for path in unmatched_paths]
    return ReadPlan(completed, pending + new_files, is_resumed=bool(completed or pending))


def _find_moved_file(
    paths: Sequence[Path], position: FilePosition, *, require_same_name: bool
) -> Path | None:
    """Return the first of ``paths`` whose content matches ``position``, as after a directory was moved."""
    if not position.path:
        return None
    candidates = (path for path in paths if not require_same_name or format_path(path) == position.name)
    return next(filter(position.matches_file, candidates), None)


def _find_rotated_file(path: Path, position: FilePosition) -> Path | None:
    """Return the sibling to which log rotation renamed a followed file between two runs, or None."""
    siblings = (sibling for sibling in sorted(path.parent.iterdir()) if sibling.name.startswith(path.stem))
    return next(filter(position.matches_file, siblings), None)
