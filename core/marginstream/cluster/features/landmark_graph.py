"""An anchor graph: projected rows, their sparse codes Z on landmarks, and the affinities Z'Z."""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from ..numeric.arrays import Float32Array, Float64Array, IntArray
from ..numeric.jit import kernel
from .landmarks import (
    NEIGHBOR_COUNT,
    SparseCode,
    build_landmark_table,
    compute_sparse_code,
    find_nearest_centers,
    find_nearest_landmarks,
    run_lloyd_step,
)

LLOYD_STEPS = 3  # Landmarks must be evenly spread, not optimal.
MIN_ROWS_PER_LANDMARK = 3  # With fewer, a landmark's edges are mostly noise.
DISTANT_SEED_FRACTION = 0.25  # Landmarks that are seeded by D^2 sampling, to reach small clusters.
SHARPNESS = 0.2  # Of the Gaussian weights. Nearly flat ones keep a few outliers from forming a component.
LONG_RANGE_WEIGHT = 0.03  # Of weak edges between all landmarks, so that near components merge first.


class LandmarkGraph:
    """Landmarks fitted to `points`, with shape (rows, rank), by k-means from `initial_landmarks`.

    `points` are scaled rows times `projection`. Landmarks with almost no rows are dropped.
    """

    def __init__(
        self, points: Float32Array, projection: Float32Array, initial_landmarks: Float32Array
    ) -> None:
        self.points, self.projection = points, projection
        landmarks = initial_landmarks
        for _ in range(LLOYD_STEPS):
            landmarks, sizes = run_lloyd_step(landmarks, points)
            landmarks = landmarks[sizes >= min(2, len(points) // (4 * len(landmarks)) + 1)]
        self.landmarks = landmarks
        self.table = build_landmark_table(landmarks)
        keys = find_nearest_landmarks(self.table, points)
        self.quantization_error = (
            float(keys[:, 0].mean()) + 1e-6 * float(np.vdot(points, points)) / len(points) + 1e-12
        )
        """The mean squared distance from a row to its nearest landmark. It is also the minimum bandwidth."""
        self.code = compute_sparse_code(keys, self.quantization_error, SHARPNESS)
        self.nearest_landmarks = self.code.indices[:, 0].astype(np.intp)

    @classmethod
    def from_points(
        cls, points: Float32Array, projection: Float32Array, max_landmarks: int, rng: np.random.Generator
    ) -> LandmarkGraph:
        """Build a graph whose landmarks start at randomly chosen `points`."""
        count = min(max_landmarks, max(len(points) // MIN_ROWS_PER_LANDMARK, min(len(points), 16)))
        uniform = points[rng.permutation(len(points))[: count - int(DISTANT_SEED_FRACTION * count)]]
        distances = find_nearest_centers(uniform, points)[1]
        distant = np.argsort(rng.exponential(size=len(points)) / distances)[: count - len(uniform)]
        return cls(points, projection, np.concatenate([uniform, points[distant]]))

    @cached_property
    def cooccurrence(self) -> Float64Array:
        """Z'Z: the weight of the rows that each pair of landmarks shares."""
        cooccurrence = np.zeros((len(self.landmarks),) * 2)
        _add_cooccurrence(self.code.indices, self.code.values, cooccurrence)
        return cooccurrence

    @cached_property
    def feature_sum(self) -> Float64Array:
        """The sum of phi over the rows, which is about the number of rows at each landmark."""
        return self.cooccurrence.sum(axis=1)

    @cached_property
    def squared_distances(self) -> Float32Array:
        """Between each pair of landmarks."""
        norms = self.table[-1, : len(self.landmarks)]
        return np.abs(self.landmarks @ self.table[:-1, : len(norms)] + norms + norms[:, None])

    @cached_property
    def affinity(self) -> Float64Array:
        """`cooccurrence`, plus weak heavy-tailed edges that make the graph connected."""
        closeness = 1 / (1 + self.squared_distances / (0.25 * self.squared_distances.mean() + 1e-30))
        long_range = closeness * closeness * np.outer(self.feature_sum, self.feature_sum)
        return self.cooccurrence + long_range * (LONG_RANGE_WEIGHT * len(self.points) / long_range.sum())

    @cached_property
    def eigenvectors(self) -> Float32Array:
        """Of the symmetrically normalized `affinity`, as columns, with the largest eigenvalue first."""
        inverse_root = 1 / np.sqrt(self.affinity.sum(axis=1) + 1e-30)
        normalized = (self.affinity * inverse_root * inverse_root[:, None]).astype(np.float32)
        return lapack.ssyevd(normalized.T, overwrite_a=True)[1][:, ::-1]

    def encode_points(self, points: Float32Array) -> SparseCode:
        """Return phi for other projected rows."""
        keys = find_nearest_landmarks(self.table, points)
        return compute_sparse_code(keys, self.quantization_error, SHARPNESS)

    def compute_membership(self, groups: IntArray) -> Float64Array:
        """Return the fraction of each landmark's weight in each group, with shape (landmarks, groups)."""
        sums = np.zeros((len(self.landmarks), groups.max() + 1))
        _add_group_weights(self.code.indices, self.code.values, groups, sums)
        return sums / (self.feature_sum[:, None] + 1e-30)

    def assign_rows(self, weights: Float64Array) -> IntArray:
        """Return ``argmax(Z @ weights, axis=1)`` for `weights` with shape (landmarks, groups)."""
        groups = np.empty(len(self.points), np.intp)
        _fill_best_groups(self.code.indices, self.code.values, np.ascontiguousarray(weights), groups)
        return groups


@kernel
def _add_cooccurrence(indices: IntArray, values: Float32Array, cooccurrence: Float64Array) -> None:
    for i in range(len(indices)):
        for a in range(NEIGHBOR_COUNT):
            for b in range(NEIGHBOR_COUNT):
                cooccurrence[indices[i, a], indices[i, b]] += values[i, a] * values[i, b]


@kernel
def _add_group_weights(indices: IntArray, values: Float32Array, groups: IntArray, sums: Float64Array) -> None:
    for i in range(len(indices)):
        for a in range(NEIGHBOR_COUNT):
            sums[indices[i, a], np.uintp(groups[i])] += values[i, a]


@kernel
def _fill_best_groups(
    indices: IntArray, values: Float32Array, weights: Float64Array, groups: IntArray
) -> None:
    for i in range(len(indices)):
        best_score, groups[i] = -np.inf, 0
        for group in range(weights.shape[1]):
            score = 0.0
            for a in range(NEIGHBOR_COUNT):
                score += values[i, a] * weights[indices[i, a], group]
            if score > best_score:
                best_score, groups[i] = score, group
