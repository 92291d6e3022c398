"""Records the timestamp of each event, since the model knows only row numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec

from marginstream.io.state.notes import Notes
from marginstream.pipeline.observers.base import Observer

if TYPE_CHECKING:
    from marginstream.cluster import Model
    from marginstream.io import Results

_MAX_TIMESTAMPS = 1000  # The maximum length of `model.events`.


class EventTimes(Observer):
    """Keeps the ISO 8601 timestamps of the latest events, by event number."""

    def __init__(self) -> None:
        self._timestamps: dict[int, str] = {}

    def on_start(self, model: Model, notes: Notes) -> None:
        self._timestamps = dict(notes.event_times or self._timestamps)

    def on_batch(self, results: Results, model: Model) -> None:
        for event, timestamp in results.events:
            if timestamp is not None:
                self._timestamps[event.number] = timestamp
            if len(self._timestamps) > _MAX_TIMESTAMPS:
                oldest_number = next(iter(self._timestamps))
                del self._timestamps[oldest_number]

    def add_notes(self, notes: Notes) -> Notes:
        return msgspec.structs.replace(notes, event_times=self._timestamps)
