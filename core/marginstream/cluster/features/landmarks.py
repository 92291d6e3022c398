"""Nearest-landmark search, the sparse Gaussian code phi, and Lloyd's k-means on the same search.

A distance *key* is a float32 squared distance whose low bits hold the landmark's index.
"""

from typing import NamedTuple

import numpy as np

from ..numeric import simd
from ..numeric.arrays import Float32Array, Float64Array, IntArray, allocate_aligned
from ..numeric.groups import compute_group_means
from ..numeric.jit import kernel
from ..numeric.matmul import multiply_rows
from ..numeric.simd import LANE_COUNT, fma, load, pad_length, store, update_min_ulps

NEIGHBOR_COUNT = 5  # Landmarks in a row's code. Fewer disconnect a cluster, and more blur its boundary.
BLOCK_ROWS = 32  # Rows that pass through each stage together, so that their distances stay in the L1 cache.
PANEL_COLUMNS = 4 * LANE_COUNT  # Landmarks that one iteration of the neighbor search compares.
PADDING_DISTANCE = 1e30  # The squared distance to a table column that holds no landmark.


class SparseCode(NamedTuple):
    """phi for each row: `values` at the landmarks `indices`, nearest first."""

    indices: IntArray
    """Shape (rows, `NEIGHBOR_COUNT`)."""
    values: Float32Array
    """Shape (rows, `LANE_COUNT`). The first `NEIGHBOR_COUNT` columns sum to 1, and the others are 0."""
    distance_keys: Float32Array
    """Shaped like `values`."""


def build_landmark_table(landmarks: Float32Array) -> Float32Array:
    """Return the search table: shape (rank + 1, padded landmarks), with ``-2 l`` and ``|l|^2`` per column."""
    table = allocate_aligned((landmarks.shape[1] + 1, pad_length(len(landmarks), PANEL_COLUMNS)))
    _fill_table(np.ascontiguousarray(landmarks), table)
    return table


@kernel
def _fill_table(landmarks: Float32Array, table: Float32Array) -> None:
    landmark_count, rank = landmarks.shape
    for j in range(table.shape[1]):
        table[rank, j] = 0.0 if j < landmark_count else PADDING_DISTANCE
        for axis in range(rank):
            value = landmarks[j, axis] if j < landmark_count else np.float32(0)
            table[axis, j] = -2 * value
            table[rank, j] += value * value


@kernel
def search_block(
    table: Float32Array,
    points: Float32Array,
    row_count: int,
    neighbor_count: int,
    scratch: Float32Array,
    keys: Float32Array,
) -> None:
    """Brute-force k-nearest-neighbor search for the first `row_count` points, at most `BLOCK_ROWS`.

    ``keys[i, :neighbor_count]`` gets point i's smallest distance keys in ascending order. `keys` has
    `LANE_COUNT` columns, and `scratch` as many as `table`.
    """
    rank, width, stride = len(table) - 1, table.shape[1], points.shape[1]
    multiply_rows(points, row_count, range(rank), table, scratch)
    for i in range(row_count):
        squares = simd.broadcast(0)
        for axis in range(0, rank, LANE_COUNT):
            point = simd.load_masked(points, i * stride + axis, rank - axis)
            squares = fma(point, point, squares)
        squared_norm, min_ulps = simd.reduce_sum(squares), simd.broadcast(np.inf)
        for j in range(0, width, LANE_COUNT):
            distances = load(scratch, i * width + j) + load(table, rank * width + j) + squared_norm
            key = simd.embed_indices(simd.maximum(distances, 1e-20), j)
            store(scratch, i * width + j, key)
            min_ulps = update_min_ulps(key, 0, min_ulps)
        keys[i, 0] = simd.reduce_min_ulps(0, min_ulps)
    for neighbor in range(1, neighbor_count):  # Outermost, so that consecutive iterations are independent.
        for i in range(row_count):
            start = simd.next_up(simd.load_broadcast(keys, i * LANE_COUNT + neighbor - 1))
            low = high = simd.broadcast(np.inf)
            for j in range(i * width, (i + 1) * width, PANEL_COLUMNS):
                low = update_min_ulps(load(scratch, j + LANE_COUNT), start, low)
                low = update_min_ulps(load(scratch, j), start, low)
                high = update_min_ulps(load(scratch, j + 3 * LANE_COUNT), start, high)
                high = update_min_ulps(load(scratch, j + 2 * LANE_COUNT), start, high)
            keys[i, neighbor] = simd.reduce_min_ulps(start, update_min_ulps(low, 0, high))


