"""The manifest that follows each model on a Kafka model topic."""

from typing import Annotated

import msgspec

from marginstream.io.state.structs import SavedStruct


class ModelEntry(SavedStruct, frozen=True):
    """One model on the topic."""

    version: int
    """The ``model_version`` of its results, counted from 1."""
    saved_at: float
    """Seconds since the Unix epoch."""
    row_count: int
    chunk_count: int


class Manifest(SavedStruct, frozen=True):
    retained_models: Annotated[list[ModelEntry], msgspec.Meta(min_length=1)]
    """The models on the topic, oldest first. The last is this manifest's model."""
    sha256: str
    """The hex digest of the model's concatenated chunks."""
    learned_offsets: dict[int, int]
    """By input partition, the offset of the first record that the model has not passed."""
    label_offsets: dict[int, int]
    """The same for the topic of labels."""
    max_lookahead_records: int
    """How many records a follower may label beyond ``learned_offsets``."""
    initial_model_id: str
    """The last ``--from-model`` that the group applied: a version, a file's SHA-256, or empty."""

    @property
    def version(self) -> int:
        return self.retained_models[-1].version
