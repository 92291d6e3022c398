"""The unit of work that the run loop passes to a sink."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from marginstream.io.batch import Batch
from marginstream.io.schema.passthrough import add_result_columns

if TYPE_CHECKING:
    from marginstream.cluster.results import Assignment, Event

# Four decimals distinguish ten thousand levels of margin or novelty; further digits are noise.
SCORE_DECIMALS = 4


class TimestampedEvent(NamedTuple):
    event: Event
    timestamp: str | None
    """The ISO 8601 timestamp of the row at which the event occurred, if the stream has a time column."""


@dataclass(frozen=True)
class Results:
    """A batch, the model's assignment of each row, and the events since the last batch."""

    batch: Batch
    assignment: Assignment
    events: Sequence[TimestampedEvent]
    received_at: float
    """When the loop received the batch, by ``time.monotonic``."""

    def to_table(self, *, include_names: bool) -> pa.Table:
        """Return `Batch.kept` followed by ``cluster``, ``name`` (optional), ``margin`` and ``novelty``."""
        cluster, margin, novelty, names = self.assignment
        columns = {"cluster": pa.array(cluster)}
        if include_names:
            columns["name"] = _to_string_array([None] * len(cluster) if names is None else names)
        columns["margin"] = round_scores(margin)
        columns["novelty"] = round_scores(novelty)
        return add_result_columns(self.batch.kept, columns)


def round_scores(scores: np.ndarray) -> pa.Array:
    """Return margins or novelty scores as float64, rounded to `SCORE_DECIMALS`."""
    return pa.array(scores.astype(np.float64).round(SCORE_DECIMALS))


def _to_string_array(names: Sequence[object] | np.ndarray) -> pa.Array:
    try:
        return pa.array(names, pa.string())
    except pa.ArrowTypeError:  # A model that was given labels in Python may have names of any type.
        return pa.array([None if name is None else str(name) for name in names], pa.string())
