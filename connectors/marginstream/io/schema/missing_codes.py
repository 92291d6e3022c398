"""Detects missing-value codes: sentinel numbers, such as -999, that loggers and public data sets write."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from marginstream.io.parsing import arrow
from marginstream.io.schema.field_sample import MIN_PATTERN_VALUES, FieldSample
from marginstream.io.schema.schema import Field

UNAMBIGUOUS_CODES = (-999, -999.25, -999.9, -999.99, -9999, -9999.9, -99999, -32768)
"""These are recognized even if they first occur after the inference sample."""
_CANDIDATE_CODES = (*UNAMBIGUOUS_CODES, -99, -99.9, -99.99, -200, 999.9, 9999.9, 99999, 999999)
# If a sampled value is below this, a later -999 may be a measurement.
_MIN_VALUE_FOR_LATE_CODES = max(UNAMBIGUOUS_CODES) / 10
# A code must be at least twice as far from zero as every measurement of the same sign.
_MAX_VALUE_TO_CODE_RATIO = 0.5


def assign_missing_codes(
    fields: Iterable[Field], samples: Mapping[str, FieldSample], explicit_codes: tuple[float, ...] | None
) -> dict[str, Field]:
    """Return the numeric fields by name, with ``explicit_codes`` or, for None, the codes in ``samples``."""
    numeric_fields = [field for field in fields if field.role == "number"]
    if explicit_codes is not None:
        return {field.name: replace(field, missing_codes=explicit_codes) for field in numeric_fields}
    columns = {field.name: samples[field.name].parse_numbers(field.unit) for field in numeric_fields}
    codes = _detect_codes(columns)
    return {
        field.name: replace(
            field,
            missing_codes=tuple(codes[field.name]),
            detect_missing_codes=_is_far_from_codes(columns[field.name]),
        )
        for field in numeric_fields
    }


def _detect_codes(columns: dict[str, arrow.Floats]) -> dict[str, list[float]]:
    """Return the codes of each column.

    A candidate is confirmed if it repeats in one column, far from that column's measurements. It then
    applies to every column whose measurements are as far from it.
    """
    all_values = np.concatenate(list(columns.values()) or [np.empty(0)])
    codes: dict[str, list[float]] = {name: [] for name in columns}
    for code in np.unique(all_values[np.isin(all_values, _CANDIDATE_CODES)]).tolist():
        distant_names, is_confirmed = [], False
        for name, values in columns.items():
            measurements = values[~np.isin(values, (code, *UNAMBIGUOUS_CODES)) & np.isfinite(values)]
            if not (measurements / code > _MAX_VALUE_TO_CODE_RATIO).any():
                distant_names.append(name)
                is_confirmed |= (values == code).sum() > 1 and len(
                    np.unique(measurements)
                ) >= MIN_PATTERN_VALUES
        if is_confirmed:
            for name in distant_names:
                codes[name].append(code)
    return codes


def _is_far_from_codes(values: arrow.Floats) -> bool:
    low_values = values[values < _MIN_VALUE_FOR_LATE_CODES]
    return len(values) >= MIN_PATTERN_VALUES and bool(np.isin(low_values, UNAMBIGUOUS_CODES).all())
