"""Accumulates the totals for the summary of a run, and logs rejects and events as they occur."""

from __future__ import annotations

import logging
import time
from collections import Counter, deque
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from marginstream.io.state.notes import Notes, RunSummaryNotes
from marginstream.pipeline.observers.base import Observer
from marginstream.pipeline.observers.scores import StreamScores

if TYPE_CHECKING:
    from marginstream.cluster import Model
    from marginstream.io import Reject, Results
    from marginstream.io.results import TimestampedEvent

# These keep the summary and the log short. Further events and rejects are only counted.
_MAX_RECENT_EVENTS = 8
MAX_LOGGED_REJECTS = 5
_MAX_FEATURES_PER_EVENT = 3

_EVENT_TEMPLATES = {
    "drift": "drift",
    "born": "cluster {cluster} was born",
    "retired": "cluster {cluster} retired",
    "split": "cluster {cluster} split from {other}",
    "merged": "cluster {cluster} merged into {other}",
    "reused": "id {cluster} was given to a new cluster",
}

log = logging.getLogger("marginstream")


class RunSummary(Observer):
    """Counts rows by cluster, rejects and events, and scores the ids, including those of resumed runs."""

    def __init__(self, *, log_events: bool = False) -> None:
        self.model: Model | None = None
        self.resumed_row_count = 0
        """The rows that were processed before this process started."""
        self.elapsed_seconds = 0.0
        """From the arrival of this process's first row to the output of its latest."""
        self._log_events = log_events
        self._first_row_received_at: float | None = None
        self._committed: RunSummaryNotes | None = None
        self._restore_state(None)

    @property
    def row_count(self) -> int:
        return self.cluster_sizes.total()

    def on_start(self, model: Model, notes: Notes) -> None:
        self._restore_state(notes.run_summary or self._committed)
        if self.model is None:
            self.resumed_row_count = self.row_count
        self.model = model

    def on_batch(self, results: Results, model: Model) -> None:
        self.model = model
        for reject in results.batch.rejects:
            self._add_reject(reject)
        for timestamped_event in results.events:
            self._add_event(timestamped_event)
        if len(results.batch):
            self._add_rows(results)

    def on_commit(self) -> None:
        self._committed = self._to_notes()

    def add_notes(self, notes: Notes) -> Notes:
        return msgspec.structs.replace(notes, run_summary=self._to_notes())

    def _add_reject(self, reject: Reject) -> None:
        """Count `reject`. Log the first few, and then the 10th, the 100th and so on."""
        self.reject_count += 1
        if self.reject_count <= MAX_LOGGED_REJECTS:
            log.warning("rejected %s", reject)
        elif _is_power_of_ten(self.reject_count):
            log.warning("rejected %s (%s so far)", reject, f"{self.reject_count:,}")

    def _add_event(self, timestamped_event: TimestampedEvent) -> None:
        text = format_event(timestamped_event)
        self.event_counts[timestamped_event.event.kind] += 1
        self.recent_events.append(text)
        if self._log_events:
            log.info("%s", text, extra={"fields": _get_log_fields(timestamped_event)})

    def _add_rows(self, results: Results) -> None:
        self._first_row_received_at = self._first_row_received_at or results.received_at
        self.elapsed_seconds = time.monotonic() - self._first_row_received_at
        cluster_ids = results.assignment.cluster
        counts = np.bincount(cluster_ids)
        self.cluster_sizes.update({int(id_): int(counts[id_]) for id_ in np.flatnonzero(counts)})
        if results.batch.true_labels is not None:
            self.scores.add_rows(results.batch.true_labels, cluster_ids)

    def _to_notes(self) -> RunSummaryNotes:
        return RunSummaryNotes(
            cluster_sizes=dict(self.cluster_sizes),
            reject_count=self.reject_count,
            event_counts=dict(self.event_counts),
            recent_events=tuple(self.recent_events),
            scores=self.scores.to_notes(),
        )

    def _restore_state(self, saved: RunSummaryNotes | None) -> None:
        self.cluster_sizes: Counter[int] = Counter(saved.cluster_sizes if saved else {})
        self.reject_count = saved.reject_count if saved else 0
        self.event_counts: Counter[str] = Counter(saved.event_counts if saved else {})
        self.recent_events: deque[str] = deque(saved.recent_events if saved else (), _MAX_RECENT_EVENTS)
        self.scores = StreamScores(saved.scores if saved else None)


def format_event(timestamped_event: TimestampedEvent) -> str:
    """Return one line with the event's row, timestamp and kind, and its largest feature shifts."""
    event, timestamp = timestamped_event
    line = f"row {event.row:,}"
    if timestamp:
        line += f" ({timestamp.replace('T', ' ')})"
    line += ": " + _EVENT_TEMPLATES[event.kind].format(cluster=event.cluster, other=event.other)
    if shifts := list(event.features.items())[:_MAX_FEATURES_PER_EVENT]:
        line += "; " + ", ".join(f"{name} {shift:+.1f} sd" for name, shift in shifts)
    return line


def _get_log_fields(timestamped_event: TimestampedEvent) -> dict[str, Any]:
    """Return the fields that ``--log-format json`` adds to an event's message."""
    event, timestamp = timestamped_event
    return {
        "event": event.kind,
        "row": event.row,
        "row_time": timestamp,
        "cluster": event.cluster,
        "other": event.other,
        "features": {str(name): shift for name, shift in event.features.items()},
    }


def _is_power_of_ten(number: int) -> bool:
    return str(number).rstrip("0") == "1"
