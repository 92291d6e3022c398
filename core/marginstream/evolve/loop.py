"""The ask/evaluate/tell loop, and the thread pool that evaluates a population."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from .base import Floats, Optimizer

Objective = Callable[[Floats], float]


class Optimum(NamedTuple):
    """The best point that `maximize` evaluated."""

    point: Floats
    fitness: float
    history: Floats
    """The best fitness so far after each evaluation, of shape (budget,)."""


@contextmanager
def open_evaluator(objective: Objective, workers: int | None = 1) -> Iterator[Callable[[Floats], Floats]]:
    """Yield a function that applies `objective` to each row of a matrix, and maps NaN to minus infinity.

    It runs on `workers` threads, or one per core for None. Threads help only if `objective` releases the GIL.
    """

    def evaluate_points(points: Floats) -> Floats:
        fitness = np.array([objective(point) for point in points], dtype=np.float64)
        return np.where(np.isnan(fitness), -np.inf, fitness)

    thread_count = workers or os.cpu_count() or 1
    if thread_count == 1:
        yield evaluate_points
        return
    with ThreadPoolExecutor(thread_count) as pool:
        yield lambda points: np.concatenate(
            [*pool.map(evaluate_points, np.array_split(points, thread_count))]
        )


def maximize(optimizer: Optimizer, objective: Objective, budget: int, workers: int | None = 1) -> Optimum:
    """Evaluate `objective` at exactly `budget` points from `optimizer`, and return the best.

    `workers` is the number of threads, or None for one per core. The result does not depend on it.

    >>> from marginstream import evolve
    >>> space = evolve.Space(np.full(2, -5.0), np.full(2, 5.0))
    >>> optimum = evolve.maximize(evolve.JDE(space, 20), lambda x: -((x - 1) ** 2).sum(), budget=2000)
    >>> optimum.point.round(3)
    array([1., 1.])
    """
    if budget < 1:
        raise ValueError(f"budget must be at least 1, got {budget}")
    fitness_by_generation: list[Floats] = []
    best_point, best_fitness = optimizer.ask()[0], -np.inf
    with open_evaluator(objective, workers) as evaluate_points:
        for remaining_budget in range(budget, 0, -optimizer.population):
            points = optimizer.ask()[:remaining_budget]
            fitness = evaluate_points(points)
            fitness_by_generation.append(fitness)
            if fitness.max() > best_fitness:
                best_point, best_fitness = points[fitness.argmax()], fitness.max()
            if len(points) == optimizer.population:
                optimizer.tell(fitness)
    history = np.maximum.accumulate(np.concatenate(fitness_by_generation))
    return Optimum(best_point, float(best_fitness), history)
