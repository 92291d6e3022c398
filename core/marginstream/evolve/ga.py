"""A real-coded genetic algorithm."""

import numpy as np

from .base import Floats, Optimizer

# The usual alpha of BLX-alpha: the offspring have at least the variance of their parents.
BLX_ALPHA = 0.5


class GeneticAlgorithm(Optimizer):
    """BLX-0.5 crossover of random pairs. The best of the parents and the offspring form the next generation.

    Parameters
    ----------
    space, population, seed
        As in `Optimizer`.

    Examples
    --------
    >>> from marginstream import evolve
    >>> optimizer = GeneticAlgorithm(evolve.Space(np.full(2, -5.0), np.full(2, 5.0)), population=20)
    >>> evolve.maximize(optimizer, lambda x: -((x - 1) ** 2).sum(), budget=2000).point.round(2)
    array([1., 1.])

    References
    ----------
    Eshelman and Schaffer (1993). Real-Coded Genetic Algorithms and Interval-Schemata.
    """

    def _propose_points(self) -> Floats:
        size = self.population
        mate_indices = (np.arange(size) + self.rng.integers(1, size, size)) % size
        blend_factors = self.rng.uniform(-BLX_ALPHA, 1 + BLX_ALPHA, self._points.shape)
        return self._points + blend_factors * (self._points[mate_indices] - self._points)

    def _update_state(self, points: Floats, fitness: Floats) -> None:
        points, fitness = np.vstack([points, self._points]), np.concatenate([fitness, self._fitness])
        survivor_indices = np.argsort(-fitness, kind="stable")[: self.population]
        self._points, self._fitness = points[survivor_indices], fitness[survivor_indices]
