"""A batch self-organising map, compiled with numba."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from marginstream.metric.mahalanobis import Floats

# A unit with a smaller total neighbourhood weight keeps its position, since its mean would be about 0 / 0.
MIN_NEIGHBORHOOD_WEIGHT = 1e-30


def compute_grid_distances(shape: tuple[int, int]) -> Floats:
    """The (n_units, n_units) Euclidean distances between the units of a grid, in row-major order."""
    coordinates = np.indices(shape).reshape(2, -1).T
    return np.linalg.norm(coordinates[:, None] - coordinates[None], axis=2)


class SelfOrganizingMap:
    """A batch self-organising map (SOM) on a rectangular grid.

    In each epoch, every unit moves to the weighted mean of the rows. A row's weight is a Gaussian function of
    the grid distance between the unit and the row's best matching unit.

    Parameters
    ----------
    shape
        The number of rows and columns of the grid.
    epochs
        The number of passes over the data. The Gaussian's radius decays geometrically, from half the longer
        side of the grid to `final_radius`.
    final_radius
        The radius in the last epoch, in grid steps. With 0 it is 0 in every epoch, which gives k-means.

    Examples
    --------
    >>> prototypes = np.array([[0.0], [1.0]])
    >>> SelfOrganizingMap((1, 2), final_radius=0).train(np.array([[0.0], [1.0], [5.0], [6.0]]), prototypes)
    array([0, 0, 1, 1], dtype=int32)
    >>> prototypes.ravel()
    array([0.5, 5.5])

    References
    ----------
    Kohonen (2013). Essentials of the Self-Organizing Map.
    """

    def __init__(self, shape: tuple[int, int], epochs: int = 10, final_radius: float = 0.5) -> None:
        if min(shape) < 1 or epochs < 1:
            raise ValueError(f"shape and epochs must be at least 1, got shape={shape} and epochs={epochs}")
        self.shape = shape
        self.grid_distances = compute_grid_distances(shape)
        if final_radius > 0:
            self.radii = np.geomspace(final_radius, max(max(shape) / 2, final_radius), epochs)[::-1]
            self._neighborhoods = np.exp(-(self.grid_distances**2) / (2 * self.radii[:, None, None] ** 2))
        else:
            self.radii = np.zeros(epochs)
            self._neighborhoods = np.tile(np.eye(len(self.grid_distances)), (epochs, 1, 1))

    def train(self, rows: Floats, prototypes: Floats) -> NDArray[np.int32]:
        """Update `prototypes` in place, and return the index of each row's best matching unit.

        `prototypes` has the shape (n_units, n_features). Distances are computed in single precision, so
        `rows` should be centred.
        """
        expected_shape = len(self.grid_distances), rows.shape[1]
        if prototypes.shape != expected_shape:
            raise ValueError(f"prototypes must have shape {expected_shape}, got {prototypes.shape}")
        return _train_batch_som(np.ascontiguousarray(rows), prototypes, self._neighborhoods)


@njit(cache=True, nogil=True, fastmath={"contract"})
def _find_best_matching_units(
    columns: NDArray[np.float32], prototypes: Floats, divisor: float, best_units: NDArray[np.int32]
) -> None:
    """Brute-force nearest neighbour: write the index of each row's nearest prototype to `best_units`.

    `columns` is ``rows.T / divisor``, of shape (n_features, n_rows). The lowest index wins a tie.
    """
    # The inner loops run over the rows, so that the compiler vectorises them for any number of features.
    feature_count, row_count = columns.shape
    min_distances = np.empty(row_count, np.float32)
    distances = np.empty(row_count, np.float32)
    for unit in range(len(prototypes)):
        for i in range(row_count):
            distances[i] = 0.0
        for f in range(feature_count):
            column, coordinate = columns[f], np.float32(prototypes[unit, f] / divisor)
            for i in range(row_count):
                difference = column[i] - coordinate
                distances[i] += difference * difference
        for i in range(row_count):
            is_nearer = (unit == 0) | (distances[i] < min_distances[i])
            best_units[i] = np.int32(unit) if is_nearer else best_units[i]
            min_distances[i] = distances[i] if is_nearer else min_distances[i]


@njit(cache=True, nogil=True, fastmath={"contract"})
def _train_batch_som(rows: Floats, prototypes: Floats, neighborhoods: Floats) -> NDArray[np.int32]:
    """Kohonen's batch map, in place. `neighborhoods` has the shape (n_epochs, n_units, n_units)."""
    row_count, feature_count = rows.shape
    unit_count = len(prototypes)
    max_abs = 1e-300  # The rows are divided by it, so that they are within the range of float32.
    for value in rows.flat:
        max_abs = max(max_abs, abs(value))
    columns = np.empty((feature_count, row_count), np.float32)
    for i in range(row_count):
        for f in range(feature_count):
            columns[f, i] = rows[i, f] * (1 / max_abs)
    best_units = np.empty(row_count, np.int32)
    for epoch in range(len(neighborhoods)):
        _find_best_matching_units(columns, prototypes, max_abs, best_units)
        # Each row is extended by a constant 1, so that the same loops also sum the weights.
        sums = np.zeros((feature_count + 1, unit_count))
        for i in range(row_count):
            for f in range(feature_count):
                sums[f, best_units[i]] += rows[i, f]
            sums[feature_count, best_units[i]] += 1.0
        smoothed_sums = np.zeros((feature_count + 1, unit_count))
        for f in range(feature_count + 1):
            for neighbor in range(unit_count):
                neighbor_sum = sums[f, neighbor]
                for unit in range(unit_count):
                    smoothed_sums[f, unit] += neighborhoods[epoch, neighbor, unit] * neighbor_sum
        for unit in range(unit_count):
            if smoothed_sums[feature_count, unit] > MIN_NEIGHBORHOOD_WEIGHT:
                for f in range(feature_count):
                    prototypes[unit, f] = smoothed_sums[f, unit] / smoothed_sums[feature_count, unit]
    _find_best_matching_units(columns, prototypes, max_abs, best_units)
    return best_units