@kernel
def _search_points(
    table: Float32Array, points: Float32Array, neighbor_count: int, scratch: Float32Array, keys: Float32Array
) -> None:
    for start in range(0, len(points), BLOCK_ROWS):
        row_count = min(BLOCK_ROWS, len(points) - start)
        search_block(table, points[start:], row_count, neighbor_count, scratch, keys[start:])


def find_nearest_landmarks(table: Float32Array, points: Float32Array) -> Float32Array:
    """Return each point's `NEIGHBOR_COUNT` smallest distance keys, padded with `PADDING_DISTANCE`."""
    keys = np.full((len(points), LANE_COUNT), PADDING_DISTANCE, np.float32)
    _search_points(table, points, NEIGHBOR_COUNT, np.empty((BLOCK_ROWS, table.shape[1]), np.float32), keys)
    return keys


@kernel
def fill_gaussian_weights(
    keys: Float32Array,
    row_count: int,
    min_bandwidth: float,
    sharpness: float,
    indices: IntArray,
    values: Float32Array,
) -> None:
    """Write the `SparseCode` of the first `row_count` rows of `keys` to `indices` and `values`.

    A landmark at squared distance d gets ``exp(-sharpness (d - d1) / (d1 + min_bandwidth))``, normalized,
    where d1 is the smallest d. ``exp(-x)`` is approximated by ``(1 - x / 8)^8``.
    """
    for i in range(row_count):
        distances, nearest = load(keys, i * LANE_COUNT), simd.load_broadcast(keys, i * LANE_COUNT)
        weights = simd.maximum(1 - (distances - nearest) / (nearest + min_bandwidth) * (sharpness / 8), 0)
        weights = weights * weights
        weights = weights * weights
        weights = weights * weights + simd.select_greater(distances, PADDING_DISTANCE / 2, 0, 1e-6)
        store(values, i * LANE_COUNT, weights / simd.reduce_sum(weights))
        for j in range(NEIGHBOR_COUNT):
            indices[i, j] = simd.extract_index(keys[i, j]) if keys[i, j] < PADDING_DISTANCE / 2 else 0


def compute_sparse_code(keys: Float32Array, min_bandwidth: float, sharpness: float) -> SparseCode:
    """Return phi for the result of `find_nearest_landmarks`. See `fill_gaussian_weights`."""
    code = SparseCode(np.empty((len(keys), NEIGHBOR_COUNT), np.uintp), np.empty_like(keys), keys)
    fill_gaussian_weights(keys, len(keys), min_bandwidth, sharpness, code.indices, code.values)
    return code


def find_nearest_centers(centers: Float32Array, points: Float32Array) -> tuple[IntArray, Float32Array]:
    """Return the index of each point's nearest center, and its squared distance. Up to 1,024 centers."""
    table = np.empty((points.shape[1] + 1, pad_length(len(centers))), np.float32)
    scratch = np.empty((BLOCK_ROWS, table.shape[1]), np.float32)
    keys = np.empty((BLOCK_ROWS, LANE_COUNT), np.float32)
    indices, distances = np.empty(len(points), np.intp), np.empty(len(points), np.float32)
    _fill_nearest_centers(np.ascontiguousarray(centers), points, table, scratch, keys, indices, distances)
    return indices, distances


@kernel
def _fill_nearest_centers(
    centers: Float32Array,
    points: Float32Array,
    table: Float32Array,
    scratch: Float32Array,
    keys: Float32Array,
    indices: IntArray,
    distances: Float32Array,
) -> None:
    _fill_table(centers, table)
    for start in range(0, len(points), BLOCK_ROWS):
        row_count = min(BLOCK_ROWS, len(points) - start)
        search_block(table, points[start:], row_count, np.intp(1), scratch, keys)
        for i in range(row_count):
            indices[start + i], distances[start + i] = simd.extract_index(keys[i, 0]), keys[i, 0]


def run_lloyd_step(
    centers: Float32Array, points: Float32Array, weights: Float64Array | None = None
) -> tuple[Float32Array, Float64Array]:
    """Move each center to the mean of its nearest points. Returns the centers and their total weights."""
    return compute_group_means(points, find_nearest_centers(centers, points)[0], len(centers), weights)


def run_kmeans(
    centers: Float32Array, points: Float32Array, step_count: int, weights: Float64Array | None = None
) -> IntArray:
    """Return each point's nearest center after `step_count` steps of Lloyd's algorithm from `centers`."""
    for _ in range(step_count):
        centers = run_lloyd_step(centers, points, weights)[0]
    return find_nearest_centers(centers, points)[0]
