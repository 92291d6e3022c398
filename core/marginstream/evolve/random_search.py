"""Random search, the baseline for the other optimisers."""

from .base import Floats, Optimizer


class RandomSearch(Optimizer):
    """Samples every population independently with `Space.sample_points`.

    Parameters
    ----------
    space, population, seed
        As in `Optimizer`.

    Examples
    --------
    >>> import numpy as np
    >>> from marginstream import evolve
    >>> optimizer = RandomSearch(evolve.Space(np.full(2, -5.0), np.full(2, 5.0)), population=20)
    >>> evolve.maximize(optimizer, lambda x: -((x - 1) ** 2).sum(), budget=2000).point.round(0)
    array([1., 1.])
    """

    def _propose_points(self) -> Floats:
        return self.space.sample_points(self.population, self.rng)

    def _update_state(self, points: Floats, fitness: Floats) -> None:
        """The samples do not depend on earlier fitness values."""
