"""Stops a run in which most records are rejected, with an error that names the likely cause."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from marginstream.io.errors import InputError, Reject, RejectKind

_MIN_RECORD_COUNT = 50  # With fewer records, a few invalid ones at the start of a file could stop the run.
_HINTS = {
    RejectKind.CELL_COUNT: (
        "the delimiter or the header was probably detected incorrectly; see --delimiter and --no-header"
    ),
    RejectKind.DECIMAL_MARK: "give the decimal mark with --decimal",
    RejectKind.INVALID_JSON: "the file is probably not JSON Lines; see --format",
    RejectKind.NOT_A_NUMBER: (
        "leave the column out with --ignore, or name its words for a missing value with --missing"
    ),
    RejectKind.UNCLOSED_QUOTE: "a quote inside a quoted cell must be doubled",
    RejectKind.ALL_FEATURES_MISSING: (
        "its columns are probably named differently from the features; see --features"
    ),
}


def create_strict_error(reject: Reject) -> InputError:
    """Return the error with which ``--strict`` stops at ``reject``."""
    return InputError(f"{reject} (stopped by --strict)")


@dataclass
class RejectRateGuard:
    """Counts one file's records, and raises `InputError` if more than half are invalid."""

    record_count: int = 0
    invalid_count: int = 0
    empty_count: int = 0
    """Records with every feature missing. They are not invalid: a sensor may be off for most of a file."""

    def __post_init__(self) -> None:
        self._recent_rejects: Sequence[Reject] = ()

    def add_records(self, record_count: int, rejects: Sequence[Reject]) -> None:
        """Count ``record_count`` records, which include ``rejects``, and check the rate."""
        empty_count = sum(reject.kind is RejectKind.ALL_FEATURES_MISSING for reject in rejects)
        self.record_count += record_count
        self.invalid_count += len(rejects) - empty_count
        self.empty_count += empty_count
        self._recent_rejects = rejects or self._recent_rejects
        if self.record_count >= _MIN_RECORD_COUNT and self._is_mostly_invalid:
            raise self._create_error(self.invalid_count)

    def check_at_end(self, total_record_count: int) -> None:
        """Check a file of any length at the end of the input, if no other file had records."""
        if total_record_count != self.record_count:
            return
        reject_count = self.invalid_count + self.empty_count
        if self._is_mostly_invalid or 0 < reject_count == self.record_count:
            raise self._create_error(reject_count)

    @property
    def _is_mostly_invalid(self) -> bool:
        return 2 * self.invalid_count > self.record_count

    def _create_error(self, reject_count: int) -> InputError:
        message = f"{reject_count:,} of the first {self.record_count:,} rows cannot be used"
        if not self._recent_rejects:
            return InputError(message)
        causes = [(reject.column, reject.kind) for reject in self._recent_rejects]
        [(most_common_cause, _)] = Counter(causes).most_common(1)
        example = self._recent_rejects[causes.index(most_common_cause)]
        hint = f". To fix it: {_HINTS[example.kind]}" if example.kind in _HINTS else ""
        return InputError(f"{message}, such as {example}{hint}")
