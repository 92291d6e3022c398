"""The evolutionary search for the metric that maximises a fitness function."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from marginstream import evolve
from marginstream.evolve.base import MIN_POPULATION

from .fitness.validity import INDICES
from .genomes import LowRankGenome, MatrixGenome
from .mahalanobis import Floats, Mahalanobis
from .validation import check_choice, check_range

Fitness = Callable[[Mahalanobis], float]

MATRICES = ("lowrank", "diagonal", "full")
# The first population's standard deviation, as a fraction of a gene's range: a warm start is nearly optimal.
WARM_START_RADIUS = 0.1
# Within these bounds the default population is the budget's square root, to balance size and generations.
DEFAULT_POPULATION_BOUNDS = (5, 40)


class SearchResult(NamedTuple):
    metric: Mahalanobis
    """The best metric that was evaluated."""
    fitness: float
    start: Mahalanobis
    """The best of the starts, after it was encoded in the genome and repaired."""
    start_fitness: float
    history: Floats
    """The best fitness so far after each evaluation. The starts come first, in their given order."""
    genes: Floats
    """The genes of `metric`."""


@dataclass(frozen=True)
class Search:
    """The settings of an evolutionary search for a metric. `dataclasses.asdict` gives them as plain values.

    Parameters
    ----------
    optimizer
        "jde", "ga", "pso", "cmaes" or "random".
    matrix
        The genome. "lowrank" perturbs the best start and keeps its rank. "diagonal" and "full" encode the
        entries of the matrix, as in the paper.
    index
        The validity index, for a caller that builds its fitness from labels. `run` does not use it.
    budget
        The total number of fitness evaluations, including those of the starts. Every start is evaluated.
    population
        The number of candidates per generation, at least 4. By default the square root of the budget, from
        5 to 40.
    seed
        The same seed gives the same metric, for any number of workers.
    workers
        The number of threads that evaluate a population, or None for one per core.

    Examples
    --------
    >>> start = Mahalanobis(scale=np.ones(3))
    >>> result = Search(budget=200).run(lambda metric: metric.compute_feature_weights()[0], [start])
    >>> round(result.start_fitness, 2), result.fitness > 0.95
    (0.33, True)

    References
    ----------
    Megano, Fukui, Ono, Numao and Nakayama. Fitness Landscape Visualization in Distance Metric Learning
    based on Global Cluster Validity Measure.
    """

    optimizer: str = "jde"
    matrix: str = "lowrank"
    index: str = "wcf"
    budget: int = 2000
    population: int | None = None
    seed: int = 0
    workers: int | None = 1

    def __post_init__(self) -> None:
        check_choice("index", self.index, INDICES)
        check_choice("optimizer", self.optimizer, evolve.OPTIMIZERS)
        check_choice("matrix", self.matrix, MATRICES)
        check_range("budget", self.budget, 1, integer=True)
        if self.population is not None:
            check_range("population", self.population, MIN_POPULATION, integer=True)
        check_range("seed", self.seed, 0, integer=True)
        if self.workers is not None:
            check_range("workers", self.workers, 1, integer=True)

    def run(
        self, fitness: Fitness, starts: Sequence[Mahalanobis] = (), spread: Floats | None = None
    ) -> SearchResult:
        """Maximise `fitness`. Unless a candidate scores higher, ``result.metric is result.start``.

        Parameters
        ----------
        fitness
            Maps a metric to a score. NaN counts as the worst score.
        starts
            Warm starts, by default ``diag(1 / spread^2)``. For "diagonal" and "full", uniformly random
            matrices fill the rest of the first population, as in the paper.
        spread
            Each feature's positive standard deviation, which is the unit of the genes. By default 1.
        """
        if spread is None:
            if not starts:
                raise ValueError("starts or spread must be given, to determine the number of features")
            spread = np.ones(starts[0].n_features)
        starts = list(starts) or [Mahalanobis(scale=1 / spread)]
        if any(start.n_features != len(spread) for start in starts):
            feature_counts = [start.n_features for start in starts]
            raise ValueError(f"every metric in starts must have {len(spread)} features, got {feature_counts}")

        genome: MatrixGenome | LowRankGenome
        if self.matrix == "lowrank":
            start_scores = _evaluate_metrics(fitness, starts)
            best_start = starts[start_scores.argmax()]
            genome = LowRankGenome(best_start, spread)
            best_genes = np.zeros_like(genome.lower)
            space = evolve.Space(
                genome.lower, genome.upper, starts=best_genes[None], radius=WARM_START_RADIUS
            )
        else:
            genome = MatrixGenome(spread, full=self.matrix == "full")
            start_genes = np.array([genome.encode(start) for start in starts])
            start_scores = _evaluate_metrics(fitness, [genome.decode(genes) for genes in start_genes])
            best_genes = start_genes[start_scores.argmax()]
            best_start = genome.decode(best_genes)
            space = evolve.Space(genome.lower, genome.upper, genome.repair, start_genes)

        best_metric, start_fitness, history = best_start, float(start_scores.max()), start_scores
        if (remaining_budget := self.budget - len(starts)) > 0:
            population = self.population or int(
                np.clip(math.isqrt(remaining_budget), *DEFAULT_POPULATION_BOUNDS)
            )
            optimizer = evolve.OPTIMIZERS[self.optimizer](space, population, self.seed)
            optimum = evolve.maximize(
                optimizer, lambda genes: fitness(genome.decode(genes)), remaining_budget, self.workers
            )
            history = np.concatenate([start_scores, optimum.history])
            if optimum.fitness > start_fitness:
                best_metric, best_genes = genome.decode(optimum.point), optimum.point
        history = np.maximum.accumulate(history)
        return SearchResult(best_metric, float(history[-1]), best_start, start_fitness, history, best_genes)


def _evaluate_metrics(fitness: Fitness, metrics: Sequence[Mahalanobis]) -> Floats:
    """Each metric's fitness, with minus infinity in place of NaN."""
    return np.fmax([fitness(metric) for metric in metrics], -np.inf)
