"""The state behind ``--metrics-port``. The run loop only increments counters; a scrape computes the rest."""

from __future__ import annotations

import threading
import time
from collections import Counter
from contextlib import AbstractContextManager
from copy import deepcopy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from marginstream.io.prometheus.collector import StatsCollector
from marginstream.io.prometheus.server import run_stats_server
from marginstream.io.prometheus.snapshot import (
    LATENCY_EDGES_SECONDS,
    REFRESH_EDGES_SECONDS,
    Histogram,
    KafkaSnapshot,
    LearningCounts,
    WorkerSnapshot,
)
from marginstream.io.state.notes import Notes
from marginstream.pipeline.observers.assignment_counts import (
    MARGIN,
    NOVELTY,
    SCORE_BIN_EDGES,
    AssignmentCounts,
)
from marginstream.pipeline.observers.base import Observer

if TYPE_CHECKING:
    from marginstream.cluster import Model
    from marginstream.cluster.results import Stats
    from marginstream.io import Results
    from marginstream.pipeline.settings import Settings
    from marginstream.pipeline.worker_status import WorkerStatus

# Longer than any compilation, refresh or broker request, so that only a loop that hangs is restarted.
LIVENESS_TIMEOUT_SECONDS = 300.0


@dataclass
class _ResultCounts:
    assignments: AssignmentCounts = field(default_factory=AssignmentCounts)
    reject_count: int = 0
    event_counts: Counter[str] = field(default_factory=Counter)

    def add_results(self, results: Results) -> None:
        if len(results.batch):
            self.assignments.add_rows(results.assignment)
        self.reject_count += len(results.batch.rejects)
        for event, _ in results.events:
            self.event_counts[event.kind] += 1

    def add_counts(self, other: _ResultCounts) -> None:
        self.assignments.add_counts(other.assignments)
        self.reject_count += other.reject_count
        self.event_counts += other.event_counts


class Monitor(Observer):
    """Counts this process's work, and gives the server's threads a snapshot of it.

    `status` is given for a Kafka worker. Its results are reported only once they are committed, since a
    rebalance may abort them.
    """

    def __init__(self, status: WorkerStatus | None = None) -> None:
        self._status = status
        self._lock = threading.Lock()
        self._reported, self._uncommitted = _ResultCounts(), _ResultCounts()
        self._batch_latency = Histogram.create_empty(LATENCY_EDGES_SECONDS)
        self._refresh_duration = Histogram.create_empty(REFRESH_EDGES_SECONDS)
        self._model: Model | None = None
        self._session_start_stats: Stats | None = None
        """The model's stats at the last `on_start`, or None if this worker did not own the model then."""
        self._earlier_session_counts = LearningCounts()
        self._last_heartbeat = time.monotonic()
        self._last_commit_timestamp: float | None = None
        self._last_refresh_timestamp: float | None = None

    def serve_stats(self, settings: Settings, port: int) -> AbstractContextManager[str]:
        """Return a context that runs the HTTP server and yields the URL of ``/metrics``."""
        collector = StatsCollector(settings.pipeline, self.get_snapshot)
        return run_stats_server(
            settings.metrics_host, port, collector, is_alive=self.is_alive, is_ready=self.is_ready
        )

    def on_start(self, model: Model, notes: Notes) -> None:
        with self._lock:
            self._earlier_session_counts = self._get_learning_counts(self._get_model_stats())
            self._model = model
            self._session_start_stats = model.stats() if self._owns_model() else None
            self._uncommitted = _ResultCounts()

    def on_batch(self, results: Results, model: Model) -> None:
        now = self._last_heartbeat = time.monotonic()
        with self._lock:
            self._model = model
            counts = self._uncommitted if self._status else self._reported
            counts.add_results(results)
            if len(results.batch):
                self._batch_latency.add_value(now - results.received_at)

    def on_commit(self) -> None:
        with self._lock:
            self._reported.add_counts(self._uncommitted)
            self._uncommitted = _ResultCounts()
            self._last_commit_timestamp = time.time()

    def record_refresh_duration(self, seconds: float) -> None:
        """Record a metric search that has just ended. Any thread may call this."""
        with self._lock:
            self._refresh_duration.add_value(seconds)
            self._last_refresh_timestamp = time.time()

    def is_alive(self) -> bool:
        """Return whether the loop has had a recent heartbeat. It has them while it waits for input, too."""
        last_heartbeat = max(self._last_heartbeat, self._status.last_heartbeat if self._status else 0)
        return time.monotonic() - last_heartbeat < LIVENESS_TIMEOUT_SECONDS

    def is_ready(self) -> bool:
        """Return whether the worker is alive and can process rows."""
        return self.is_alive() and (self._status.is_ready if self._status else self._model is not None)

    def get_snapshot(self) -> WorkerSnapshot:
        """Return a copy of the current values. Any thread may call this."""
        with self._lock:
            stats = self._get_model_stats()
            learning_counts = self._get_learning_counts(stats)
            counts = deepcopy(self._reported)
            batch_latency, refresh_duration = deepcopy((self._batch_latency, self._refresh_duration))
            owns_model = self._session_start_stats is not None and self._owns_model()
        rows_by_id = dict(enumerate(counts.assignments.cluster_counts.tolist()))
        active_ids = stats.shares if stats else ()
        return WorkerSnapshot(
            role=self._status.role if self._status else "single",
            is_ready=self.is_ready(),
            cluster_row_counts={cluster_id: rows_by_id.get(cluster_id, 0) for cluster_id in active_ids},
            row_count=sum(rows_by_id.values()),
            reject_count=counts.reject_count,
            margin=_build_score_histogram(counts.assignments, MARGIN),
            novelty=_build_score_histogram(counts.assignments, NOVELTY),
            batch_latency=batch_latency,
            refresh_duration=refresh_duration,
            event_counts=counts.event_counts,
            learning_counts=learning_counts,
            last_commit_timestamp=self._last_commit_timestamp,
            last_refresh_timestamp=self._last_refresh_timestamp,
            model_stats=stats if owns_model and stats and stats.rows else None,
            kafka=None if self._status is None else _build_kafka_snapshot(self._status),
        )

    def _owns_model(self) -> bool:
        return self._status is None or self._status.role == "leader"

    def _get_model_stats(self) -> Stats | None:
        return None if self._model is None else self._model.stats()

    def _get_learning_counts(self, stats: Stats | None) -> LearningCounts:
        """Return the totals over all sessions, given the model's current `stats`."""
        if stats is None or self._session_start_stats is None:
            return self._earlier_session_counts
        return self._earlier_session_counts.add_difference(self._session_start_stats, stats)


def _build_score_histogram(counts: AssignmentCounts, score_index: int) -> Histogram:
    bin_counts = np.append(counts.score_bins[score_index], 0)  # No score is above the last edge.
    return Histogram(SCORE_BIN_EDGES, bin_counts, float(counts.score_sums[score_index]))


def _build_kafka_snapshot(status: WorkerStatus) -> KafkaSnapshot:
    return KafkaSnapshot(
        lag=status.lag,
        tombstone_count=status.tombstone_count,
        late_label_count=status.late_label_count,
        restart_count=status.restart_count,
        model_version=status.model_version,
    )
