"""The state that a run commits, and resumes from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from marginstream.io.state.notes import EMPTY_NOTES, Notes
from marginstream.io.state.positions import SinkPosition, SourcePosition

if TYPE_CHECKING:
    from marginstream.cluster import Model


@dataclass(frozen=True)
class Checkpoint:
    """Everything that a run needs to resume. ``model`` is the running object, not a copy."""

    model: Model
    source: SourcePosition | None = None
    sink: SinkPosition | None = None
    notes: Notes = EMPTY_NOTES
