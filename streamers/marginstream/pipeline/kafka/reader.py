"""The interface of the leader's and the follower's readers of the input topic."""

from typing import Protocol

from marginstream.io.kafka.clients.protocols import GroupOffsets
from marginstream.io.kafka.interleave import Interleaver
from marginstream.io.kafka.topic_batch import TopicBatch
from marginstream.pipeline.kafka.initial_model import ActiveModel

# Without a backlog, records are collected for this long to amortize a batch's fixed costs.
FETCH_DURATION_SECONDS = 0.025
# A batch of this size takes a tenth of a second with kafka-python, the slower client.
MAX_BATCH_RECORDS = 8192


class BatchReader(Protocol):
    active: ActiveModel
    """The model and the decoder for the batch that `read_batch` last returned."""
    interleaver: Interleaver

    def read_batch(self) -> TopicBatch | None:
        """Return the next batch, or None if no record is ready after one fetch."""

    def has_buffered_records(self) -> bool:
        """Whether any record was fetched and is not yet in a batch."""

    def get_offsets_to_commit(self) -> GroupOffsets:
        """Return the offsets that the group may commit with the output of all batches so far."""
