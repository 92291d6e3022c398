"""Detects the format of timestamps, and parses them to microseconds since the Unix epoch."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from marginstream.io.parsing import arrow
from marginstream.io.parsing.columns import Column

Timestamps = NDArray[np.datetime64]

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
TIME_OF_DAY_PATTERN = (
    r"(?i)^\s*\d\d?(?::\d\d(?::\d\d)?|\.\d\d\.\d\d)(?:[.,]\d+)?\s*(?:[ap]m|z|[-+]\d\d:?\d\d)?\s*$"
)
DATE_PATTERN = (
    r"(?i)^\s*\[?(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?:"
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)|(?:19|20)\d\d(?:[-/][01]\d|-?[qw]\d\d?)"
    rf"|\d{{8}}[t _]\d{{4,6}}z?|\d\d?[-/ .]*{_MONTH}[-/ ,]*\d{{2,4}}|{_MONTH}[- ]+\d\d?(?:,? \d{{4}}|\d\d)?"
    r")(?:[t ,:_]+\d.{0,35})?\s*$"
)

ISO_FORMAT = "iso"
CALENDAR_PARTS_FORMAT = "parts"
SERIAL_DATE_FORMAT = "serial"
EPOCH_UNITS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
MIN_YEAR = 1000  # A smaller year is a two-digit year that was parsed as a full one.

_NAT = np.iinfo(np.int64).min  # numpy's NaT as an integer.
_MICROSECONDS_PER_SECOND = 1e6
_SECONDS_PER_DAY = 86_400
_MAX_MICROSECONDS = 2.0**62  # Safely within int64.
_MAX_CALENDAR_PART = 10_000  # Exclusive; a year has four digits.
_MIN_EPOCH_SECONDS, _MAX_EPOCH_SECONDS = 3e8, 4.2e9  # 1979 to 2103.
_SERIAL_DATE_OF_EPOCH = 25_569  # 1970-01-01.
_MIN_SERIAL_DATE, _MAX_SERIAL_DATE = 30_000, 55_000  # 1982 to 2050.
_MIN_ISO_FRACTION = 0.9  # Allows for a few invalid cells.
_MAX_DATE_STEP = np.timedelta64(7, "D")  # With day and month swapped, consecutive days are a month apart.

_UNAMBIGUOUS_DATE_FORMATS = (
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y%m%d",
    "%d %b %Y",
    "%d-%b-%y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%Y-%m",
)
_DATE_FORMATS_BY_ORDER = {
    "dmy": ("%d/%m/%y", "%d/%m/%Y", "%d.%m.%y", "%d.%m.%Y", "%d-%m-%Y"),
    "mdy": ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y"),
}
_TIME_FORMATS = ("", " %H:%M:%S", " %H:%M", " %H.%M.%S", " %I:%M:%S %p", " %I:%M %p")


@dataclass(frozen=True)
class TimestampFormat:
    """The fields that hold a row's timestamp, and their format."""

    field_names: tuple[str, ...]
    format: str
    """``iso``; ``serial`` for spreadsheet serial dates; ``parts`` for one field each for year, month, day and
    optionally hour, minute and second; a unit of Unix time such as ``ms``; or a ``strptime`` format."""

    def parse_columns(self, columns: Sequence[Column]) -> Timestamps:
        """Parse the columns of `field_names`. Zoned times are converted to UTC; an invalid cell is NaT."""
        if self.format == CALENDAR_PARTS_FORMAT:
            microseconds = _combine_calendar_parts([column.to_numbers() for column in columns])
        elif self.format == SERIAL_DATE_FORMAT:
            seconds = np.round((columns[0].to_numbers() - _SERIAL_DATE_OF_EPOCH) * _SECONDS_PER_DAY)
            microseconds = _to_microseconds(seconds, "s")
        elif self.format in EPOCH_UNITS_PER_SECOND:
            microseconds = _to_microseconds(columns[0].to_numbers(), self.format)
        elif self.format == ISO_FORMAT:
            microseconds = _parse_iso_strings(_join_columns(columns))
        else:
            parsed = pc.strptime(_join_columns(columns), self.format, "us", error_is_null=True)
            microseconds = arrow.to_numpy(parsed, np.int64, _NAT)
        return microseconds.view("datetime64[us]")


def detect_epoch_unit(values: arrow.Floats) -> str | None:
    """Return the unit in which all ``values`` are plausible Unix times, or None."""
    for unit, per_second in EPOCH_UNITS_PER_SECOND.items():
        if (
            _MIN_EPOCH_SECONDS * per_second <= values.min()
            and values.max() <= _MAX_EPOCH_SECONDS * per_second
        ):
            return unit
    return None


def is_serial_date_field(name: str, values: arrow.Floats) -> bool:
    """Return whether ``name`` suggests a date and all ``values`` are plausible spreadsheet serial dates."""
    has_date_name = re.search("(?i)dat[eu]|day", name) is not None
    return has_date_name and bool(values.min() >= _MIN_SERIAL_DATE and values.max() <= _MAX_SERIAL_DATE)


