"""The paper's fitness: a smoothed validity index of a self-organising map trained under the metric."""

import math

import numpy as np
from numpy.typing import ArrayLike

from marginstream.metric.labelled_data import Labels, standardize_labelled_rows
from marginstream.metric.mahalanobis import Mahalanobis

from .som import SelfOrganizingMap
from .validity import compute_contingency_table, get_validity_index

# Enough units to follow a curved class, and few enough for one unit's neighbourhood to cover the class.
UNITS_PER_CLASS = 4
# The cost of training grows with the fourth power of the grid's side.
MAX_GRID_SIDE_UNITS = 12


class MapFitness:
    """Scores a metric from 0 to 1 by a smoothed validity index of a self-organising map trained under it.

    The score is deterministic and does not depend on the metric's overall scale. Calls are thread-safe.

    Parameters
    ----------
    X, y
        Rows of shape (n_rows, n_features), and their labels. NaN is a missing value. A row whose label is
        None is left out.
    index
        The validity index: "wcf", "purity", "entropy" or "pairwise".
    side
        The map has side x side units. By default about 4 per class, and at most 12 x 12.
    sigma
        The smoothing radius of the index, in grid steps. 0 gives the unsmoothed index.
    epochs
        The number of training passes in each evaluation.
    max_rows
        With more rows than this, a random sample of this size is used.
    seed
        The seed of that sample, whose first rows also initialise the units.

    Attributes
    ----------
    spread : ndarray of shape (n_features,)
        Each feature's standard deviation, for `Search.run`.

    Examples
    --------
    >>> y = np.repeat([0, 1], 50)
    >>> X = np.random.default_rng(0).normal(size=(100, 2)) + np.outer(y, [10, 0])
    >>> fitness = MapFitness(X, y, index="purity", sigma=0)
    >>> fitness(Mahalanobis(scale=np.array([1.0, 0.0])))
    1.0
    >>> fitness(Mahalanobis(scale=np.array([0.0, 1.0]))) < 0.8
    True

    References
    ----------
    Megano, Fukui, Ono, Numao and Nakayama. Fitness Landscape Visualization in Distance Metric Learning
    based on Global Cluster Validity Measure.
    """

    def __init__(
        self,
        X: ArrayLike,
        y: Labels,
        index: str = "wcf",
        *,
        side: int | None = None,
        sigma: float = 1.0,
        epochs: int = 10,
        max_rows: int = 2000,
        seed: int = 0,
    ) -> None:
        if not sigma >= 0:
            raise ValueError(f"sigma must be at least 0, got {sigma}")
        rows, class_ids, self.spread = standardize_labelled_rows(X, y)
        sample_indices = np.random.default_rng(seed).permutation(len(rows))[:max_rows]
        self.rows = rows[sample_indices] * self.spread
        self.class_ids = np.unique(class_ids[sample_indices], return_inverse=True)[1]
        class_count = int(self.class_ids.max()) + 1
        if side is None:
            side = min(math.ceil(math.sqrt(UNITS_PER_CLASS * class_count)), MAX_GRID_SIDE_UNITS)
        unit_count = side * side
        self.som = SelfOrganizingMap((side, side), epochs)
        self.initial_row_indices = np.arange(unit_count) % len(sample_indices)
        self._neighborhood = np.exp(-self.som.grid_distances / sigma) if sigma else np.eye(unit_count)
        self._table_shape = (class_count, unit_count)
        self._compute_index = get_validity_index(index)

    def __call__(self, metric: Mahalanobis) -> float:
        points = metric.transform(self.rows)
        best_units = self.som.train(points, points[self.initial_row_indices])
        counts = compute_contingency_table(self.class_ids, best_units, self._table_shape)
        return self._compute_index(counts, self._neighborhood)
