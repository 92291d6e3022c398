"""The one run loop for files, pipes, the demo and Kafka. It alone owns the order of a commit."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from marginstream.io.protocols import Committer, Progress, Sink, Source
from marginstream.io.state.notes import EMPTY_NOTES, Notes
from marginstream.pipeline.labeller import Labeller
from marginstream.pipeline.observers.base import Observer, collect_notes
from marginstream.pipeline.settings import COMMIT_INTERVAL_SECONDS

if TYPE_CHECKING:
    from marginstream.cluster import Model
    from marginstream.io import Batch, Results


@dataclass
class Loop[Output]:
    """Assigns clusters to the rows of ``source`` until it ends or ``stop_event`` is set.

    To resume from a checkpoint, pass its model and notes, with the source and the sink at its positions.
    """

    model: Model
    source: Source
    sink: Sink[Output] | None = None
    """None if only the observers receive the results."""
    committer: Committer[Output] | None = None
    """None if the run saves no state. A committer needs a sink."""
    notes: Notes = EMPTY_NOTES
    update_model: Callable[[], Model] | None = None
    """Called before every batch, even an empty one. Returns the model to use, which it may have changed."""
    should_learn: Callable[[], bool] = lambda: True
    """Whether the model learns from the batch that the source has just yielded."""
    observers: Sequence[Observer] = ()
    commit_interval_seconds: float = COMMIT_INTERVAL_SECONDS
    stop_event: threading.Event = field(default_factory=threading.Event)

    def run(self) -> Model:
        """Process the source, and return the final model."""
        for observer in self.observers:
            observer.on_start(self.model, self.notes)
        is_unbounded = self.source.is_unbounded
        labeller = Labeller(
            self.model, self.update_model, is_unbounded=is_unbounded, should_learn=self.should_learn
        )
        last_batch: Batch | None = None
        next_commit_at = time.monotonic() + self.commit_interval_seconds
        for batch in self.source.read_batches():
            if completed := labeller.add_batch(batch):
                last_batch = self._write_results(completed, labeller.model)
                if time.monotonic() >= next_commit_at:
                    self._commit(labeller.model, last_batch, is_final=False)
                    next_commit_at = time.monotonic() + self.commit_interval_seconds
            if self.stop_event.is_set():
                break
        # After a stop, a finite source replays the buffered rows in the next run, as part of a full warm-up.
        if (is_unbounded or not self.stop_event.is_set()) and (completed := labeller.flush()):
            last_batch = self._write_results(completed, labeller.model)
        if last_batch is not None:
            self._commit(labeller.model, last_batch, is_final=True)
        return labeller.model

    def _write_results(self, completed: list[Results], model: Model) -> Batch:
        """Pass each batch's results to the sink and then to the observers, and return the last batch."""
        for results in completed:
            if self.sink:
                self.sink.write(results)
            for observer in self.observers:
                observer.on_batch(results, model)
        return completed[-1].batch

    def _commit(self, model: Model, last_batch: Batch, *, is_final: bool) -> None:
        """Prepare the output, commit it with the model and the position, and then notify the observers.

        After a failure at any step, the next run resumes from the previous commit or from this one.
        """
        if self.sink:
            output = self.sink.prepare_commit()
            if self.committer:
                progress = Progress(model, last_batch.position, collect_notes(self.observers), is_final)
                self.committer.commit(progress, output)
        for observer in self.observers:
            observer.on_commit()
