"""Particle swarm optimisation."""

import numpy as np

from .base import Floats, Optimizer

# Clerc and Kennedy's constriction coefficients, with which the swarm converges without a velocity limit.
INERTIA_WEIGHT = 0.7298
ACCELERATION_COEFFICIENT = 1.49618


class ParticleSwarm(Optimizer):
    """Global-best PSO: each particle accelerates towards its personal best point and the swarm's best point.

    Parameters
    ----------
    space, population, seed
        As in `Optimizer`.

    Examples
    --------
    >>> from marginstream import evolve
    >>> optimizer = ParticleSwarm(evolve.Space(np.full(2, -5.0), np.full(2, 5.0)), population=20)
    >>> evolve.maximize(optimizer, lambda x: -((x - 1) ** 2).sum(), budget=2000).point.round(2)
    array([1., 1.])

    References
    ----------
    Kennedy and Eberhart (1995). Particle Swarm Optimization.
    """

    def _initialize_state(self, points: Floats, fitness: Floats) -> None:
        super()._initialize_state(points, fitness)  # From here on, `_points` holds the personal bests.
        self._positions = points.copy()
        self._velocities = (self.space.sample_points(self.population, self.rng) - points) / 2

    def _propose_points(self) -> Floats:
        positions, global_best = self._positions, self._points[np.argmax(self._fitness)]
        cognitive, social = ACCELERATION_COEFFICIENT * self.rng.random((2, *positions.shape))
        accelerations = cognitive * (self._points - positions) + social * (global_best - positions)
        return positions + INERTIA_WEIGHT * self._velocities + accelerations

    def _update_state(self, points: Floats, fitness: Floats) -> None:
        # The displacement after clipping and repair, so that no velocity accumulates at a bound.
        self._velocities = points - self._positions
        self._positions = points
        self._select_pairwise(points, fitness)
