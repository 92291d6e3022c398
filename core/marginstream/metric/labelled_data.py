"""Standardised rows with integer class ids: the input of closed-form metrics and fitness functions."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .mahalanobis import Floats

Labels = Iterable[Hashable]
ClassIds = NDArray[np.int64]

# A column with more distinct values holds ids or measurements, not classes.
MAX_CLASSES = 256
# The closed-form metrics take time cubic in the number of features.
MAX_FEATURES = 2000
# The fraction of a feature's values, at each end, that is trimmed to find its range without outliers.
TRIM_FRACTION = 0.01
# An outlier lies this many trimmed ranges outside that range, which is further than a class of its own would.
OUTLIER_DISTANCE_RANGES = 10
# Among fewer values, a single extreme one may be a class.
MIN_VALUES_TO_TRIM = 20
# A smaller standard deviation, relative to the largest absolute value, is the rounding error of the mean.
MIN_RELATIVE_STD = 1e-12


class LabelledData(NamedTuple):
    rows: Floats
    """Shape (n_rows, n_features), centred and divided by `spread`. Missing values, outliers and constant
    features are 0."""
    class_ids: ClassIds
    """Shape (n_rows,), numbered from 0 in order of first appearance."""
    spread: Floats
    """Each feature's standard deviation; 1 for a constant feature."""


def standardize_labelled_rows(X: ArrayLike, y: Labels) -> LabelledData:
    """Drop the rows whose label is missing, and standardise the others. NaN in `X` is a missing value."""
    rows = np.asarray(X, dtype=np.float64)
    ids_by_label: dict[Hashable, int] = {}
    class_ids = np.array(
        [ids_by_label.setdefault(label, len(ids_by_label)) if is_label_present(label) else -1 for label in y],
        np.int64,
    )
    if rows.ndim != 2 or len(rows) != len(class_ids):
        raise ValueError(
            f"X must be a matrix with one row for each of {len(class_ids)} labels, got shape {rows.shape}"
        )
    if not ids_by_label:
        raise ValueError(f"y must have at least one label, got {len(class_ids)} missing values")
    rows, class_ids = rows[class_ids >= 0], class_ids[class_ids >= 0]

    is_inlier = mask_finite_inliers(rows)
    inlier_counts = np.maximum(is_inlier.sum(axis=0), 1)
    rows = np.where(is_inlier, rows, 0.0)
    max_abs = np.abs(rows).max(axis=0)
    rows /= np.where(max_abs > 0, max_abs, 1.0)  # The squares then neither overflow nor underflow.
    rows = (rows - rows.sum(axis=0) / inlier_counts) * is_inlier
    relative_std = np.sqrt((rows**2).sum(axis=0) / inlier_counts)
    is_varying = (relative_std > MIN_RELATIVE_STD) & (max_abs > np.sqrt(np.finfo(np.float64).tiny))
    rows *= is_varying / np.where(is_varying, relative_std, 1.0)
    return LabelledData(rows, class_ids, np.where(is_varying, relative_std * max_abs, 1.0))


def mask_finite_inliers(rows: Floats) -> NDArray[np.bool_]:
    """A mask, in the shape of `rows`, of the values that are finite and are not outliers in their column.

    One outlier would inflate a feature's standard deviation, and so remove the feature's weight.
    """
    is_finite = np.isfinite(rows)
    finite_counts = is_finite.sum(axis=0)
    trim_counts = np.ceil(TRIM_FRACTION * finite_counts).astype(int) * (finite_counts >= MIN_VALUES_TO_TRIM)
    sorted_values = np.sort(np.where(is_finite, rows, np.nan), axis=0)
    low, high = np.take_along_axis(sorted_values, np.array([trim_counts, finite_counts - 1 - trim_counts]), 0)
    # A rare flag has a trimmed range of 0, and its values are not outliers.
    tolerance = np.where(high > low, OUTLIER_DISTANCE_RANGES * (high - low), np.inf)
    return is_finite & (rows >= low - tolerance) & (rows <= high + tolerance)


def is_label_present(label: Hashable) -> bool:
    """False for None, and for NaN and NA, which pandas uses for a missing label."""
    equals_itself = label == label
    return label is not None and isinstance(equals_itself, bool | np.bool_) and bool(equals_itself)


def compute_class_means(rows: Floats, class_ids: ClassIds) -> Floats:
    """The mean row of each class, of shape (n_classes, n_features). No class may be empty."""
    class_sizes = np.bincount(class_ids)
    sums = np.zeros((len(class_sizes), rows.shape[1]))
    np.add.at(sums, class_ids, rows)
    return sums / class_sizes[:, None]


def check_problem_size(class_count: int, feature_count: int) -> None:
    """Raise `ValueError` if the number of classes or of features is outside the limits of metric learning."""
    if not 2 <= class_count <= MAX_CLASSES:
        actual = "1 class" if class_count == 1 else f"{class_count:,} classes"
        raise ValueError(f"the labels must have from 2 to {MAX_CLASSES} classes, got {actual}")
    if feature_count > MAX_FEATURES:
        raise ValueError(f"a metric takes at most {MAX_FEATURES:,} features, got {feature_count:,}")
