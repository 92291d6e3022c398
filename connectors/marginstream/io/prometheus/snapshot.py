"""The values that one scrape reports about one worker."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from marginstream.cluster.results import Stats

LATENCY_EDGES_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0)
REFRESH_EDGES_SECONDS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)


@dataclass
class Histogram:
    """A histogram whose counts are not cumulative."""

    edges: tuple[float, ...]
    """The inclusive upper edge of each bin."""
    counts: NDArray[np.int64]
    """One count per edge, and a last one for the values above all edges."""
    value_sum: float = 0.0

    @classmethod
    def create_empty(cls, edges: tuple[float, ...]) -> Histogram:
        return cls(edges, np.zeros(len(edges) + 1, np.int64))

    def add_value(self, value: float) -> None:
        self.counts[bisect_left(self.edges, value)] += 1
        self.value_sum += value


@dataclass
class LearningCounts:
    """The increase in the model's counters that is due to this process."""

    row_count: int = 0
    aggressive_update_count: int = 0
    reseed_count: int = 0
    refresh_counts: Counter[str] = field(default_factory=Counter)
    """By outcome."""

    def add_difference(self, before: Stats, after: Stats) -> LearningCounts:
        """Return these counts plus the increase from `before` to `after`."""
        return LearningCounts(
            self.row_count + after.rows - before.rows,
            self.aggressive_update_count + after.aggressive_updates - before.aggressive_updates,
            self.reseed_count + after.reseeds - before.reseeds,
            self.refresh_counts + (Counter[str](after.refreshes) - Counter[str](before.refreshes)),
        )


@dataclass
class KafkaSnapshot:
    """A copy of the fields of the same names in `WorkerStatus`."""

    lag: dict[int, int]
    tombstone_count: int
    late_label_count: int
    restart_count: int
    model_version: int


@dataclass
class WorkerSnapshot:
    """Counts cover only this process's work, so that they can be summed over workers."""

    role: str
    is_ready: bool
    cluster_row_counts: dict[int, int]
    """By id, for the active clusters only."""
    row_count: int
    reject_count: int
    margin: Histogram
    novelty: Histogram
    batch_latency: Histogram
    refresh_duration: Histogram
    event_counts: Counter[str]
    learning_counts: LearningCounts
    last_commit_timestamp: float | None
    last_refresh_timestamp: float | None
    model_stats: Stats | None
    """None before the first learned row, and on all but a group's leader, so that it is reported once."""
    kafka: KafkaSnapshot | None
