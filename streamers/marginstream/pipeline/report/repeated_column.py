"""Detects a clustering that only repeats one categorical input column, and so adds no information."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from marginstream.cluster import Sample

# A column is repeated if H(cluster | column) is at most this fraction of H(cluster).
_MAX_CONDITIONAL_ENTROPY_FRACTION = 0.1
_MIN_ROWS_PER_VALUE = 10  # With fewer, any column would predict the clusters by chance.
_MAX_DISTINCT_VALUES = 50  # A column with more is a measurement, and clusters along one are informative.


def find_repeated_column(sample: Sample) -> str | None:
    """Return the categorical column that almost determines the cluster ids in `sample`, if there is one."""
    indices_by_column: defaultdict[str, list[int]] = defaultdict(list)
    for index, feature in enumerate(sample.columns):
        indices_by_column[str(feature).partition("=")[0]].append(index)  # One-hot names are column=value.
    _, cluster_codes = np.unique(np.asarray(sample.targets), return_inverse=True)
    if len(indices_by_column) < 2 or not cluster_codes.any():
        return None

    max_value_count = min(_MAX_DISTINCT_VALUES, len(cluster_codes) // _MIN_ROWS_PER_VALUE)
    conditional_entropies = {}
    for column, indices in indices_by_column.items():
        distinct_values, codes = np.unique(_collapse_one_hot(sample.values[:, indices]), return_inverse=True)
        if len(distinct_values) <= max_value_count:
            joint_codes = cluster_codes * len(distinct_values) + codes
            conditional_entropies[column] = _compute_entropy(joint_codes) - _compute_entropy(codes)
    if not conditional_entropies:
        return None
    column, entropy = min(conditional_entropies.items(), key=lambda item: item[1])
    return column if entropy <= _MAX_CONDITIONAL_ENTROPY_FRACTION * _compute_entropy(cluster_codes) else None


def _collapse_one_hot(features: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return one value per row: a single feature as it is, or else the 1-based index of the hot feature."""
    feature_count = features.shape[1]
    return features[:, 0] if feature_count == 1 else np.nan_to_num(features) @ np.arange(1, feature_count + 1)


def _compute_entropy(codes: NDArray[np.intp]) -> float:
    """Return the entropy of the distribution of `codes`, in nats."""
    counts = np.bincount(codes)
    probabilities = counts[counts > 0] / len(codes)
    return float(-(probabilities * np.log(probabilities)).sum())
