"""Projects the model's retained rows to two dimensions, for the report's scatter plot."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from marginstream.cluster import Model

_MAX_POINTS = 1000  # More points would overlap, and only make the page larger.
_MAX_PCA_ROWS = 250  # Keeps the SVD fast with thousands of features.
# Deviations from a cluster's mean are scaled by this before PCA, to favour directions between clusters.
_WITHIN_CLUSTER_SCALE = 0.3
_FEATURES_PER_AXIS_LABEL = 2
# A value this many times the central 98% range beyond that range would compress the rest into one point.
_OUTLIER_RANGE_FACTOR = 20

_Floats = NDArray[np.float64]


class Projection(NamedTuple):
    points: _Floats
    """Shape (rows, 2)."""
    cluster_ids: NDArray[np.int64]
    x_label: str
    y_label: str
    has_data_units: bool
    """Whether the axes are input features, rather than principal components."""


def project_retained_rows(model: Model) -> Projection:
    """Plot one or two features as they are. With more, use PCA in the space of the model's metric."""
    sample = model.get_retained_sample()
    values, cluster_ids = sample.values[-_MAX_POINTS:], np.array(sample.targets[-_MAX_POINTS:], np.int64)
    names = [str(column) for column in sample.columns]
    if len(names) <= 2:
        # With one feature, the row index is the second axis.
        points = np.column_stack([values, np.arange(len(values))])[:, :2]
        x_label, y_label = [*names, "arrival order"][:2]
        is_shown = _mask_plottable_values(points[:, 0]) & _mask_plottable_values(points[:, 1])
        return Projection(points[is_shown], cluster_ids[is_shown], x_label, y_label, has_data_units=True)
    points = _project_to_principal_components(model.project_rows(values), cluster_ids)
    x_label, y_label = (_describe_axis(coordinates, values, names) for coordinates in points.T)
    return Projection(points, cluster_ids, x_label, y_label, has_data_units=False)


def _project_to_principal_components(rows: NDArray[np.float32], cluster_ids: NDArray[np.int64]) -> _Floats:
    """Return `rows` on the first two principal components of a copy in which each cluster is shrunk."""
    centered = rows - rows.mean(axis=0)
    shrunk = _WITHIN_CLUSTER_SCALE * centered
    for cluster_id in np.unique(cluster_ids):
        is_member = cluster_ids == cluster_id
        shrunk[is_member] += (1 - _WITHIN_CLUSTER_SCALE) * centered[is_member].mean(axis=0)
    stride = math.ceil(len(rows) / _MAX_PCA_ROWS)
    components = np.linalg.svd(shrunk[::stride], full_matrices=False).Vh[:2]
    return np.pad(centered @ components.T, ((0, 0), (0, 2 - len(components))))


def _mask_plottable_values(values: _Floats) -> NDArray[np.bool_]:
    """Return True for each value that is not missing, beyond float32's range or an extreme outlier."""
    is_finite = np.abs(values) < np.finfo(np.float32).max
    if not is_finite.any():
        return is_finite
    low, high = np.quantile(values[is_finite], [0.01, 0.99], method="nearest")
    tolerance = _OUTLIER_RANGE_FACTOR * (high - low) or np.inf
    return is_finite & (values >= low - tolerance) & (values <= high + tolerance)


def _describe_axis(coordinates: _Floats, values: _Floats, names: list[str]) -> str:
    """Name the features that are most correlated with `coordinates`, such as "more load, less heat"."""
    is_known = ~np.isnan(values)
    means = np.where(is_known, values, 0).sum(axis=0) / np.maximum(is_known.sum(axis=0), 1)
    centered = np.where(is_known, values - means, 0)
    centered /= np.maximum(np.abs(centered).max(axis=0), np.finfo(float).tiny)  # Squares must not overflow.
    # These are the correlations, times a factor that all features share.
    similarities = coordinates @ centered / np.maximum(np.linalg.norm(centered, axis=0), 1)
    strongest = np.argsort(-np.abs(similarities), kind="stable")[:_FEATURES_PER_AXIS_LABEL]
    return ", ".join(f"{'more' if similarities[i] >= 0 else 'less'} {names[i]}" for i in strongest)
