"""The three parts that the run loop drives: a source, a sink and a committer.

A commit has two phases. The sink prepares its output, and the committer then makes that output, the model and
the source position take effect together. ``Output`` is what passes between the two: a position in the flushed
output file, or the Kafka messages for one transaction.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from marginstream.cluster import Model
    from marginstream.io.batch import Batch
    from marginstream.io.results import Results
    from marginstream.io.state.notes import Notes
    from marginstream.io.state.positions import SourcePosition


class Progress(NamedTuple):
    """The run loop's state at a commit."""

    model: Model
    """The running object, not a copy."""
    source_position: SourcePosition | None
    """The position of the last batch that was written."""
    notes: Notes
    is_final: bool
    """Whether the run ends with this commit."""


class Source(Protocol):
    @property
    def is_unbounded(self) -> bool:
        """Whether rows arrive in real time, so that no row may be held back for long."""

    def read_batches(self) -> Iterator[Batch]:
        """Yield the batches in order. An idle unbounded source yields an empty one about every 50 ms."""


class Sink[Output](Protocol):
    def write(self, results: Results) -> None:
        """Accept a batch's results, rejects and events."""

    def prepare_commit(self) -> Output:
        """Finish all writes so far, and return what the committer needs to commit them."""


class Committer[Output](Protocol):
    def commit(self, progress: Progress, output: Output) -> None:
        """Commit ``output`` and ``progress``, so that a restart after any failure loses no result.

        A committer that does not promise identical output after a restart may keep an older model, as long as
        the model's ``id_version`` has not changed.
        """
