"""The sink of ``replay``: writes results to a file or standard output, and rejects to a reject file."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

from marginstream.io.output.reject_file import RejectFile
from marginstream.io.output.table_writer import ParquetWriter, TextWriter
from marginstream.io.results import Results
from marginstream.io.state.positions import SinkPosition

# One batch is being written while another waits; more would only use memory.
_MAX_PENDING_WRITES = 2


class FileSink:
    """Formats and writes on its own thread, while the model works on the next batch.

    Parameters
    ----------
    writer
        The writer of the results, or None to write only the rejects.
    include_names
        Whether to write the ``name`` field even while the model has seen no label.
    durable
        Whether `prepare_commit` syncs the files to disk.
    keep_uncommitted
        Whether `seek` keeps complete rows after its position, because the source cannot replay them.
    """

    def __init__(
        self,
        writer: TextWriter | ParquetWriter | None,
        rejects: RejectFile,
        *,
        include_names: bool = False,
        durable: bool = False,
        keep_uncommitted: bool = False,
    ) -> None:
        self._writer = writer
        self._rejects = rejects
        self._include_names = include_names
        self._durable = durable
        self._keep_uncommitted = keep_uncommitted
        self._executor = ThreadPoolExecutor(1, "write")
        self._pending_writes: deque[Future[None]] = deque()
        self._has_failed = False

    def __enter__(self) -> FileSink:
        return self

    def __exit__(self, *error: object) -> None:
        self._executor.shutdown()
        self._rejects.close()
        if self._writer:
            self._writer.close()

    def seek(self, position: SinkPosition | None) -> None:
        """Truncate the files to ``position``, or start them empty for None. Call before the first write."""
        self._wait_for_writes(0)
        self._rejects.seek(position.rejects if position else None, keep_uncommitted=self._keep_uncommitted)
        if self._writer:
            self._writer.seek(position.results if position else None, keep_uncommitted=self._keep_uncommitted)

    def write(self, results: Results) -> None:
        if results.batch.rejects:
            self._rejects.write(results.batch.rejects)
        if self._writer and len(results.batch):
            self._pending_writes.append(self._executor.submit(self._write_rows, self._writer, results))
        self._wait_for_writes(_MAX_PENDING_WRITES)

    def prepare_commit(self) -> SinkPosition:
        """Flush both files, and return the position after everything that was written."""
        self._wait_for_writes(0)
        return SinkPosition(
            results=self._writer.flush(durable=self._durable) if self._writer else None,
            rejects=self._rejects.flush(durable=self._durable),
        )

    def _write_rows(self, writer: TextWriter | ParquetWriter, results: Results) -> None:
        if not self._has_failed:  # Rows after a failed write would hide a gap.
            self._has_failed = True
            include_names = self._include_names or results.assignment.name is not None
            writer.write(results.to_table(include_names=include_names))
            self._has_failed = False

    def _wait_for_writes(self, max_pending_count: int) -> None:
        """Block until at most ``max_pending_count`` writes are pending. Raises the error of a failed one."""
        pending = self._pending_writes
        while pending and (len(pending) > max_pending_count or pending[0].done()):
            pending.popleft().result()
