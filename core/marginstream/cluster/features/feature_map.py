"""The feature map of a fitted model: from raw rows to the sparse code phi and a novelty score."""

from typing import NamedTuple

import numpy as np

from ..numeric import simd
from ..numeric.arrays import Float32Array, Float64Array, IntArray, allocate_aligned
from ..numeric.jit import kernel
from ..numeric.matmul import multiply_rows
from ..numeric.simd import LANE_COUNT, load, pad_length
from .landmark_graph import SHARPNESS, LandmarkGraph
from .landmarks import BLOCK_ROWS, NEIGHBOR_COUNT, PADDING_DISTANCE, fill_gaussian_weights, search_block
from .scaling import Scaling, scale_rows

MIN_AXIS_WEIGHT = 0.003  # An axis with less relative weight counts as dropped, so a change along it is novel.
NOVELTY_MIDPOINT = 3.0  # Novelty is q / (q + this) at q times the usual squared distance: 0.25 at q = 1.
SPARSE_LANDMARK_FRACTION = 0.5  # Below this fraction of the median size, a landmark may hold only outliers.
RADIUS_PRIOR_ROWS = 6.0  # The weight, in rows, of the mean squared radius in each landmark's own estimate.


class FeatureMap(NamedTuple):
    scaling: Scaling
    projection: Float32Array
    """Shape (active features, padded rank). Its columns are orthogonal."""
    inverse_axis_norms: Float32Array
    """One over the squared length of each column of `projection`, or 0 below `MIN_AXIS_WEIGHT`."""
    landmark_table: Float32Array
    """See `build_landmark_table`. Tracking moves the landmarks in place."""
    inverse_radii: Float32Array
    """One over each landmark's squared radius."""
    min_bandwidth: float
    sharpness: float
    inverse_residual: float
    """One over the mean squared distance of the fitted rows from the projection's subspace."""
    is_linear: int
    """1 if phi is the projected row and a constant, else 0. Landmarks then only measure novelty."""

    @property
    def rank(self) -> int:
        return len(self.landmark_table) - 1

    def project_rows(self, X: Float64Array) -> Float32Array:
        """Return raw rows in the space in which distances are measured, with shape (rows, rank)."""
        return self.scaling.transform(X)[:, self.scaling.active_features] @ self.projection[:, : self.rank]


class ScratchBuffers(NamedTuple):
    """The intermediate results for a block of `BLOCK_ROWS` rows."""

    scaled: Float32Array
    squared_residuals: Float32Array
    """Each scaled row's squared distance from the projection's subspace."""
    points: Float32Array
    distances: Float32Array
    distance_keys: Float32Array
    code_indices: IntArray
    code_values: Float32Array
    novelty: Float32Array
    scores: Float32Array
    """The current row's score for each cluster."""


def allocate_buffers(feature_map: FeatureMap, cluster_count: int) -> ScratchBuffers:
    term_count = feature_map.rank + 1 if feature_map.is_linear else NEIGHBOR_COUNT
    buffers = ScratchBuffers(
        scaled=allocate_aligned((BLOCK_ROWS, len(feature_map.scaling.origin))),
        squared_residuals=allocate_aligned(BLOCK_ROWS),
        points=allocate_aligned((BLOCK_ROWS, feature_map.projection.shape[1])),
        distances=allocate_aligned((BLOCK_ROWS, feature_map.landmark_table.shape[1])),
        distance_keys=allocate_aligned((BLOCK_ROWS, LANE_COUNT)),
        code_indices=np.tile(np.arange(term_count, dtype=np.uintp), (BLOCK_ROWS, 1)),
        code_values=allocate_aligned((BLOCK_ROWS, pad_length(term_count))),
        novelty=allocate_aligned(BLOCK_ROWS),
        scores=allocate_aligned(pad_length(cluster_count)),
    )
    buffers.distance_keys[:] = PADDING_DISTANCE
    buffers.code_values[:] = 1  # The constant term of the linear map.
    return buffers


