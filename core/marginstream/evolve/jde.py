"""Self-adaptive differential evolution."""

import numpy as np

from .base import Floats, Optimizer

# Brest's tau: the probability that a trial vector uses a new F and, independently, a new CR.
RESAMPLING_PROBABILITY = 0.1


class JDE(Optimizer):
    """DE/rand/1/bin in which each individual adapts its own scale factor F and crossover rate CR.

    Parameters
    ----------
    space, population, seed
        As in `Optimizer`.

    Examples
    --------
    >>> from marginstream import evolve
    >>> optimizer = JDE(evolve.Space(np.full(2, -5.0), np.full(2, 5.0)), population=20)
    >>> evolve.maximize(optimizer, lambda x: -((x - 1) ** 2).sum(), budget=2000).point.round(2)
    array([1., 1.])

    References
    ----------
    Brest, Greiner, Bošković, Mernik and Žumer (2006). Self-Adapting Control Parameters in Differential
    Evolution: A Comparative Study on Numerical Benchmark Problems.
    """

    def _initialize_state(self, points: Floats, fitness: Floats) -> None:
        super()._initialize_state(points, fitness)
        self._control_parameters = np.tile([0.5, 0.9], (self.population, 1))  # The columns are F and CR.

    def _propose_points(self) -> Floats:
        size, gene_count = self._points.shape
        resampled_parameters = self.rng.uniform([0.1, 0.0], 1.0, (size, 2))
        is_resampled = self.rng.random((size, 2)) < RESAMPLING_PROBABILITY
        self._trial_parameters = np.where(is_resampled, resampled_parameters, self._control_parameters)
        scale_factors, crossover_rates = self._trial_parameters[:, :1], self._trial_parameters[:, 1:]

        # A random permutation for each individual, with its own index last, gives three distinct others.
        permutations = np.argsort(self.rng.random((size, size)) + np.eye(size), axis=1)
        base, minuend, subtrahend = self._points[permutations[:, :3].T]
        crossover_mask = self.rng.random((size, gene_count)) < crossover_rates
        crossover_mask[np.arange(size), self.rng.integers(gene_count, size=size)] = True
        return np.where(crossover_mask, base + scale_factors * (minuend - subtrahend), self._points)

    def _update_state(self, points: Floats, fitness: Floats) -> None:
        is_replaced = self._select_pairwise(points, fitness)
        self._control_parameters[is_replaced] = self._trial_parameters[is_replaced]
