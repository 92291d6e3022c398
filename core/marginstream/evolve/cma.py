"""CMA-ES, from the cmaes package."""

import numpy as np

from .base import Floats, Optimizer

# Hansen's recommended step size without prior knowledge, as a fraction of each gene's range.
DEFAULT_SIGMA = 0.3
# With more genes, a full covariance matrix costs more than the fitness, and no budget suffices to learn it.
MAX_FULL_COVARIANCE_GENES = 200


class CMAES(Optimizer):
    """The covariance matrix adaptation evolution strategy, restarted at a random point when it converges.

    The initial mean is the best point of the first population. Genes are scaled to a range of width 1.
    With more than 200 genes the covariance matrix is diagonal (sep-CMA-ES).

    Parameters
    ----------
    space, population, seed
        As in `Optimizer`.

    Examples
    --------
    >>> from marginstream import evolve
    >>> optimizer = CMAES(evolve.Space(np.full(2, -5.0), np.full(2, 5.0)), population=20)
    >>> evolve.maximize(optimizer, lambda x: -((x - 1) ** 2).sum(), budget=2000).point.round(2)
    array([1., 1.])

    References
    ----------
    Hansen and Ostermeier (2001). Completely Derandomized Self-Adaptation in Evolution Strategies.
    """

    def _initialize_state(self, points: Floats, fitness: Floats) -> None:
        self._restart_strategy(points[np.argmax(fitness)])

    def _restart_strategy(self, mean: Floats) -> None:
        import cmaes  # It imports scipy.stats, which takes half a second.

        strategy_class = cmaes.CMA if len(mean) <= MAX_FULL_COVARIANCE_GENES else cmaes.SepCMA
        # cmaes needs two dimensions, so a single gene is padded with an unused one.
        self._strategy = strategy_class(
            mean=np.resize(mean / self.space.width, max(len(mean), 2)),
            sigma=self.space.radius or DEFAULT_SIGMA,
            seed=int(self.rng.integers(2**31)),
            population_size=self.population,
        )

    def _propose_points(self) -> Floats:
        self._samples = np.array([self._strategy.ask() for _ in range(self.population)])
        return self._samples[:, : len(self.space.lower)] * self.space.width

    def _update_state(self, points: Floats, fitness: Floats) -> None:
        # The update assumes Gaussian samples, so it gets them unrepaired, with the repaired points' fitness.
        self._strategy.tell(list(zip(self._samples, -np.nan_to_num(fitness, neginf=-1e300), strict=True)))
        if self._strategy.should_stop():
            self._restart_strategy(self.space.sample_points(1, self.rng)[0])
