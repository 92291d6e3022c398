"""The leader's reader. The leader owns partition 0, and is the only worker that learns."""

import numpy as np
from numpy.typing import NDArray

from marginstream.io.kafka.clients.protocols import GroupOffsets, PartitionOffsets
from marginstream.io.kafka.clients.records import Records
from marginstream.io.kafka.interleave import Interleaver
from marginstream.io.kafka.topic_batch import TopicBatch
from marginstream.pipeline.kafka.initial_model import ActiveModel
from marginstream.pipeline.kafka.model_budget import ModelBudget
from marginstream.pipeline.kafka.partition_sampler import PartitionSampler
from marginstream.pipeline.kafka.reader import FETCH_DURATION_SECONDS, MAX_BATCH_RECORDS
from marginstream.pipeline.kafka.schema_sampler import SchemaSampler
from marginstream.pipeline.kafka.session import Session


class LeaderReader:
    """Reads all partitions in timestamp order to learn from them, and outputs only the assigned ones.

    Parameters
    ----------
    output_offsets
        By partition, the first record without a committed result. Earlier ones are only learned.
    learning_offsets
        For every partition of the topic, the first record that the model has not learned. Earlier ones only
        get a result.
    budget
        A batch is no larger than its interval, so that the followers get a model for each interval.
    """

    def __init__(
        self,
        session: Session,
        active: ActiveModel,
        output_offsets: PartitionOffsets,
        learning_offsets: PartitionOffsets,
        budget: ModelBudget,
    ) -> None:
        self.active, self.learning_offsets = active, learning_offsets
        self._output_offsets, self._budget = output_offsets, budget
        self._topic, self._assigned = session.topics.topic, session.assigned_partitions
        self._is_frozen = session.job.settings.frozen
        self.follower_partitions = [] if self._is_frozen else sorted(learning_offsets.keys() - self._assigned)
        """The other workers' partitions that this one reads."""
        start_offsets = {
            partition: min(learning_offsets[partition], output_offsets[partition])
            for partition in self._assigned
        }
        start_offsets |= {partition: learning_offsets[partition] for partition in self.follower_partitions}
        self.interleaver = Interleaver(session.consumer, start_offsets)
        self._schema_sampler = SchemaSampler(session.job.until_idle)
        self._partition_sampler = PartitionSampler(session, self.interleaver, self.follower_partitions)
        self.is_learning = False
        """Whether the model should learn from the last batch."""

    def read_batch(self) -> TopicBatch | None:
        learned_ends = self._find_learned_ends()
        records = self._take_records(learned_ends)
        if not len(records):
            self.interleaver.fetch_records(FETCH_DURATION_SECONDS)
            records = self._take_records(learned_ends)
        decoder = self.active.decoder
        if decoder.schema is None:
            has_lag = any(self.interleaver.get_lag().values())
            records = self._schema_sampler.add_records(records, decoder, has_lag=has_lag)
            if not len(records):
                return None
        self.is_learning = not (learned_ends or self._partition_sampler.is_suspended or self._is_frozen)
        batch = None
        if len(records):
            output_mask = self._compute_output_mask(records)
            batch = decoder.decode_batch(records, output_mask, evolve_schema=self.is_learning)
        self._partition_sampler.update_sampling(records)
        return batch

    def has_buffered_records(self) -> bool:
        return self.interleaver.count_buffered_records() > 0 or self._schema_sampler.record_count > 0

    def get_positions(self) -> PartitionOffsets:
        """Return the first offset that is not yet in a batch, for each partition that the leader reads."""
        return self.interleaver.get_positions() | self._schema_sampler.get_first_offsets()

    def get_offsets_to_commit(self) -> GroupOffsets:
        positions = self.get_positions()
        return {
            (self._topic, partition): max(positions[partition], self._output_offsets[partition])
            for partition in self._assigned
        }

    def _find_learned_ends(self) -> PartitionOffsets:
        """Return the learning offset of each assigned partition whose position is still before it.

        A previous leader learned those records from a follower's partition, so they need only their results.
        """
        positions = self.interleaver.get_positions()
        return {
            partition: self.learning_offsets[partition]
            for partition in self._assigned
            if positions[partition] < self.learning_offsets[partition]
        }

    def _take_records(self, learned_ends: PartitionOffsets) -> Records:
        if learned_ends:
            return self.interleaver.take_before_offsets(learned_ends, MAX_BATCH_RECORDS)
        if self.follower_partitions:
            return self.interleaver.take_oldest(min(self._budget.interval_records, MAX_BATCH_RECORDS))
        return self.interleaver.take_oldest(MAX_BATCH_RECORDS)

    def _compute_output_mask(self, records: Records) -> NDArray[np.bool_] | None:
        """Mark the records that are in an assigned partition and have no committed result. None means all."""
        first_offsets = np.full(len(self.learning_offsets), np.iinfo(np.int64).max)
        first_offsets[self._assigned] = [self._output_offsets[partition] for partition in self._assigned]
        mask = records.offset >= first_offsets[records.partition]
        return None if mask.all() else mask
