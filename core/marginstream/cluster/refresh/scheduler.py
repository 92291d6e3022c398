"""Decides when to search for a better metric, runs the search, and collects its result."""

import math
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field, replace
from typing import Any

from marginstream.metric import Mahalanobis, Search

from ..drift.schedule import MAX_INTERVAL_ROWS, MIN_INTERVAL_ROWS
from ..features.metric_alignment import expand_metric
from ..features.scaling import Scaling
from ..results import RefreshOutcome
from .search import SEARCH_ROWS, SearchOutcome, SearchTask, search_metric

DEFAULT_BUDGET = 24  # Fitness evaluations per search, which then costs about as much as a re-seed.
INITIAL_INTERVAL_ROWS = 1000  # From an accepted metric to the next search.
BACKOFF_FACTOR, DRIFT_BACKOFF_FACTOR = 4, 2  # On the interval, per unsuccessful search.
MAX_BACKOFF_STEPS = 5
MIN_ROW_COUNT = 200  # Fewer rows cannot both fit a metric and validate it.


class InlineExecutor(Executor):
    """Runs each call at once in the calling thread, and returns a finished future."""

    def submit[**Params, Value](
        self, fn: Callable[Params, Value], /, *args: Params.args, **kwargs: Params.kwargs
    ) -> Future[Value]:
        future: Future[Value] = Future()
        try:
            future.set_result(fn(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


@dataclass
class RefreshScheduler:
    """The refresh's settings and history. The executor and a running search are not saved."""

    search: Search
    interval_rows: int | None
    """None adapts the interval to drift and to the outcomes."""
    last_search_row: int = -MAX_INTERVAL_ROWS
    unsuccessful_count: int = 0
    """Searches since the metric last changed."""
    has_drifted: bool = False
    """Since the last search."""
    outcome_counts: dict[RefreshOutcome, int] = field(default_factory=dict)
    fitness: float = math.nan
    """See `Stats.refresh_fitness`."""
    last_accepted_row: int = 0

    def __post_init__(self) -> None:
        self.executor: Executor | None = None
        self._running: tuple[Future[SearchOutcome], Scaling] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"executor": None, "_running": None}

    def start_if_due(
        self, task: SearchTask, scaling: Scaling, row_count: int, seed: int, has_alarm: bool
    ) -> None:
        """Submit a search on `task`, whose rows `scaling` produced, if one is due and none is running."""
        self.has_drifted |= has_alarm
        if (
            self._running
            or row_count < self.last_search_row + self._get_interval()
            or len(task.rows) < MIN_ROW_COUNT
        ):
            return
        self.last_search_row, self.has_drifted = row_count, False
        if len(scaling.active_features) > 1:
            budget = max(self.search.budget >> self.unsuccessful_count, 1)
            search = replace(self.search, budget=budget, seed=self.search.seed + seed + row_count)
            try:
                future = (self.executor or InlineExecutor()).submit(search_metric, task, search)
            except Exception as error:  # A broken executor counts as a failed search.
                future = Future()
                future.set_exception(error)
            self._running = future, scaling

    def collect_metric(self, row_count: int) -> Mahalanobis | None:
        """Count a finished search's outcome, and return an accepted metric on all scaled features."""
        if self._running is None or not self._running[0].done():
            return None
        (future, scaling), self._running = self._running, None
        outcome: RefreshOutcome = "failed"
        metric = None
        if not future.cancelled() and future.exception() is None:
            metric, self.fitness = future.result()
            outcome = "rejected" if metric is None else "accepted"
        self.outcome_counts = self.outcome_counts | {outcome: self.outcome_counts.get(outcome, 0) + 1}
        if metric is None:
            # An earlier search had too few rows to be evidence.
            self.unsuccessful_count += self.last_search_row >= 2 * SEARCH_ROWS
            return None
        self.unsuccessful_count, self.last_accepted_row = 0, row_count
        return expand_metric(metric, scaling)

    def get_max_reseed_interval(self, row_count: int) -> int:
        """Return the most rows until the next re-seed, since searches start and finish only at re-seeds."""
        if self._running is not None:
            return max(row_count - self.last_search_row, MIN_INTERVAL_ROWS)
        if self.interval_rows is None:
            return MAX_INTERVAL_ROWS
        rows_until_due = self.last_search_row + self.interval_rows - row_count
        return max(rows_until_due, min(MIN_INTERVAL_ROWS, self.interval_rows))

    def _get_interval(self) -> int:
        factor = DRIFT_BACKOFF_FACTOR if self.has_drifted else BACKOFF_FACTOR
        adaptive_rows = INITIAL_INTERVAL_ROWS * factor ** min(self.unsuccessful_count, MAX_BACKOFF_STEPS)
        return self.interval_rows or min(adaptive_rows, MAX_INTERVAL_ROWS)
