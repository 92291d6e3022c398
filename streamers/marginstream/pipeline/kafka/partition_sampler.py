"""Limits the rate at which the leader reads the followers' partitions."""

import numpy as np

from marginstream.io.kafka.clients.records import Records
from marginstream.io.kafka.interleave import Interleaver
from marginstream.io.kafka.offsets import find_offsets_at
from marginstream.pipeline.kafka.session import Session
from marginstream.pipeline.kafka.token_bucket import TokenBucket

# The followers' records are read at this rate in the long run: a tenth of a core with kafka-python.
_RECORDS_PER_SECOND = 20_000
_BURST_RECORDS = 200_000
# Reading is suspended when the budget no longer covers the smallest interval between two models.
_SUSPEND_BELOW_RECORDS = 250
# Reading resumes when the budget covers a time slice that is worth a seek in every partition.
_RESUME_AT_RECORDS = 10_000


class PartitionSampler:
    """Samples time slices of a busy topic, so that the model sees every partition in its true proportion.

    Between two slices, ``follower_partitions`` are suspended and the leader learns from no partition.
    """

    def __init__(self, session: Session, interleaver: Interleaver, follower_partitions: list[int]) -> None:
        self._session, self._interleaver = session, interleaver
        self._follower_partitions = follower_partitions
        self._budget = TokenBucket(_RECORDS_PER_SECOND, _BURST_RECORDS)
        self.is_suspended = False

    def update_sampling(self, records: Records) -> None:
        """Charge the budget for the ``records`` just read, and suspend or resume the partitions."""
        if not self._follower_partitions:
            return
        if not self.is_suspended:
            self._charge_budget(records)
        elif self._budget.get_balance() >= _RESUME_AT_RECORDS:
            self._resume_at_stream_time()

    def _charge_budget(self, records: Records) -> None:
        record_count = int(np.isin(records.partition, self._follower_partitions).sum())
        # The balance stops at 0: any further records were read while the leader had no work of its own.
        self._budget.consume_tokens(min(record_count, self._budget.get_balance()))
        is_exhausted = self._budget.get_balance() < _SUSPEND_BELOW_RECORDS
        if is_exhausted and self._interleaver.count_buffered_records(self._session.assigned_partitions):
            self._interleaver.suspend_partitions(self._follower_partitions)
            self.is_suspended = True

    def _resume_at_stream_time(self) -> None:
        client, topic = self._session.client, self._session.topics.topic
        offsets = find_offsets_at(client, topic, self._follower_partitions, self._interleaver.stream_time_ms)
        self._interleaver.resume_partitions(offsets)
        self.is_suspended = False
