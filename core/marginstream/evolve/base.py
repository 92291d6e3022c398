"""The ask/tell interface of the optimisers, and their search space."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Differential evolution mutates each individual with three others.
MIN_POPULATION = 4


@dataclass(frozen=True)
class Space:
    """A box-bounded search space, with an optional constraint and optional initial points.

    Parameters
    ----------
    lower, upper
        The bounds of each gene, of shape (n_genes,).
    repair
        Maps points within the bounds, of shape (n_points, n_genes), to feasible points.
    starts
        Initial points of shape (n_starts, n_genes). They are the first rows of the first population.
    radius
        With `starts`, random points are Gaussian around ``starts[0]``, with a standard deviation of
        ``radius * (upper - lower)``. Otherwise they are uniform within the bounds.

    Examples
    --------
    >>> Space(np.zeros(2), np.ones(2)).make_feasible(np.array([[-3.0, 0.5]]))
    array([[0. , 0.5]])
    """

    lower: Floats
    upper: Floats
    repair: Callable[[Floats], Floats] | None = None
    starts: Floats | None = None
    radius: float | None = None

    @property
    def width(self) -> Floats:
        return self.upper - self.lower

    def make_feasible(self, points: Floats) -> Floats:
        """Clip `points`, of shape (n_points, n_genes), to the bounds, and then apply `repair`."""
        points = np.clip(points, self.lower, self.upper)
        return points if self.repair is None else self.repair(points)

    def sample_points(self, point_count: int, rng: np.random.Generator) -> Floats:
        """Random points of shape (point_count, n_genes), as `radius` describes. They may be infeasible."""
        shape = (point_count, len(self.lower))
        if self.radius is None or self.starts is None:
            return self.lower + self.width * rng.random(shape)
        return self.starts[0] + self.radius * self.width * rng.standard_normal(shape)


class Optimizer(ABC):
    """A population-based maximiser. The caller calls `ask` for points, and `tell` with their fitness.

    Parameters
    ----------
    space
        The bounds, the constraint and the initial points.
    population
        The number of points that each `ask` returns, at least 4.
    seed
        The same seed and the same fitness values give the same points.

    Examples
    --------
    >>> from marginstream import evolve
    >>> optimizer = evolve.JDE(Space(np.full(2, -5.0), np.full(2, 5.0)), population=20)
    >>> for generation in range(100):
    ...     points = optimizer.ask()
    ...     optimizer.tell(-((points - 1) ** 2).sum(axis=1))
    >>> optimizer.ask()[0].round(2)
    array([1., 1.])
    """

    def __init__(self, space: Space, population: int, seed: int = 0) -> None:
        if population < MIN_POPULATION:
            raise ValueError(f"population must be at least {MIN_POPULATION}, got {population}")
        self.space = space
        self.population = population
        self.rng = np.random.default_rng(seed)
        self._pending_points: Floats | None = None
        self._is_initialized = False

    def ask(self) -> Floats:
        """Return feasible points of shape (population, n_genes). They stay the same until `tell`."""
        if self._pending_points is None:
            points = self._propose_points() if self._is_initialized else self._sample_initial_points()
            self._pending_points = self.space.make_feasible(points)
        return self._pending_points.copy()

    def tell(self, fitness: Floats) -> None:
        """Update with one fitness value for each point of the last `ask`. Higher is better; NaN is worst."""
        if self._pending_points is None:
            raise ValueError("tell takes the fitness of the last ask, but no ask is pending; call ask first")
        if len(fitness) != self.population:
            raise ValueError(
                f"fitness must have {self.population} values, one for each point of the last ask, "
                f"got {len(fitness)}"
            )
        fitness = np.where(np.isnan(fitness), -np.inf, fitness)
        if self._is_initialized:
            self._update_state(self._pending_points, fitness)
        else:
            self._initialize_state(self._pending_points, fitness)
        self._pending_points, self._is_initialized = None, True

    def _sample_initial_points(self) -> Floats:
        points = self.space.sample_points(self.population, self.rng)
        if self.space.starts is not None:
            starts = self.space.starts[: self.population]
            points[: len(starts)] = starts
        return points

    def _initialize_state(self, points: Floats, fitness: Floats) -> None:
        """Take the evaluated first population."""
        self._points, self._fitness = points, fitness

    def _select_pairwise(self, points: Floats, fitness: Floats) -> NDArray[np.bool_]:
        """Replace each individual by the new point at its index unless that is worse, and return the mask."""
        # The new point wins a tie, so that a population can cross a plateau.
        is_replaced = fitness >= self._fitness
        self._points[is_replaced], self._fitness[is_replaced] = points[is_replaced], fitness[is_replaced]
        return is_replaced

    @abstractmethod
    def _propose_points(self) -> Floats:
        """The next generation, of shape (population, n_genes), before clipping and repair."""

    @abstractmethod
    def _update_state(self, points: Floats, fitness: Floats) -> None:
        """Take an evaluated generation after the first. `points` are clipped and repaired."""
