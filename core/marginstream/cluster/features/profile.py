"""Robust means and standardized differences of raw rows, for descriptions and events."""

from collections.abc import Hashable

import numpy as np

from marginstream.metric.labelled_data import mask_finite_inliers

from ..numeric.arrays import Float32Array, Float64Array, FloatArray, IntArray
from ..results import Trait
from .columns import FeatureNames

MAX_REPORTED_FEATURES = 3  # In a cluster's traits, and in an event.
MIN_EFFECT_SIZE = 0.2  # In standard deviations. A smaller difference is not reported.
MIN_SCALED_DEVIATION = 0.05  # Keeps the effect size finite when a constant feature changes.


class FeatureProfile:
    """Each feature's mean and standard deviation over `values`, without missing values and outliers."""

    def __init__(self, names: FeatureNames, values: Float64Array) -> None:
        self._names = names
        usable = np.where(mask_finite_inliers(values), values, np.nan)
        # Values are held relative to their largest magnitude, so that their squares cannot overflow.
        self._magnitudes = np.nan_to_num(np.fmax.reduce(np.abs(usable), axis=0)) + 1e-305
        self._values = usable / self._magnitudes
        self._means = _compute_column_means(self._values)
        self._deviations = np.sqrt(_compute_column_means((self._values - self._means) ** 2))

    def compute_center(self, rows: IntArray) -> Float64Array:
        """Return the mean of the rows that an index array or a mask selects, in the data's units."""
        return _compute_column_means(self._values[rows]) * self._magnitudes

    def find_traits(self, center: Float64Array) -> list[Trait]:
        """Return the features in which `center` differs most from the overall mean, largest effect first."""
        with np.errstate(all="ignore"):
            differences = center / self._magnitudes - self._means
            effects = np.where(self._deviations > 1e-15, differences / self._deviations, 0)
        overall = self._means * self._magnitudes
        return [
            Trait(self._names[column], float(center[column]), float(overall[column]), float(effects[column]))
            for column in _find_largest_effects(np.nan_to_num(effects))
        ]

    def to_dict(self, row: Float64Array) -> dict[Hashable, float]:
        return dict(zip(self._names, row.tolist(), strict=True))


def compute_robust_mean(values: Float64Array) -> Float64Array:
    """Return the mean of raw rows without missing values and outliers. It is NaN if there are no rows."""
    if not len(values):
        return np.full(values.shape[1], np.nan)
    return FeatureProfile((), values).compute_center(np.arange(len(values)))


def find_largest_shifts(
    names: FeatureNames, shifts: FloatArray, deviations: Float32Array
) -> dict[Hashable, float]:
    """Return the largest `shifts` of scaled features, at least one, in units of their `deviations`."""
    effects = shifts[: len(deviations)] / np.maximum(deviations, MIN_SCALED_DEVIATION)
    columns = _find_largest_effects(effects) or [int(np.abs(effects).argmax())]
    return {names[column]: round(float(effects[column]), 3) for column in columns}


def _find_largest_effects(effects: Float64Array) -> list[int]:
    columns = np.argsort(-np.abs(effects), kind="stable")[:MAX_REPORTED_FEATURES].tolist()
    return [column for column in columns if abs(effects[column]) >= MIN_EFFECT_SIZE]


def _compute_column_means(values: Float64Array) -> Float64Array:
    """`np.nanmean` over axis 0, without its warning for a column that is all NaN."""
    counts = (~np.isnan(values)).sum(axis=0)
    return np.nansum(values, axis=0) / np.where(counts > 0, counts, np.nan)
