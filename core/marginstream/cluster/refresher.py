"""The streaming clusterer with a periodic metric refresh."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from marginstream.metric import Search
from marginstream.metric.validation import check_range

from .clusterer import PAClusterer
from .model import Model
from .refresh.scheduler import DEFAULT_BUDGET, RefreshScheduler

if TYPE_CHECKING:
    from marginstream.metric import EvolutionaryMetric


class MetricRefresher(Model):
    """Periodically searches the reservoir for a better metric, and applies it at a re-seed.

    A metric is accepted only if it beats the current one on held-out rows.

    Parameters
    ----------
    model
        The clusterer. It is changed in place.
    learner
        An `EvolutionaryMetric` or a `Search`, for its optimizer, genome and budget. The refresh supplies the
        fitness.
    refresh_every
        Rows between two searches. With None, searches follow drift, and back off while they find nothing.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_moons
    >>> moons, _ = make_moons(8000, noise=0.07, random_state=0)
    >>> X = np.hstack([moons, np.random.default_rng(0).uniform(size=(8000, 2))])
    >>> model = MetricRefresher(PAClusterer(n_clusters=2))
    >>> model.learn_many(X, columns=["a", "b", "noise", "more noise"])
    >>> [name for name, weight in model.describe().weights.items() if weight > 0.05]
    ['a', 'b']
    """

    def __init__(
        self,
        model: PAClusterer,
        learner: EvolutionaryMetric | Search | None = None,
        refresh_every: int | None = None,
    ) -> None:
        if not isinstance(model, PAClusterer):
            raise ValueError(f"model must be a PAClusterer, got {type(model).__name__}")
        if refresh_every is not None:
            check_range("refresh_every", refresh_every, 1, integer=True)
        self.model = model
        self.learner = learner
        self.refresh_every = refresh_every
        self._state, self._fast_path = model._state, model._fast_path
        self._state.attach_refresh(RefreshScheduler(_get_search_settings(learner), refresh_every))

    @property
    def executor(self) -> Executor | None:
        """Runs the searches, so that no row waits for one. With None they run inline. It is never saved."""
        assert self._state.refresh
        return self._state.refresh.executor

    @executor.setter
    def executor(self, executor: Executor | None) -> None:
        assert self._state.refresh
        self._state.refresh.executor = executor

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"model": PAClusterer()}


def _get_search_settings(learner: EvolutionaryMetric | Search | None) -> Search:
    if learner is None or isinstance(learner, Search):
        return learner or Search(budget=DEFAULT_BUDGET)
    if learner.fitness is not None:
        raise ValueError(f"learner.fitness must be None for MetricRefresher, got {learner.fitness!r}")
    return replace(learner.create_search(), budget=learner.budget or DEFAULT_BUDGET, workers=1)
