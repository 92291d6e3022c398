"""The linear map from scaled features to the low-rank space in which rows are compared."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from marginstream.metric import Mahalanobis

from ..numeric.arrays import Float32Array, IntArray
from ..numeric.groups import compute_group_means

WHITENING_SHRINKAGE = 0.2  # Added to the within-cluster variances, in units of their mean.
SUBSPACE_ITERATIONS = 3  # The principal directions only have to be approximate.


class ProjectedRows(NamedTuple):
    """`points`, with shape (rows, rank), are scaled rows times `projection`, with shape (features, rank)."""

    points: Float32Array
    projection: Float32Array


def project_rows(
    scaled: Float32Array,
    metric: Mahalanobis | None,
    max_rank: int,
    groups: IntArray | None,
    rng: np.random.Generator,
) -> ProjectedRows:
    """Apply `metric` to centered rows, and reduce them to at most `max_rank` principal directions.

    `groups`, if given, initializes the directions with the group means.
    """
    feature_count = scaled.shape[1]
    rank = min(max_rank, feature_count)
    mapped = scaled if metric is None else metric.transform(scaled).astype(np.float32)
    if mapped.shape[1] <= rank:
        points, basis = mapped, np.eye(mapped.shape[1], dtype=np.float32)
    else:
        basis = find_principal_directions(mapped, rank, rng, groups)
        points = mapped @ basis
    if metric is None:
        return ProjectedRows(points, basis)
    diagonal_count = 0 if metric.scale is None else feature_count
    projection = np.zeros((feature_count, basis.shape[1]))
    if metric.scale is not None:
        projection += metric.scale[:, None] * basis[:diagonal_count]
    if metric.components is not None:
        projection += metric.components.T @ basis[diagonal_count:]
    return ProjectedRows(points, projection.astype(np.float32))


def whiten_within_groups(rows: ProjectedRows, groups: IntArray) -> ProjectedRows:
    """Whiten by the shrunk pooled within-group covariance: RCA (Bar-Hillel et al., 2003)."""
    residuals = rows.points - compute_group_means(rows.points, groups, groups.max() + 1)[0][groups]
    scatter = (residuals.T @ residuals).astype(np.float64)
    mean_variance = np.trace(scatter) / len(scatter) + 1e-30
    shrunk = scatter / mean_variance + WHITENING_SHRINKAGE * np.eye(len(scatter))
    whitener = lapack.dtrtri(lapack.dpotrf(shrunk, lower=True)[0], lower=True)[0].T.astype(np.float32)
    return ProjectedRows(rows.points @ whitener, rows.projection @ whitener)


def find_principal_directions(
    points: Float32Array, rank: int, rng: np.random.Generator, groups: IntArray | None = None
) -> Float32Array:
    """Return an orthonormal basis for about the top `rank` principal components, by subspace iteration."""
    basis = rng.standard_normal((points.shape[1], rank), np.float32)
    if groups is not None:  # Among many noisy features, a random start converges slowly to the group means.
        centers = compute_group_means(points, groups, groups.max() + 1)[0][:rank]
        basis[:, : len(centers)] = centers.T
    for _ in range(SUBSPACE_ITERATIONS):
        basis = lapack.sorgqr(*lapack.sgeqrf(points.T @ (points @ basis))[:2])[0]
    return basis
