"""Recognizes the fields that hold times, and selects those from which a row's timestamp is parsed."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from marginstream.io.parsing import arrow, timestamps
from marginstream.io.parsing.columns import Column
from marginstream.io.parsing.names import split_leaf_words
from marginstream.io.parsing.timestamps import TimestampFormat
from marginstream.io.schema.field_sample import MIN_MATCH_FRACTION, MIN_PATTERN_VALUES, FieldSample
from marginstream.io.schema.schema import Field


class _CalendarPart(NamedTuple):
    field_names: tuple[str, ...]
    max_value: int
    """Distinguishes the part from a measurement of the same name: an ``hr`` of 70 is a heart rate."""


_CALENDAR_PARTS = {
    "year": _CalendarPart(("year", "yr", "yyyy"), 2200),
    "month": _CalendarPart(("month", "mnth", "mon", "mo"), 12),
    "day": _CalendarPart(("day", "dy", "dayofmonth"), 31),
    "hour": _CalendarPart(("hour", "hr", "hourofday"), 24),
    "minute": _CalendarPart(("minute", "min"), 59),
    "second": _CalendarPart(("second", "sec"), 60),
    "weekday": _CalendarPart(("weekday", "dayofweek", "dow"), 7),
    "week": _CalendarPart(("week", "weekofyear"), 53),
    "yearday": _CalendarPart(("dayofyear", "doy"), 366),
    "quarter": _CalendarPart(("quarter", "season"), 4),
}
_PARTS_BY_FIELD_NAME = {name: part for part, (names, _) in _CALENDAR_PARTS.items() for name in names}
_REQUIRED_TIMESTAMP_PARTS = ("year", "month", "day")
_OPTIONAL_TIMESTAMP_PARTS = ("hour", "minute", "second")

_DATE_WORDS = {"date", "datetime", "timestamp", "unixtime", "datum", "fecha"}
_TIME_WORDS = {"time", "t", "ts", "epoch", "elapsed", "uptime", "zeit", "seconds", "secs", "millis"}
_UNIT_WORDS = {"s", "sec", "secs", "seconds", "ms", "us", "ns", "min", "h", "utc", "unix", "stamp", "in"}
_TIME_HINT_WORDS = _TIME_WORDS | _DATE_WORDS | {"at", "created", "updated", "day"}
_DURATION_WORDS = {"to", "until", "per"}  # As in time_to_failure.

_MIN_RECENT_EPOCH_SECONDS = 1.1e9  # 2004. It excludes measurements near one billion.
_MIN_COMPACT_DATE, _MAX_COMPACT_DATE = 1900_01_01, 2100_12_31
_MIN_RANK_CORRELATION = 0.98  # With the row index. It allows for the local disorder of merged sources.
_STEP_TOLERANCE = 0.05  # Relative jitter of a regular sampling interval.
_AMBIGUOUS_DATE_PATTERN = r"^\s*\d\d?[-/]\d\d?[-/]\d\d"


def get_calendar_part(name: str) -> str | None:
    """Return the part of a date that a field name denotes, such as ``month`` for ``mnth``, or None."""
    return _PARTS_BY_FIELD_NAME.get("".join(split_leaf_words(name)))


def has_hour_field(names: Iterable[str]) -> bool:
    """Return whether a name denotes an hour, in which case ``min`` is a minute and not a minimum."""
    return any(get_calendar_part(name) == "hour" for name in names)


def is_numeric_calendar_part(name: str, integers: arrow.Floats, *, has_hour: bool) -> bool:
    """Return whether a field's name and range fit a part of a date. ``has_hour`` is `has_hour_field`."""
    part = get_calendar_part(name)
    is_ambiguous_abbreviation = part in ("minute", "second") and len(name) <= len("min") and not has_hour
    if part is None or is_ambiguous_abbreviation or integers.min() < 0:
        return False
    if integers.max() <= _CALENDAR_PARTS[part].max_value:
        return True
    # An elapsed count, such as the day of an experiment, has no maximum.
    return len(integers) >= MIN_PATTERN_VALUES and bool(np.isin(np.diff(integers), (0, 1)).all())


def is_nearly_monotonic(values: arrow.Floats) -> bool:
    """Return whether most steps increase, or the ranks correlate strongly with the row index."""
    if len(values) < MIN_PATTERN_VALUES or values.min() == values.max():
        return False
    if (values[1:] >= values[:-1]).mean() >= MIN_MATCH_FRACTION and len(np.unique(values)) > len(values) / 2:
        return True
    ranks = np.argsort(np.argsort(values, kind="stable"))
    return bool(abs(np.corrcoef(ranks, np.arange(len(values)))[0, 1]) > _MIN_RANK_CORRELATION)