def detect_timestamp_format(
    field_names: tuple[str, ...], columns: Sequence[Column], date_order: str | None
) -> TimestampFormat | None:
    """Return the format that parses the most cells of a date column and an optional time-of-day column.

    Return None if no format parses more than half of them, or if the order of day and month is ambiguous.
    """
    values = columns[0].to_numbers()
    values = values[np.isfinite(values)]
    if len(values) and (unit := detect_epoch_unit(values)):
        return TimestampFormat(field_names[:1], unit)
    if len(values) and is_serial_date_field(field_names[0], values):
        return TimestampFormat(field_names[:1], SERIAL_DATE_FORMAT)

    def parse_valid_timestamps(candidate: str) -> Timestamps:
        timestamps = TimestampFormat(field_names, candidate).parse_columns(columns)
        return timestamps[timestamps >= np.datetime64(str(MIN_YEAR))]

    cell_count = int(arrow.match_regex(columns[0].to_strings(), r"\d").sum())
    if cell_count and len(parse_valid_timestamps(ISO_FORMAT)) >= _MIN_ISO_FRACTION * cell_count:
        return TimestampFormat(field_names, ISO_FORMAT)
    parsed = {
        candidate: parse_valid_timestamps(candidate) for candidate in _list_strptime_formats(date_order)
    }
    max_count = max(map(len, parsed.values()))
    if 2 * max_count <= cell_count:
        return None
    best = _break_tie({candidate: times for candidate, times in parsed.items() if len(times) == max_count})
    return None if best is None else TimestampFormat(field_names, best)


def _list_strptime_formats(date_order: str | None) -> list[str]:
    date_formats = list(_UNAMBIGUOUS_DATE_FORMATS)
    for order in [date_order] if date_order else _DATE_FORMATS_BY_ORDER:
        date_formats += _DATE_FORMATS_BY_ORDER[order]
    return [date_format + time_format for date_format in date_formats for time_format in _TIME_FORMATS]


def _break_tie(parsed: dict[str, Timestamps]) -> str | None:
    """Select among formats that parse equally many cells, given their results. Return None if ambiguous."""
    formats = list(parsed)
    if all(np.array_equal(timestamps, parsed[formats[0]]) for timestamps in parsed.values()):
        # A sample of dates such as 01/01/2024 is parsed equally in both orders, but later dates are not.
        is_order_ambiguous = len(formats) > 1 and "%m/%d" in formats[-1]
        return None if is_order_ambiguous else formats[0]
    continuous = [name for name in formats if (np.abs(np.diff(parsed[name])) <= _MAX_DATE_STEP).all()]
    return continuous[0] if len(continuous) == 1 else None


def _join_columns(columns: Sequence[Column]) -> pa.Array:
    """Return each row's trimmed cells, separated by a space."""
    texts = [pc.ascii_trim_whitespace(column.to_strings()) for column in columns]
    return pc.binary_join_element_wise(*texts, arrow.make_scalar(" ")) if len(texts) > 1 else texts[0]


def _to_microseconds(values: arrow.Floats, unit: str) -> arrow.Indices:
    """Convert Unix times in ``unit`` to integer microseconds, with NaT for NaN and on overflow."""
    scale = _MICROSECONDS_PER_SECOND / EPOCH_UNITS_PER_SECOND[unit]
    is_valid = np.abs(values) < _MAX_MICROSECONDS / scale
    return np.where(is_valid, np.round(np.where(is_valid, values, 0) * scale).astype(np.int64), _NAT)


def _combine_calendar_parts(parts: list[arrow.Floats]) -> arrow.Indices:
    """Convert columns of year, month, day and optionally hour, minute and second to microseconds."""
    is_valid = (np.abs(parts) < _MAX_CALENDAR_PART).all(axis=0)
    year, month, day, *time_parts = np.where(is_valid, parts, 1.0)
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).view("datetime64[M]")
    seconds = months.astype("datetime64[s]").view(np.int64) + (day - 1) * _SECONDS_PER_DAY
    for part, seconds_per_unit in zip(time_parts, (3600, 60, 1), strict=False):
        seconds += part * seconds_per_unit
    return _to_microseconds(np.where(is_valid, seconds, np.nan), "s")


def _parse_iso_strings(texts: pa.Array) -> arrow.Indices:
    """Parse ISO 8601 to microseconds: with Arrow if it accepts every cell, or else one by one in Python."""
    has_zone = arrow.match_regex(texts[:1], r":.*[-+Z]").any()
    for zone in ("UTC", None) if has_zone else (None,):
        with suppress(pa.ArrowInvalid):
            return arrow.to_numpy(texts.cast(pa.timestamp("us", zone)), np.int64, _NAT)
    unique_texts, indices = arrow.factorize_strings(texts)
    return np.array([*map(_parse_iso_string, unique_texts), _NAT], np.int64)[indices]


def _parse_iso_string(text: str) -> int:
    with suppress(ValueError):
        parsed = datetime.fromisoformat(text.removesuffix(" UTC"))
        elapsed = parsed.replace(tzinfo=parsed.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)
        return elapsed // timedelta.resolution
    return _NAT
