"""Converts dicts, arrays and data frames to float64 rows with a fixed column for each feature."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from ..limits import MAX_FEATURES
from ..numeric.arrays import Float64Array, as_kernel_input
from ..numeric.jit import kernel

FeatureNames = tuple[Hashable, ...]


class ColumnIndex:
    """The names of the learned features, in column order."""

    def __init__(self, names: FeatureNames = ()) -> None:
        self.names: FeatureNames = ()
        self._columns: dict[Hashable, int] = {}
        self.add_names(names)

    def add_names(self, new_names: FeatureNames) -> None:
        self._columns.update((name, column) for column, name in enumerate(new_names, len(self.names)))
        self.names += new_names

    def align_columns(
        self, names: FeatureNames | None, values: Float64Array, *, keep_new: bool
    ) -> tuple[Float64Array, FeatureNames]:
        """Reorder the columns of `values` to match the learned features. Absent features become NaN.

        Parameters
        ----------
        names
            The name of each column of `values`, or None if they are the learned features in order.
        values
            Shape (rows, columns).
        keep_new
            Whether unknown features are appended as further columns. Otherwise they are dropped.

        Returns
        -------
        The aligned rows, and the appended names, which `add_names` must get before the rows are learned.
        """
        if names is None:
            names = self.names or tuple(range(values.shape[1]))
            if values.shape[1] != len(names):
                raise ValueError(f"X must have the {len(names)} features learned, got {values.shape[1]}")
        if has_infinite_value(values.reshape(-1)):
            row, column = divmod(int(np.isinf(values).argmax()), len(names))
            location = f" in row {row}" if len(values) > 1 else ""
            raise ValueError(f"feature {names[column]!r} is infinite{location}; use None for a missing value")
        if names == self.names:
            return values, ()
        if len(set(names)) < len(names):
            raise ValueError(f"feature {Counter(names).most_common(1)[0][0]!r} is given more than once")
        new_names = tuple(name for name in names if name not in self._columns) if keep_new else ()
        feature_count = len(self.names) + len(new_names)
        if feature_count > MAX_FEATURES:
            raise ValueError(f"a model takes at most {MAX_FEATURES:,} features, got {feature_count:,}")
        is_known = np.array([name in self._columns for name in names], np.bool_)
        known_columns = [self._columns[name] for name in names if name in self._columns]
        rows = np.full((len(values), feature_count), np.nan)
        rows[:, known_columns] = values[:, is_known]
        if new_names:
            rows[:, len(self.names) :] = values[:, ~is_known]
        return as_kernel_input(rows), new_names


def convert_dict(x: Mapping[Hashable, Any]) -> tuple[FeatureNames, Float64Array]:
    """Return the keys of `x`, and its values with shape (1, keys)."""
    if not hasattr(x, "items"):
        raise TypeError(
            f"x must be a dict of features, got {type(x).__name__}; pass arrays to the *_many methods"
        )
    values = [value if type(value) is float else _convert_value(name, value) for name, value in x.items()]
    return tuple(x.keys()), as_kernel_input(np.array([values], np.float64))


def convert_table(X: Any, columns: Sequence[Hashable] | None) -> tuple[FeatureNames | None, Float64Array]:
    """Return the column names, if there are any, and the values of an array or a pandas or polars frame."""
    given_names = getattr(X, "columns", None) if columns is None else columns
    names = None if given_names is None else tuple(given_names)
    if hasattr(X, "toarray"):
        raise TypeError("X must be dense; reduce a sparse matrix first, or call its toarray()")
    values = np.asarray(X) if hasattr(X, "shape") else np.array(X, dtype=object)
    if values.ndim != 2:
        raise ValueError(
            f"X must have one row per record and one column per feature, got shape {values.shape}"
        )
    if names is not None and len(names) != values.shape[1]:
        raise ValueError(f"columns must name the {values.shape[1]} columns of X, got {len(names)} names")
    if values.dtype.kind not in "biuf":
        keys = range(values.shape[1]) if names is None else names
        cells = [[_convert_value(*cell) for cell in zip(keys, row, strict=True)] for row in values]
        values = np.array(cells, np.float64).reshape(values.shape)
    return names, as_kernel_input(values)


def _convert_value(name: Hashable, value: Any) -> float:
    if value is None or type(value).__name__ == "NAType":  # pandas.NA
        return math.nan
    try:
        if not isinstance(value, str | bytes | complex | np.datetime64):
            return float(value)
    except TypeError, ValueError, OverflowError:
        pass
    raise ValueError(f"feature {name!r} must be a finite number or None, got {value!r:.60}")


@kernel
def has_infinite_value(values: Float64Array) -> bool:
    """Compute ``np.isinf(values).any()`` for a vector, without a temporary array."""
    is_found = False
    for i in range(len(values)):  # An early exit would prevent vectorization.
        is_found |= abs(values[i]) == np.inf
    return is_found
