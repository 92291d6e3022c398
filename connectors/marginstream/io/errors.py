"""Errors for invalid options and input, and the description of a rejected record."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto

_MAX_LIST_ITEM_LENGTH = 120  # Characters; about one line of a terminal.


class InputError(ValueError):
    """An invalid option or invalid input. The message names the cause and what to do."""


class RejectKind(Enum):
    """The machine-readable cause of a reject. Code must not depend on the text of `Reject.reason`."""

    CELL_COUNT = auto()
    UNCLOSED_QUOTE = auto()
    INVALID_JSON = auto()
    DECIMAL_MARK = auto()
    NOT_A_NUMBER = auto()
    ALL_FEATURES_MISSING = auto()
    OTHER = auto()


class InvalidRecordError(ValueError):
    """One record cannot be parsed. The message becomes the reason of its `Reject`."""

    def __init__(self, reason: str, kind: RejectKind = RejectKind.OTHER) -> None:
        super().__init__(reason)
        self.kind = kind


@dataclass(frozen=True)
class Reject:
    """A rejected record, with its location and the cause."""

    source: str
    """The file name, or the topic and partition."""
    line: int
    """The number of the record's first line, its Parquet row number or its Kafka offset. See `unit`."""
    column: str | None
    reason: str
    raw: bytes
    """The record as it was read."""
    unit: str = "line"
    """What `line` counts: ``line``, ``row`` or ``offset``."""
    kind: RejectKind = RejectKind.OTHER

    def __str__(self) -> str:
        column = "" if self.column is None else f", column {self.column!r}"
        return f"{self.source}, {self.unit} {self.line}{column}: {self.reason}"


@contextmanager
def translate_value_errors() -> Iterator[None]:
    """Re-raise a ValueError, which the core raises for an invalid setting or table, as an `InputError`."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from error


def truncate_text(text: str, max_length: int) -> str:
    """Return the first ``max_length`` characters of ``text``, followed by ``...`` if there are more."""
    return text if len(text) <= max_length else text[:max_length] + "..."


def format_list(items: Iterable[str], max_item_count: int = 8) -> str:
    """Return a comma-separated list that is short enough for an error message.

    >>> format_list("abcde", max_item_count=2)
    'a, b and 3 more'
    """
    texts = [truncate_text(item, _MAX_LIST_ITEM_LENGTH) for item in items]
    omitted_count = len(texts) - max_item_count
    return ", ".join(texts[:max_item_count]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")
