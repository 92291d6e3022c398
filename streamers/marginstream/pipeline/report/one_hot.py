"""Maps one-hot features, named ``column=value``, back to their categorical input columns."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from marginstream.cluster import Sample

Record = dict[str, float | str | None]
"""A row by input column: a number, a category, or None for a missing value."""


class Category(NamedTuple):
    column: str
    value: str
    frequency: float
    """Among the retained rows in which the feature is not missing."""


Categories = dict[Hashable, Category]
"""By feature name."""


def find_categories(sample: Sample) -> Categories:
    """Return the one-hot features. A numeric column's name may contain ``=``, so values are checked too."""
    is_missing, is_one = np.isnan(sample.values), sample.values == 1
    is_binary = (is_missing | is_one | (sample.values == 0)).all(axis=0)
    frequencies = is_one.sum(axis=0) / np.maximum((~is_missing).sum(axis=0), 1)
    categories = {}
    for index, feature in enumerate(sample.columns):
        column, separator, value = str(feature).partition("=")
        if separator and is_binary[index]:
            categories[feature] = Category(column, value, float(frequencies[index]))
    return categories


def decode_record(row: Mapping[Hashable, float], categories: Categories) -> Record:
    """Convert a row or a mean of rows. A categorical column gets the value whose feature is highest."""
    record: Record = {}
    highest_by_column: dict[str, float] = {}
    for feature, number in row.items():
        if feature not in categories:
            record[str(feature)] = None if math.isnan(number) else float(number)
            continue
        column, value, _ = categories[feature]
        record.setdefault(column, None)
        if number > highest_by_column.get(column, 0):
            record[column], highest_by_column[column] = value, number
    return record