def is_numeric_time(name: str, values: arrow.Floats, *, are_integers: bool) -> bool:
    """Return whether finite ``values`` are serial dates, Unix times, YYYYMMDD dates or elapsed times."""
    words = split_leaf_words(name)
    if not _DURATION_WORDS.isdisjoint(words):
        return False
    is_sorted = bool((values[1:] >= values[:-1]).all())
    if is_sorted and timestamps.is_serial_date_field(name, values):
        return True
    has_only_time_suffixes = set(words[1:]) <= _UNIT_WORDS | _TIME_WORDS
    if words[-1] in _DATE_WORDS or (words[0] in _DATE_WORDS and has_only_time_suffixes):
        return True

    has_name_hint = not _TIME_HINT_WORDS.isdisjoint(words)
    trim_count = len(values) // 100  # 1% at each end, so that a few outliers do not decide.
    trimmed = np.sort(values)[trim_count : len(values) - trim_count]
    lowest, highest = trimmed[0], trimmed[-1]
    if unit := timestamps.detect_epoch_unit(trimmed):
        # Measurements can be in the range of Unix times too, so two of three indicators are required.
        min_recent = _MIN_RECENT_EPOCH_SECONDS * timestamps.EPOCH_UNITS_PER_SECOND[unit]
        is_recent = bool(lowest >= min_recent and highest < 2 * lowest)
        return sum([has_name_hint, is_recent, is_nearly_monotonic(values)]) >= 2
    may_be_compact_date = are_integers and lowest >= _MIN_COMPACT_DATE and highest <= _MAX_COMPACT_DATE
    if may_be_compact_date and (has_name_hint or len(trimmed) >= MIN_PATTERN_VALUES):
        months, days = trimmed // 100 % 100, trimmed % 100
        return bool((np.isin(months, range(1, 13)) & np.isin(days, range(1, 32))).all())

    if words[0] not in _TIME_WORDS or not has_only_time_suffixes:
        return False
    if words != ["t"]:
        return is_sorted or is_nearly_monotonic(values)
    # An upper-case T is often a temperature, which may increase too, but not in regular steps.
    return _has_regular_steps(values) or (name == "t" and is_nearly_monotonic(values))


def _has_regular_steps(values: arrow.Floats) -> bool:
    steps = np.diff(values)
    if len(steps) < 2 or not (median_step := np.median(steps)) > 0:
        return False
    return bool(np.isclose(steps, median_step, rtol=_STEP_TOLERANCE).mean() >= MIN_MATCH_FRACTION)


def infer_timestamp_format(
    fields: Iterable[Field],
    samples: Mapping[str, FieldSample],
    time_field: str | None,
    date_order: str | None,
) -> tuple[TimestampFormat | None, list[str]]:
    """Return the format of the rows' timestamps, if any, and warnings about fields that cannot be parsed.

    It uses ``time_field`` (``--time``), or else the first time field that parses, or else calendar parts.
    """
    time_names = [field.name for field in fields if field.role == "time" and field.name in samples]
    time_of_day_names = [
        name for name in time_names if samples[name].mostly_matches(timestamps.TIME_OF_DAY_PATTERN)
    ]
    date_names = (
        [time_field] if time_field else [name for name in time_names if name not in time_of_day_names]
    )
    warnings: list[str] = []
    for name in date_names:
        candidates = [(name, time_of_day_names[0]), (name,)] if time_of_day_names else [(name,)]
        for field_names in candidates:
            columns = [_to_text_column(samples[field_name]) for field_name in field_names]
            if timestamp_format := timestamps.detect_timestamp_format(field_names, columns, date_order):
                return timestamp_format, warnings
        if date_order is None and samples[name].mostly_matches(_AMBIGUOUS_DATE_PATTERN):
            warnings.append(f"the dates in {name!r} may have the day or the month first; give --date-order")
        elif time_field:
            warnings.append(f"{name!r} holds no dates that can be read, so events are placed by row")
    if time_field:
        return None, warnings
    return _infer_calendar_parts_format(time_names, samples), warnings


def _to_text_column(sample: FieldSample) -> Column:
    first_column, _ = sample.parts[0]
    return Column(sample.strings, first_column.decimal_mark)


def _infer_calendar_parts_format(
    time_names: list[str], samples: Mapping[str, FieldSample]
) -> TimestampFormat | None:
    """Return a format of separate numeric fields, if there are some for at least year, month and day."""
    names_by_part = {part: name for name in reversed(time_names) if (part := get_calendar_part(name))}
    field_names = []
    for part in (*_REQUIRED_TIMESTAMP_PARTS, *_OPTIONAL_TIMESTAMP_PARTS):
        if part not in names_by_part or not np.isfinite(samples[names_by_part[part]].parse_numbers()).any():
            break
        field_names.append(names_by_part[part])
    if len(field_names) < len(_REQUIRED_TIMESTAMP_PARTS):
        return None
    if samples[names_by_part["year"]].parse_numbers().max() < timestamps.MIN_YEAR:
        return None
    return TimestampFormat(tuple(field_names), timestamps.CALENDAR_PARTS_FORMAT)
