"""The committer of ``replay --state``."""

import msgspec

from marginstream import io
from marginstream.io.state.notes import OutputNotes
from marginstream.io.state.positions import SinkPosition, SourcePosition


class StateCommitter:
    """Writes the model and both positions as one checkpoint, which also records ``output_notes``."""

    def __init__(self, store: io.StateStore, output_notes: OutputNotes) -> None:
        self._store, self._output_notes = store, output_notes
        self._saved_position_and_rows: tuple[SourcePosition | None, int] | None = None

    def commit(self, progress: io.Progress, output: SinkPosition) -> None:
        """Write a checkpoint, unless the model has no rows or nothing was read since the last one."""
        position_and_rows = progress.source_position, progress.model.rows
        if progress.model.rows and position_and_rows != self._saved_position_and_rows:
            notes = msgspec.structs.replace(progress.notes, output=self._output_notes)
            self._store.write_checkpoint(
                io.Checkpoint(progress.model, progress.source_position, output, notes)
            )
            self._saved_position_and_rows = position_and_rows
