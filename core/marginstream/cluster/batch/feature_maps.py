"""The linear, Gaussian and graph feature maps of the search, each whitened on its principal axes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ..features.landmark_graph import LandmarkGraph
from ..features.landmarks import (
    NEIGHBOR_COUNT,
    build_landmark_table,
    compute_sparse_code,
    find_nearest_landmarks,
)
from ..numeric.arrays import Float32Array, Float64Array, FloatArray, compute_squared_norms

Basis = Callable[[Float32Array], Float32Array | sparse.csr_array]
"""Evaluates the basis functions at points. The result has shape (points, basis functions)."""

MIN_EXPONENT = -60.0  # exp of a lower value is negligible, and subnormal results would be slow.
MIN_RELATIVE_VARIANCE = 1e-6  # An axis with a smaller fraction of the largest variance is float32 rounding.
CHOLESKY_TOLERANCE = 1e-6  # A center is redundant if the others leave less than this of its squared norm.
# The effective degrees of freedom that the default ridge leaves: enough for curved boundaries.
BASE_DEGREES_OF_FREEDOM, DEGREES_OF_FREEDOM_PER_CLUSTER = 60, 2
MIN_ROWS_PER_DEGREE_OF_FREEDOM = 6  # With fewer, any labels would have a wide margin.
AXES_PER_DEGREE_OF_FREEDOM = 2  # The ridge shrinks further axes to almost nothing.
SMOOTH_RIDGE = 0.1  # As a fraction of the largest variance. It leaves only the coarse shape of the rows.
RANDOM_WALK_STEPS = 4  # The graph's loss is the probability that so long a walk ends in another cluster.
MIN_LANDMARK_ROWS = 3  # A landmark with fewer is a component of outliers, which costs nothing to cut off.
GRAPH_SHARPNESS = 1.0  # Without those landmarks, the weights may decay fast enough to reveal a narrow gap.


@dataclass(frozen=True)
class WhitenedMap:
    """``(basis(points) - mean) @ axes`` has uncorrelated columns of variance 1, the smoothest first."""

    basis: Basis
    mean: Float32Array
    axes: Float32Array
    filter_factors: Float64Array
    """The fraction of the labels' component along each axis that the regularized weights reproduce."""
    smooth_filter_factors: Float64Array
    """The same, under much stronger regularization."""

    def project_points(self, points: Float32Array, gains: Float64Array) -> Float32Array:
        """Return the whitened coordinates of `points`, with each axis multiplied by its gain."""
        projection = (self.axes * gains).astype(np.float32)
        return self.basis(points) @ projection - self.mean @ projection


def compute_gaussian_kernel(rows: FloatArray, centers: FloatArray, sigma: float) -> FloatArray:
    """Return ``exp(-|x - c|^2 / sigma^2)`` with shape (rows, centers), in the arrays' own precision."""
    origin = centers.mean(axis=0)
    rows, centers = (rows - origin) / sigma, (centers - origin) / sigma
    exponents = rows @ (2 * centers.T)
    exponents -= compute_squared_norms(rows)[:, None]
    exponents -= compute_squared_norms(centers)
    return np.exp(np.clip(exponents, MIN_EXPONENT, 0, out=exponents), out=exponents)


def fit_linear_map(points: Float32Array, cluster_count: int, C: float | None) -> WhitenedMap:
    """Return the principal components of `points`. With `C` None, the ridge is chosen from the data."""
    return _fit_ridge_map(np.asarray, points.astype(np.float64), np.eye(points.shape[1]), cluster_count, C)


def fit_gaussian_map(
    points: Float32Array, centers: Float32Array, sigma: float, cluster_count: int, C: float | None
) -> WhitenedMap:
    """Like `fit_linear_map`, for the Nystrom approximation of the Gaussian kernel on `centers`."""
    float64_centers = centers.astype(np.float64)
    gram = compute_gaussian_kernel(float64_centers, float64_centers, sigma)
    # Pivoted Cholesky keeps only the centers that the others do not span: in two dimensions, a few dozen.
    lower, pivots, rank, _ = lapack.dpstrf(gram, tol=CHOLESKY_TOLERANCE, lower=True)
    kept, basis_to_phi = pivots[:rank] - 1, np.linalg.inv(np.tril(lower[:rank, :rank])).T
    basis = partial(compute_gaussian_kernel, centers=centers[kept], sigma=sigma)
    basis_values = compute_gaussian_kernel(points, float64_centers[kept], sigma)
    return _fit_ridge_map(basis, basis_values, basis_to_phi, cluster_count, C)