def build_feature_map(
    scaling: Scaling, scaled: Float32Array, graph: LandmarkGraph, *, linear: bool
) -> tuple[FeatureMap, Float32Array]:
    """Return the map that encodes rows as `graph` does, and the graph's points on the map's axes.

    The axes are rotated to be orthogonal in feature space, so that a row's residual is cheap to compute.
    `scaled` holds the graph's rows before their projection.
    """
    axis_norms, rotation = np.linalg.eigh((graph.projection.T @ graph.projection).astype(np.float64))
    rotation, rank = rotation.astype(np.float32), len(rotation)
    projection = allocate_aligned((len(scaling.active_features), pad_length(rank)))
    projection[:, :rank] = graph.projection[: len(projection)] @ rotation
    inverse_axis_norms = allocate_aligned(pad_length(rank))
    inverse_axis_norms[:rank] = (axis_norms > MIN_AXIS_WEIGHT * axis_norms[-1]) / (axis_norms + 1e-30)
    table = allocate_aligned(graph.table.shape)
    table[:-1], table[-1] = rotation.T @ graph.table[:-1], graph.table[-1]
    points = graph.points @ rotation

    variance = float(np.vdot(scaled, scaled)) / len(scaled)
    explained = float(np.einsum("ij,ij->j", points, points) @ inverse_axis_norms[:rank]) / len(scaled)
    feature_map = FeatureMap(
        scaling=scaling,
        projection=projection,
        inverse_axis_norms=inverse_axis_norms,
        landmark_table=table,
        inverse_radii=_estimate_inverse_radii(graph),
        min_bandwidth=graph.quantization_error,
        sharpness=SHARPNESS,
        inverse_residual=1 / (max(variance - explained, 0.0) + 1e-3 * variance + 1e-12),
        is_linear=int(linear),
    )
    return feature_map, points


def _estimate_inverse_radii(graph: LandmarkGraph) -> Float32Array:
    """Return one over the expected squared distance of a new row from each column of the landmark table."""
    nearest, column_count = graph.nearest_landmarks, graph.table.shape[1]
    sizes = np.bincount(nearest, minlength=column_count)
    scatter = np.bincount(nearest, graph.code.distance_keys[:, 0], column_count)
    scatter = scatter + RADIUS_PRIOR_ROWS * graph.quantization_error
    # A landmark is the mean of its rows, so a new row lies further from it than they do.
    inverse_radii = ((sizes + RADIUS_PRIOR_ROWS) / scatter * (sizes + 1) / (sizes + 3)).astype(np.float32)
    sparsity = 1 - sizes / (SPARSE_LANDMARK_FRACTION * np.median(sizes[nearest]))
    return np.maximum(inverse_radii, sparsity * np.median(inverse_radii[nearest])).astype(np.float32)


@kernel
def encode_block(
    feature_map: FeatureMap, X: Float64Array, start: int, row_count: int, buffers: ScratchBuffers
) -> None:
    """Scale, project and encode ``X[start : start + row_count]``, at most `BLOCK_ROWS`, into `buffers`."""
    table, keys = feature_map.landmark_table, buffers.distance_keys
    scale_rows(feature_map.scaling, X, start, row_count, buffers.scaled, buffers.squared_residuals)
    _project_block(feature_map, row_count, buffers)
    neighbor_count = 1 if feature_map.is_linear else NEIGHBOR_COUNT
    search_block(table, buffers.points, row_count, neighbor_count, buffers.distances, keys)
    if feature_map.is_linear:
        for i in range(row_count):
            for axis in range(len(table) - 1):
                buffers.code_values[i, axis] = buffers.points[i, axis]
    else:
        bandwidth, sharpness = feature_map.min_bandwidth, feature_map.sharpness
        fill_gaussian_weights(
            keys, row_count, bandwidth, sharpness, buffers.code_indices, buffers.code_values
        )
    for i in range(row_count):
        relative_distance = max(
            keys[i, 0] * feature_map.inverse_radii[simd.extract_index(keys[i, 0])],
            buffers.squared_residuals[i] * np.float32(feature_map.inverse_residual),
        )
        buffers.novelty[i] = relative_distance / (relative_distance + np.float32(NOVELTY_MIDPOINT))


@kernel
def _project_block(feature_map: FeatureMap, row_count: int, buffers: ScratchBuffers) -> None:
    """Project the scaled rows, and subtract the projected part from each one's squared length."""
    points, width = buffers.points, feature_map.projection.shape[1]
    multiply_rows(
        buffers.scaled, row_count, feature_map.scaling.active_features, feature_map.projection, points
    )
    for i in range(row_count):
        explained = simd.broadcast(0)
        for j in range(0, width, LANE_COUNT):
            point = load(points, i * width + j)
            explained = simd.fma(point * point, load(feature_map.inverse_axis_norms, j), explained)
        buffers.squared_residuals[i] -= simd.reduce_sum(explained)
