"""The interface through which the progress bar, the summary, the stats and the report observe a run."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from marginstream.io.state.notes import EMPTY_NOTES, Notes

if TYPE_CHECKING:
    from marginstream.cluster import Model
    from marginstream.io import Results


class Observer:
    """Every method is optional to override. The run loop makes all calls, on its own thread."""

    def get_max_batch_size(self) -> int | None:
        """The maximum row count of the next batch, or None for no limit. Only files and pipes apply it."""

    def on_start(self, model: Model, notes: Notes) -> None:
        """A run starts from a checkpoint with these ``notes``. A Kafka worker starts one per session."""

    def on_batch(self, results: Results, model: Model) -> None:
        """A batch, possibly empty, went to the sink. ``model`` may be another object than before."""

    def on_commit(self) -> None:
        """All the batches so far are committed."""

    def add_notes(self, notes: Notes) -> Notes:
        """Return ``notes`` with this observer's state in its entry. Called at every commit."""
        return notes


def collect_notes(observers: Iterable[Observer]) -> Notes:
    """The current state of ``observers``, as a checkpoint holds it."""
    notes = EMPTY_NOTES
    for observer in observers:
        notes = observer.add_notes(notes)
    return notes
