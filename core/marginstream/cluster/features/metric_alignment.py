"""Converts a metric between the user's columns, all scaled features, and the active scaled features."""

import numpy as np

from marginstream.metric import Mahalanobis

from ..numeric.arrays import Float64Array, IntArray
from .columns import FeatureNames
from .scaling import Scaling

ABSENT = -1  # In an array of a metric's column indices: a feature that the metric lacks.


def get_active_metric(
    given: Mahalanobis | None, refreshed: Mahalanobis | None, names: FeatureNames, scaling: Scaling
) -> Mahalanobis | None:
    """Return the current metric on `scaling.active_features`, with a largest gain of 1.

    Parameters
    ----------
    given
        The user's metric, in the data's units.
    refreshed
        The metric of the last accepted refresh, on all scaled features. It takes precedence.

    Returns
    -------
    None where the distance is Euclidean.
    """
    active = scaling.active_features
    if not len(active):
        return None
    if refreshed is not None:
        metric = _restrict_refreshed_metric(refreshed, active)
    elif given is not None:
        columns = find_metric_columns(given, names)[active]
        metric = _select_columns(given, columns).rescale_features(scaling.ranges[active])
    else:
        return None
    max_gain = metric.compute_feature_norms().max()
    return metric.rescale_features(1 / max_gain) if max_gain > 0 else None


def expand_metric(metric: Mahalanobis, scaling: Scaling) -> Mahalanobis:
    """Extend a metric on `scaling.active_features` to all scaled features, with zeros for the others."""
    columns = np.full(scaling.feature_count, ABSENT)
    columns[scaling.active_features] = np.arange(len(scaling.active_features))
    return _select_columns(metric, columns)


def find_metric_columns(metric: Mahalanobis, names: FeatureNames) -> IntArray:
    """Return each feature's column in a user's metric, or `ABSENT`. Raises ValueError if none matches."""
    if metric.features is None or all(isinstance(name, int) for name in names):
        if len(names) != metric.n_features:
            raise ValueError(f"the metric has {metric.n_features} features, but the rows have {len(names)}")
        return np.arange(len(names))
    column_by_name = {name: column for column, name in enumerate(metric.features)}
    columns = np.array([column_by_name.get(str(name), ABSENT) for name in names], np.intp)
    if (columns == ABSENT).all():
        raise ValueError(f"the rows have none of the metric's features, such as {metric.features[0]!r}")
    return columns


def _restrict_refreshed_metric(refreshed: Mahalanobis, active: IntArray) -> Mahalanobis:
    """Select the `active` features. One that was constant or unknown at the refresh gets the mean gain."""
    has_gain = refreshed.compute_feature_norms() > 0
    is_covered = np.append(has_gain, False)[np.minimum(active, len(has_gain))]
    metric = _select_columns(refreshed, np.where(is_covered, active, ABSENT))
    if is_covered.all():
        return metric
    scale = 0.0 if metric.scale is None else metric.scale
    return Mahalanobis(
        np.where(is_covered, scale, refreshed.compute_feature_norms()[has_gain].mean()), metric.components
    )


def _select_columns(metric: Mahalanobis, columns: IntArray) -> Mahalanobis:
    def select_part(part: Float64Array | None) -> Float64Array | None:
        return None if part is None else part[..., columns] * (columns != ABSENT)

    return Mahalanobis(select_part(metric.scale), select_part(metric.components))
