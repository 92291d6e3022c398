"""Assigns clusters to batches, and buffers a new model's first rows until its warm-up is complete."""

from __future__ import annotations

import time
from collections.abc import Callable
from itertools import takewhile
from typing import TYPE_CHECKING

import numpy as np

from marginstream.cluster import WARM_UP_ROWS, Assignment
from marginstream.io.batch import Batch
from marginstream.io.errors import translate_value_errors
from marginstream.io.results import Results, TimestampedEvent

if TYPE_CHECKING:
    from marginstream.cluster import Model

# Bounds the latency of the first result of an unbounded source that delivers its warm-up rows slowly.
WARM_UP_TIMEOUT_SECONDS = 3.0

_EMPTY_ASSIGNMENT = Assignment(np.empty(0, np.int64), np.empty(0, np.float32), np.empty(0, np.float32))


class Labeller:
    """Turns batches into results, in order. A new model learns its warm-up rows before it assigns them.

    ``update_model`` and ``should_learn`` are called once per batch, as `Loop` describes.
    """

    def __init__(
        self,
        model: Model,
        update_model: Callable[[], Model] | None = None,
        *,
        is_unbounded: bool,
        should_learn: Callable[[], bool] = lambda: True,
    ) -> None:
        self.model = model
        self._update_model, self._should_learn = update_model, should_learn
        self._is_unbounded = is_unbounded
        self._is_learning = True
        self._buffer: list[tuple[Batch, float]] = []
        """The batches without results, each with the time at which it was received."""
        self._last_event_number = _get_last_event_number(model)

    def add_batch(self, batch: Batch) -> list[Results]:
        """Return the results that ``batch`` completes: none during the warm-up, and all at its end."""
        now = time.monotonic()
        if self._update_model and (model := self._update_model()) is not self.model:
            # The worker that trained this model has already reported its events.
            self.model, self._last_event_number = model, _get_last_event_number(model)
        self._is_learning = self._should_learn()
        self._buffer.append((batch, now))
        row_count = sum(len(buffered) for buffered, _ in self._buffer)
        is_timed_out = self._is_unbounded and now - self._buffer[0][1] >= WARM_UP_TIMEOUT_SECONDS
        if self.model.rows == 0 and 0 < row_count < WARM_UP_ROWS and not is_timed_out:
            return []
        return self.flush()

    def flush(self) -> list[Results]:
        """Return the results of all buffered batches, even if they are too few rows for a full warm-up."""
        buffer, self._buffer = self._buffer, []
        with translate_value_errors():  # The model's limits on features, labels and clusters.
            learned_counts = self._learn_warm_up_rows([batch for batch, _ in buffer])
            return [
                self._assign_batch(batch, received_at, learned_count)
                for (batch, received_at), learned_count in zip(buffer, learned_counts, strict=True)
            ]

    def _learn_warm_up_rows(self, batches: list[Batch]) -> list[int]:
        """Fit a new model to the first rows, and return how many rows it learned from each batch."""
        if self.model.rows or not self._is_learning:
            return [0] * len(batches)
        learned_counts = []
        for batch in batches:
            count = min(len(batch), WARM_UP_ROWS - self.model.rows)
            if count:
                labels = None if batch.labels is None else batch.labels[:count]
                self.model.learn_many(batch.values[:count], labels, columns=batch.columns)
            learned_counts.append(count)
        if not self.model.reseed_count:
            self.model.reseed()
        return learned_counts

    def _assign_batch(self, batch: Batch, received_at: float, learned_count: int) -> Results:
        """Assign every row of ``batch``. Its first ``learned_count`` rows are not learned a second time."""
        preceding_row_count = self.model.rows - learned_count
        parts = []
        if learned_count:
            values = batch.values[:learned_count]
            parts.append(self.model.assign_many(values, columns=batch.columns, learn=False))
        if learned_count < len(batch):
            labels = None if batch.labels is None or not self._is_learning else batch.labels[learned_count:]
            values = batch.values[learned_count:]
            parts.append(
                self.model.assign_many(values, labels, columns=batch.columns, learn=self._is_learning)
            )
        events = self._take_new_events(batch, preceding_row_count)
        return Results(*_apply_output_mask(batch, _concatenate_assignments(parts)), events, received_at)

    def _take_new_events(self, batch: Batch, preceding_row_count: int) -> list[TimestampedEvent]:
        """Return the events since the last call. ``batch`` follows ``preceding_row_count`` rows."""
        newest_first = takewhile(
            lambda event: event.number > self._last_event_number, reversed(self.model.events)
        )
        events = [
            TimestampedEvent(event, _format_timestamp(batch, event.row - preceding_row_count - 1))
            for event in newest_first
        ]
        self._last_event_number = _get_last_event_number(self.model)
        return events[::-1]


def _get_last_event_number(model: Model) -> int:
    events = model.events
    return events[-1].number if events else 0


def _format_timestamp(batch: Batch, index: int) -> str | None:
    """Return the timestamp of the row nearest to ``index`` in ISO 8601, or None if it has none."""
    if batch.timestamps is None or not len(batch):
        return None
    timestamp = batch.timestamps[min(max(index, 0), len(batch) - 1)]
    return None if np.isnat(timestamp) else str(np.datetime_as_string(timestamp, unit="s"))


def _apply_output_mask(batch: Batch, assignment: Assignment) -> tuple[Batch, Assignment]:
    """Drop the rows that are only learned and get no result."""
    if batch.output_mask is None:
        return batch, assignment
    indices = np.flatnonzero(batch.output_mask)
    cluster, margin, novelty, names = assignment
    names = None if names is None else names[indices]
    return batch.select_rows(indices), Assignment(cluster[indices], margin[indices], novelty[indices], names)


def _concatenate_assignments(parts: list[Assignment]) -> Assignment:
    if len(parts) < 2:
        return parts[0] if parts else _EMPTY_ASSIGNMENT
    names = [np.full(len(part.cluster), None) if part.name is None else part.name for part in parts]
    return Assignment(
        np.concatenate([part.cluster for part in parts]),
        np.concatenate([part.margin for part in parts]),
        np.concatenate([part.novelty for part in parts]),
        None if parts[-1].name is None else np.concatenate(names),
    )
