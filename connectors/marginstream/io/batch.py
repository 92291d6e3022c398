"""The unit of work that a source passes to the run loop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from numpy.typing import NDArray

    from marginstream.io.errors import Reject
    from marginstream.io.schema.encoding import EncodedRows
    from marginstream.io.schema.schema import Schema
    from marginstream.io.state.positions import FileSourcePosition


@dataclass(frozen=True)
class Batch:
    """Zero or more consecutive valid rows, and the rejected records between them."""

    columns: tuple[str, ...]
    """The feature names. A categorical field is one-hot encoded, as features named ``field=value``."""
    values: NDArray[np.float64]
    """Shape (rows, features), in C or Fortran order. NaN is a missing value; no value is infinite."""
    kept: pa.Table
    """The first output columns: ``row``, or ``partition`` and ``offset``, then the passthrough fields."""
    position: FileSourcePosition | None
    """Where the source resumes after this batch. None if it does not resume from a checkpoint."""
    labels: Sequence[str | None] | None = None
    """The ``--label`` field, with None for an unlabelled row."""
    true_labels: pa.Array | None = None
    """The ``--truth`` field."""
    timestamps: NDArray[np.datetime64] | None = None
    rejects: Sequence[Reject] = ()
    schema: Schema | None = None
    """The schema with which these rows were encoded."""
    output_mask: NDArray[np.bool_] | None = None
    """Which rows get an output row, or None for all. The model learns from the others too."""

    @staticmethod
    def from_encoded_rows(
        rows: EncodedRows,
        kept: pa.Table,
        position: FileSourcePosition | None,
        rejects: Sequence[Reject],
        schema: Schema | None,
    ) -> Batch:
        """Return a batch with the features, labels and timestamps of ``rows``."""
        return Batch(
            columns=rows.columns,
            values=rows.values,
            kept=kept,
            position=position,
            labels=rows.labels,
            true_labels=rows.true_labels,
            timestamps=rows.timestamps,
            rejects=rejects,
            schema=schema,
        )

    def __len__(self) -> int:
        return len(self.values)

    def select_rows(self, indices: NDArray[np.intp]) -> Batch:
        """Return the rows at ``indices``, like ``numpy.take``. The position and the rejects are unchanged."""
        return replace(
            self,
            values=self.values[indices],
            kept=self.kept.take(indices),
            labels=None if self.labels is None else [self.labels[index] for index in indices.tolist()],
            true_labels=None if self.true_labels is None else self.true_labels.take(indices),
            timestamps=None if self.timestamps is None else self.timestamps[indices],
            output_mask=None if self.output_mask is None else self.output_mask[indices],
        )