def fit_graph_map(graph: LandmarkGraph, cluster_count: int) -> WhitenedMap:
    """Return a diffusion map: sparse landmark codes, on the slowest modes of a walk over the graph."""
    sizes = np.bincount(graph.nearest_landmarks, minlength=len(graph.landmarks))
    landmarks = graph.landmarks[sizes >= min(MIN_LANDMARK_ROWS, np.median(sizes))]
    basis = partial(
        _encode_points,
        landmark_table=build_landmark_table(landmarks),
        landmark_count=len(landmarks),
        min_bandwidth=graph.quantization_error,
    )
    codes = basis(graph.points).astype(np.float64)
    mean = codes.mean(axis=0)
    inverse_root = 1 / np.sqrt(mean + 1e-30)
    covariance = (codes.T @ codes).toarray() / len(graph.points) - np.outer(mean, mean)
    eigenvalues, eigenvectors = _find_leading_eigenpairs(
        covariance * inverse_root * inverse_root[:, None], _count_degrees_of_freedom(cluster_count)
    )
    axes = (eigenvectors * inverse_root[:, None] / np.sqrt(eigenvalues)).astype(np.float32)
    decay_rates = np.maximum(1 - eigenvalues, MIN_RELATIVE_VARIANCE)
    smooth_factors = 1 / (1 + decay_rates / decay_rates[: cluster_count + 1].max())
    return WhitenedMap(basis, mean.astype(np.float32), axes, eigenvalues**RANDOM_WALK_STEPS, smooth_factors)


def _encode_points(
    points: Float32Array, landmark_table: Float32Array, landmark_count: int, min_bandwidth: float
) -> sparse.csr_array:
    code = compute_sparse_code(find_nearest_landmarks(landmark_table, points), min_bandwidth, GRAPH_SHARPNESS)
    row_starts = np.arange(len(points) + 1) * NEIGHBOR_COUNT
    entries = code.values[:, :NEIGHBOR_COUNT].ravel(), code.indices.view(np.intp).ravel(), row_starts
    return sparse.csr_array(entries, shape=(len(points), landmark_count))


def _fit_ridge_map(
    basis: Basis, basis_values: Float64Array, basis_to_phi: Float64Array, cluster_count: int, C: float | None
) -> WhitenedMap:
    """Whiten ``phi = basis_values @ basis_to_phi`` for ridge regression. `basis_values` is overwritten.

    ``|w|^2 / 2 + C mean(squared loss)`` has the ridge ``1 / 2C``. With `C` None, the ridge is the one whose
    effective degrees of freedom are nearest to a target.
    """
    row_count, max_degrees = len(basis_values), _count_degrees_of_freedom(cluster_count)
    mean = basis_values.mean(axis=0)
    basis_values -= mean
    covariance = basis_to_phi.T @ (basis_values.T @ basis_values / row_count) @ basis_to_phi
    variances, rotation = _find_leading_eigenpairs(covariance, AXES_PER_DEGREE_OF_FREEDOM * max_degrees)
    axes = (basis_to_phi @ rotation / np.sqrt(variances)).astype(np.float32)

    if C is None:
        ridges = variances[0] * np.geomspace(MIN_RELATIVE_VARIANCE, 1, 200)
    else:
        ridges = np.array([1 / (2 * C)])
    factors_by_ridge = variances / (variances + ridges[:, None])
    supported_degrees = max(row_count / MIN_ROWS_PER_DEGREE_OF_FREEDOM, cluster_count)
    target_degrees = min(max_degrees, supported_degrees, 0.8 * len(variances))
    factors = factors_by_ridge[np.abs(factors_by_ridge.sum(axis=1) - target_degrees).argmin()]
    smooth_factors = variances / (variances + SMOOTH_RIDGE * variances[0])
    return WhitenedMap(basis, mean.astype(np.float32), axes, factors / factors[0], smooth_factors)


def _count_degrees_of_freedom(cluster_count: int) -> int:
    return BASE_DEGREES_OF_FREEDOM + DEGREES_OF_FREEDOM_PER_CLUSTER * cluster_count


def _find_leading_eigenpairs(matrix: Float64Array, max_count: int) -> tuple[Float64Array, Float64Array]:
    """Return the eigenvalues above rounding error, at least one and largest first, and their eigenvectors."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    count = min(max(int((eigenvalues > MIN_RELATIVE_VARIANCE * eigenvalues[-1]).sum()), 1), max_count)
    return np.maximum(eigenvalues[::-1][:count], 1e-12), eigenvectors[:, ::-1][:, :count]
