"""The report's time series, in a bounded number of spans whose length doubles as the stream grows."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from marginstream.io.state.notes import SCORE_BIN_COUNT, HistoryNotes, Notes
from marginstream.pipeline.observers.assignment_counts import AssignmentCounts
from marginstream.pipeline.observers.base import Observer

if TYPE_CHECKING:
    from marginstream.cluster import Model
    from marginstream.io import Results

MAX_SPANS = 160  # A plot then has 80 to 160 points, each an average over enough rows to be readable.
_INITIAL_SPAN_ROWS = 25  # The first 4,000 rows fill MAX_SPANS.


@dataclass
class Span:
    """The totals of a run of consecutive rows."""

    start_time: str | None = None
    counts: AssignmentCounts = field(default_factory=AssignmentCounts)
    drift_score: float = np.nan
    """One sample of the score, or the highest sample in a span with drift. NaN if there is none."""
    drift_event_count: int = 0
    cluster_event_count: int = 0
    """Events of all other kinds, such as a birth or a merge."""

    def merge_next(self, next_span: Span) -> Span:
        """Add the totals of `next_span` to this span, and return it."""
        self.start_time = self.start_time or next_span.start_time
        self.counts.add_counts(next_span.counts)
        self.drift_event_count += next_span.drift_event_count
        self.cluster_event_count += next_span.cluster_event_count
        if self.drift_event_count or np.isnan(self.drift_score):
            self.drift_score = float(np.fmax(self.drift_score, next_span.drift_score))
        return self


class History(Observer):
    """Accumulates assignments, drift scores and events by span.

    The drift score can be sampled only after a batch. With `align_batches`, each batch is limited to end
    at a span boundary, so that every span has a sample.
    """

    _row_count: int
    _rows_per_span: int
    _spans: list[Span]

    def __init__(self, *, align_batches: bool = False) -> None:
        self._align_batches = align_batches
        self._committed: HistoryNotes | None = None
        self._restore_state(None)

    def get_max_batch_size(self) -> int | None:
        if not self._align_batches:
            return None
        return self._rows_per_span - self._row_count % self._rows_per_span

    def on_start(self, model: Model, notes: Notes) -> None:
        self._restore_state(notes.history or self._committed)

    def on_batch(self, results: Results, model: Model) -> None:
        self._add_rows(results)
        if not self._spans:
            return
        last_span = self._spans[-1]
        if np.isnan(last_span.drift_score) or results.events:
            last_span.drift_score = float(np.fmax(last_span.drift_score, model.stats().drift_score))
        self._add_events(results, model.rows)

    def on_commit(self) -> None:
        self._committed = self._to_notes()

    def add_notes(self, notes: Notes) -> Notes:
        return msgspec.structs.replace(notes, history=self._to_notes())

    def _add_rows(self, results: Results) -> None:
        """Fill the last span, and start new spans for the rest of the batch."""
        batch, start = results.batch, 0
        while start < len(batch):
            if not self._count_free_rows():
                self._start_span(None if batch.timestamps is None else batch.timestamps[start])
            end = min(len(batch), start + self._count_free_rows())
            self._spans[-1].counts.add_rows(results.assignment, start, end)
            self._row_count += end - start
            start = end

    def _count_free_rows(self) -> int:
        """Return the number of rows that the last span can still take."""
        return len(self._spans) * self._rows_per_span - self._row_count

    def _start_span(self, timestamp: np.datetime64 | None) -> None:
        """Append an empty span. At `MAX_SPANS`, first merge adjacent pairs."""
        if len(self._spans) == MAX_SPANS:
            pairs = zip(self._spans[::2], self._spans[1::2], strict=True)
            self._spans = [first.merge_next(second) for first, second in pairs]
            self._rows_per_span *= 2
        is_missing = timestamp is None or np.isnat(timestamp)
        self._spans.append(Span(None if is_missing else str(np.datetime64(timestamp, "s"))))

    def _add_events(self, results: Results, learned_row_count: int) -> None:
        """Count each event in the span of its row.

        `event.row` counts the model's rows, which may include those of other runs or workers, so an event
        is located by its distance from the end of the batch.
        """
        previous_batch_last_row = max(self._row_count - len(results.batch) - 1, 0)
        for event, _ in results.events:
            rows_since_event = learned_row_count - event.row
            row_index = max(self._row_count - 1 - rows_since_event, previous_batch_last_row)
            span = self._spans[min(row_index // self._rows_per_span, len(self._spans) - 1)]
            if event.kind == "drift":
                span.drift_event_count += 1
            else:
                span.cluster_event_count += 1

    def _to_notes(self) -> HistoryNotes:
        spans = self._spans
        id_count = max((len(span.counts.cluster_counts) for span in spans), default=0)
        cluster_counts = np.zeros((len(spans), id_count), np.int64)
        for index, span in enumerate(spans):
            cluster_counts[index, : len(span.counts.cluster_counts)] = span.counts.cluster_counts
        score_bins = np.array([span.counts.score_bins for span in spans], np.int64)
        return HistoryNotes(
            row_count=self._row_count,
            rows_per_span=self._rows_per_span,
            start_times=tuple(span.start_time for span in spans),
            cluster_counts=cluster_counts,
            score_bins=score_bins.reshape(len(spans), 2, SCORE_BIN_COUNT),
            drift_scores=np.array([span.drift_score for span in spans], np.float64),
            drift_event_counts=np.array([span.drift_event_count for span in spans], np.int64),
            cluster_event_counts=np.array([span.cluster_event_count for span in spans], np.int64),
        )

    def _restore_state(self, saved: HistoryNotes | None) -> None:
        self._row_count, self._rows_per_span, self._spans = 0, _INITIAL_SPAN_ROWS, []
        if saved is None:
            return
        self._row_count, self._rows_per_span = saved.row_count, saved.rows_per_span
        for index, start_time in enumerate(saved.start_times):
            span = Span(
                start_time,
                drift_score=float(saved.drift_scores[index]),
                drift_event_count=int(saved.drift_event_counts[index]),
                cluster_event_count=int(saved.cluster_event_counts[index]),
            )
            span.counts.cluster_counts = saved.cluster_counts[index].copy()
            span.counts.score_bins = saved.score_bins[index].copy()
            self._spans.append(span)
