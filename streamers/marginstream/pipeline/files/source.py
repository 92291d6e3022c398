"""The run loop's source for files and pipes. It can split the reader's batches, and resume inside one."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from marginstream.io.batch import Batch
from marginstream.io.errors import InputError
from marginstream.io.state.positions import PartialBatch, SourcePosition
from marginstream.pipeline.files.read_ahead import read_ahead

if TYPE_CHECKING:
    from marginstream.io import FileSource


@dataclass
class ReplaySource:
    file_source: FileSource
    batch_start: SourcePosition | None = None
    """The position before the current batch of `file_source`. Initially, where that was opened."""
    skip_row_count: int = 0
    """The rows after `batch_start` that an earlier run has already processed."""
    get_max_batch_size: Callable[[], int | None] = lambda: None
    stop_event: threading.Event = field(default_factory=threading.Event)
    error: InputError | None = None
    """The error that ended the input early. The rows before it are still assigned and committed."""

    def __post_init__(self) -> None:
        # Batches that were read ahead from a pipe would be lost at a stop.
        self._batches: Generator[Batch] = (
            (batch for batch in self.file_source) if self.is_unbounded else read_ahead(self.file_source)
        )

    @property
    def is_unbounded(self) -> bool:
        return self.file_source.is_unbounded

    def read_batches(self) -> Iterator[Batch]:
        """Call once. Invalid input ends the iteration, and sets `error` and `stop_event`."""
        try:
            for batch in self._batches:
                yield from self._split_batch(batch)
        except InputError as error:
            self.error = error
            self.stop_event.set()

    def get_progress(self) -> float | None:
        """Return the fraction of the input that was read, or None if its size is unknown."""
        completed, total = self.file_source.progress
        return completed / total if total else None

    def close(self) -> None:
        self._batches.close()
        self.file_source.close()

    def _split_batch(self, batch: Batch) -> Iterator[Batch]:
        """Yield the rows that are not skipped, within the size limit. The last slice has the rejects."""
        start = min(self.skip_row_count, len(batch))
        self.skip_row_count -= start
        while (max_size := self.get_max_batch_size()) and (stop := start + max_size) < len(batch):
            yield replace(self._slice_batch(batch, start, stop, stop), rejects=())
            start = stop
        self.batch_start = batch.position
        yield self._slice_batch(batch, start, len(batch), self.skip_row_count)

    def _slice_batch(self, batch: Batch, start: int, stop: int, processed_row_count: int) -> Batch:
        """Return rows ``start`` to ``stop``, positioned ``processed_row_count`` rows after `batch_start`."""
        if processed_row_count:
            assert batch.position is not None, "a FileSource gives every batch a position"
            partial = PartialBatch(self.batch_start, processed_row_count)
            batch = replace(batch, position=msgspec.structs.replace(batch.position, partial_batch=partial))
        return batch if stop - start == len(batch) else batch.select_rows(np.arange(start, stop))
