"""Infers a field's role (number, vector, category, id, time, class or other) from its name and sample."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from marginstream.io.parsing import arrow, limits
from marginstream.io.parsing.columns import parse_vector
from marginstream.io.parsing.names import split_leaf_words, split_words
from marginstream.io.parsing.timestamps import DATE_PATTERN, TIME_OF_DAY_PATTERN
from marginstream.io.schema import time_fields
from marginstream.io.schema.field_sample import MIN_MATCH_FRACTION, MIN_PATTERN_VALUES, FieldSample
from marginstream.io.schema.schema import Field

HIGH_CARDINALITY_REASON = "text with too many different values"

_MAX_SAMPLED_CATEGORIES = 24  # Below MAX_CATEGORY_VALUES, which leaves capacity for values that appear later.
_MAX_CATEGORY_LENGTH = 60  # Characters; longer values are free text.
_MIN_FREE_TEXT_SPACES = 4  # Per value on average; a category seldom has five words.
_MAX_ID_SPACES = 0.5  # Per value on average; most ids are a single word.
_MAX_CASE_SENSITIVE_LENGTH = 2  # Characters. In a short code, such as the genotype Aa, case is significant.
_INSPECTED_CELL_COUNT = 100  # Enough to find a vector's length or a boolean.
_MIN_VALUES_WITH_UNIT = 5  # Unique values. Fewer, such as 2wd and 4wd, are categories.
_MAX_TYPO_COUNT = 2  # Non-numeric cells that a numeric field may have, however small the sample.
_MAX_PLACEHOLDER_COUNT = 3  # Unique words, such as "error", that a numeric field may repeat.
_MIN_NUMBERS_WITH_PLACEHOLDERS = 32  # Unique numbers; more than a categorical field has.
_MIN_COUNTER_FRACTION = 0.99  # Of a row counter's steps that increase, or of its values that are unique.
_MIN_SHUFFLED_COUNTER_VALUES = 50  # Fewer measurements may be unique by chance.
_MIN_LONG_ID, _MAX_LONG_ID = 1e14, 2e19  # From 15 digits up to 64 bits.

_ID_WORDS = {"id", "ids", "uuid", "guid", "zip", "zipcode", "postcode", "phone", "isbn", "sku", "ssn"}
_ID_NAMES = {"userid", "rowid", "serialnumber"}
_COUNTER_WORDS = {"index", "idx", "no", "nr", "num", "number", "row", "rownum", "seq", "sequence", "serial"}
_COUNTER_WORDS |= {"offset", "unnamed", "key", "record", "step", "frame", "sample"}
_CLASS_NAMES = {"label", "labels", "class", "classlabel", "target", "truth", "groundtruth", "cluster"}
_CLASS_REASON = "a class label, by its name; give it to --truth, --label or --features"
_NUMBER_WITH_UNIT = re.compile(r"-?([$€£¥])\s*-?[\d.,\s]+|[-+]?[\d.,][\d.,\s]*?\s*([^\d\s.,+-][^\d\s]{0,7})")
_UUID_OR_HASH_PATTERN = r"(?i)^\s*[0-9a-f]{8}[-0-9a-f]{8,}\s*$"


def infer_field_role(sample: FieldSample, *, is_requested: bool = False, has_hour: bool = False) -> Field:
    """Return the field with its role. If ``is_requested`` (by ``--features``), it is a feature if possible.

    ``has_hour`` is `time_fields.has_hour_field` of all the fields.
    """
    name, values = sample.name, sample.parse_numbers()
    if not len(values) or (np.isinf(values).all() and not sample.value_counts):
        return Field(name, "empty", "it is empty so far")
    finite_values = values[np.isfinite(values)]
    if len(finite_values) < len(values):
        if field := _infer_list_role(sample):
            return field
        if len(finite_values) < MIN_MATCH_FRACTION * len(values) and (unit := _detect_unit(sample)):
            return Field(name, "number", f"a number in {unit}", unit=unit)
        if not _is_mostly_numeric(sample, finite_values):
            return _infer_text_role(sample, is_requested)
    if not is_requested and (field := _infer_non_feature_role(sample, finite_values, has_hour)):
        return field
    first_cells = sample.strings[:_INSPECTED_CELL_COUNT]
    is_boolean = finite_values.max() <= 1 and arrow.match_regex(first_cells, "(?i)true|false").any()
    return Field(name, "number", "true or false" if is_boolean else "a number")


def get_category_key(value: str) -> str:
    """Return the key by which categories are compared: case-folded, unless the value is a short code."""
    if len(value) <= _MAX_CASE_SENSITIVE_LENGTH and value.lower() != "no":
        return value
    return value.casefold().removesuffix(".")


def _infer_list_role(sample: FieldSample) -> Field | None:
    """Return a vector field or an ignored one if at least half of the cells are lists, or else None."""
    if 2 * arrow.match_regex(sample.strings, r"^\s*\[").sum() < len(sample.parse_numbers()):
        return None
    cells = [cell for cell in sample.strings.to_pylist() if cell and "[" in cell[:3]][:_INSPECTED_CELL_COUNT]
    sizes = Counter(None if vector is None else len(vector) for vector in map(parse_vector, cells))
    for size, count in sizes.most_common(1):
        if size and 2 * count >= len(cells):
            return Field(sample.name, "vector", f"an array of {size} numbers", size=size)
    if sample.mostly_matches(DATE_PATTERN):  # Log files write timestamps in brackets.
        return None
    return Field(sample.name, "other", "a list, but not of numbers and of one length")


def _detect_unit(sample: FieldSample) -> str | None:
    """Return the unit or currency symbol without which most cells are numbers, or None."""
    if _is_id_name(sample.name):
        return None
    short_values = (value for value in sample.value_counts if len(value) < _MAX_CATEGORY_LENGTH)
    units = Counter(match[1] or match[2] for match in map(_NUMBER_WITH_UNIT.fullmatch, short_values) if match)
    if not units:
        return None
    [(unit, count)] = units.most_common(1)
    if count < MIN_MATCH_FRACTION * len(sample.value_counts):
        return None
    if unit.isalpha() and count < _MIN_VALUES_WITH_UNIT:
        return None
    return unit if np.isfinite(sample.parse_numbers(unit)).mean() >= MIN_MATCH_FRACTION else None


def _is_mostly_numeric(sample: FieldSample, finite_values: arrow.Floats) -> bool:
    """Return whether the non-numeric cells are errors in a numeric field, not codes or categories."""
    if not len(finite_values):
        return False
    cell_count, unique_number_count = len(sample.parse_numbers()), len(np.unique(finite_values))
    invalid_count = cell_count - len(finite_values)
    is_numeric_majority = len(finite_values) >= invalid_count
    if not _are_integers(finite_values):
        return is_numeric_majority or unique_number_count > _MAX_SAMPLED_CATEGORIES
    has_few_values = len(sample.value_counts) <= _MAX_SAMPLED_CATEGORIES // 2
    if has_few_values and invalid_count > max(_MAX_TYPO_COUNT, cell_count // 50):
        return False  # Categories such as 1, 2 and 3+, of which over 2% are not numbers.
    if is_numeric_majority and invalid_count <= max(_MAX_TYPO_COUNT, (1 - MIN_MATCH_FRACTION) * cell_count):
        return True
    placeholder_count = len(sample.value_counts) - unique_number_count
    return (
        placeholder_count <= _MAX_PLACEHOLDER_COUNT and unique_number_count >= _MIN_NUMBERS_WITH_PLACEHOLDERS
    )


def _infer_non_feature_role(sample: FieldSample, values: arrow.Floats, has_hour: bool) -> Field | None:
    """Return a time, id or class field for finite ``values``, or None if they are measurements."""
    name, are_integers = sample.name, _are_integers(values)
    if time_fields.is_numeric_time(name, values, are_integers=are_integers):
        return Field(name, "time", "a time")
    if not are_integers:
        return None
    if time_fields.is_numeric_calendar_part(name, values, has_hour=has_hour):
        return Field(name, "time", "part of a date")
    if _is_id_name(name):
        return Field(name, "id", "an id, by its name")
    if _is_class_name(name):
        return Field(name, "class", _CLASS_REASON)
    unique_count = len(np.unique(values))
    if _is_row_counter(name, values, unique_count):
        return Field(name, "id", "it counts the rows", is_row_counter=True)
    if len(values) < MIN_PATTERN_VALUES:
        return None
    if (
        unique_count > 1
        and arrow.match_regex(sample.strings, r"^\s*0\d+\s*$").mean() > 1 - MIN_MATCH_FRACTION
    ):
        return Field(name, "id", "a code with leading zeros")
    is_long = values.min() >= _MIN_LONG_ID and values.max() < _MAX_LONG_ID
    if is_long and unique_count == len(values) and sample.mostly_matches(r"^\s*\d+\s*$"):
        return Field(name, "id", "a long number that never repeats")
    return None


def _is_row_counter(name: str, integers: arrow.Floats, unique_count: int) -> bool:
    """Return whether ``integers`` number the rows, possibly with gaps, restarts or in shuffled order."""
    count, steps = len(integers), np.diff(integers)
    has_counter_name = not _COUNTER_WORDS.isdisjoint(split_words(name))
    if has_counter_name and count > 1:
        is_consecutive = (steps == 1).all()
        if is_consecutive or (unique_count == count and time_fields.is_nearly_monotonic(integers)):
            return True
    if count < MIN_PATTERN_VALUES:
        return False
    has_constant_step = steps[0] != 0 and (steps == steps[0]).all()
    is_mostly_consecutive = (steps == 1).mean() >= MIN_MATCH_FRACTION
    increases_with_gaps = (steps > 0).mean() >= _MIN_COUNTER_FRACTION and np.median(steps) == 1
    # Measurements in so narrow a range would repeat.
    is_shuffled = (
        unique_count >= _MIN_COUNTER_FRACTION * count >= _MIN_SHUFFLED_COUNTER_VALUES
        and np.ptp(integers) < 2 * count
    )
    return bool(has_constant_step or is_mostly_consecutive or increases_with_gaps or is_shuffled)


def _infer_text_role(sample: FieldSample, is_requested: bool) -> Field:
    """Return the role of a field whose cells are neither numbers nor lists."""
    name, value_counts = sample.name, sample.value_counts
    first_spellings: dict[str, str] = {}
    for value in value_counts:
        first_spellings.setdefault(get_category_key(value), value)
    categories = tuple(first_spellings.values())
    category_field = Field(name, "category", "", categories, size=limits.MAX_CATEGORY_VALUES)
    if is_requested:
        if len(categories) > limits.MAX_REQUESTED_CATEGORY_VALUES // 2:
            return Field(name, "other", f"text with {len(categories):,} different values")
        return replace(category_field, size=limits.MAX_REQUESTED_CATEGORY_VALUES)

    if sample.mostly_matches(DATE_PATTERN) or sample.mostly_matches(TIME_OF_DAY_PATTERN):
        return Field(name, "time", "a time")
    if time_fields.get_calendar_part(name) in ("month", "day", "weekday", "quarter"):
        return Field(name, "time", "part of a date")
    if _is_id_name(name):
        return Field(name, "id", "an id, by its name")
    if sample.mostly_matches(_UUID_OR_HASH_PATTERN):
        return Field(name, "id", "a UUID or a hash")
    if _is_class_name(name):
        return Field(name, "class", _CLASS_REASON)

    cell_count = value_counts.total()
    mean_length = sum(len(value) * count for value, count in value_counts.items()) / cell_count
    mean_spaces = sum(value.count(" ") * count for value, count in value_counts.items()) / cell_count
    if mean_length > _MAX_CATEGORY_LENGTH or mean_spaces >= _MIN_FREE_TEXT_SPACES:
        return Field(name, "other", "free text")
    if len(categories) == 1:
        return replace(category_field, role="constant", reason="it has one value so far", is_late=True)
    values_repeat = len(categories) <= max(2, cell_count / 2)
    if values_repeat and len(categories) <= _MAX_SAMPLED_CATEGORIES:
        return category_field
    is_mostly_unique = len(categories) >= MIN_MATCH_FRACTION * cell_count
    if is_mostly_unique and (mean_spaces < _MAX_ID_SPACES or "name" in split_words(name)):
        return Field(name, "id", "text that never repeats")
    return Field(name, "other", "free text" if mean_spaces >= 1 else HIGH_CARDINALITY_REASON)


def _are_integers(values: arrow.Floats) -> bool:
    return bool((values == np.floor(values)).all())


def _is_id_name(name: str) -> bool:
    words = split_leaf_words(name)
    return words[-1] in _ID_WORDS or words[0] == "id" or "".join(words) in _ID_NAMES


def _is_class_name(name: str) -> bool:
    return "".join(split_words(name)) in _CLASS_NAMES
