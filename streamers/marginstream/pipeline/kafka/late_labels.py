"""Lets the leader's model learn from the labels topic between two batches."""

import logging
import math
import time
from contextlib import closing

from marginstream.io.kafka.clients.protocols import LATEST, GroupOffsets, PartitionOffsets
from marginstream.io.kafka.clients.records import Records
from marginstream.io.kafka.interleave import Interleaver
from marginstream.io.kafka.label_parser import InvalidLabelError, parse_label_message
from marginstream.io.kafka.offsets import reset_invalid_offsets
from marginstream.io.kafka.outbox import Outbox
from marginstream.io.kafka.record_lookup import RecordLookup
from marginstream.io.kafka.topic_batch import RejectedMessage
from marginstream.io.state.manifest import Manifest
from marginstream.pipeline.kafka.reader import MAX_BATCH_RECORDS, BatchReader
from marginstream.pipeline.kafka.session import Session

# A label's record may need a fetch of its own, so the time for labels between two batches is limited.
_TIME_BUDGET_SECONDS = 0.05

log = logging.getLogger("marginstream")


class LateLabelLearner:
    """Reads the labels topic from the offsets in ``manifest``. Invalid labels go to ``outbox``."""

    def __init__(
        self, session: Session, reader: BatchReader, outbox: Outbox, manifest: Manifest | None
    ) -> None:
        self._session, self._reader, self._outbox = session, reader, outbox
        self._topic, self._label_field = session.topics.labels, session.job.read_options.label or "label"
        client, group = session.client, session.topics.group
        partitions = range(client.get_partition_count(self._topic))
        committed = session.membership.member.get_committed_offsets(self._topic, partitions)
        self._committed_offsets = dict.fromkeys(partitions, 0) | committed
        # Without committed offsets, this is not the topic to which the manifest's offsets refer.
        learned = manifest.label_offsets if manifest and any(committed.values()) else {}
        start_offsets = reset_invalid_offsets(
            client, self._topic, {partition: learned.get(partition, 0) for partition in partitions}
        )
        consumer = session.stack.enter_context(closing(client.create_consumer(group, self._topic)))
        self._lookup = session.stack.enter_context(closing(RecordLookup(client, group, session.topics.topic)))
        self._interleaver = Interleaver(consumer, start_offsets)
        self.message_count = 0
        """The messages read in this session, including tombstones and invalid labels."""

    def learn_labels(self) -> None:
        """Learn the available labels for a limited time, once the model has rows and a schema."""
        active = self._reader.active
        if not active.model.rows or not active.decoder.schema:
            return
        message_count, rejected = self._process_messages()
        for message in rejected:
            if message.offset >= self._committed_offsets[message.partition]:  # Not yet rejected by the group.
                log.warning("rejected %s", message.to_reject())
                self._outbox.add_reject(message)
        if message_count:
            self.message_count += message_count
            self._session.status.late_label_count += message_count - len(rejected)
            self._session.idle_timer.record_activity()

    def get_positions(self) -> PartitionOffsets:
        """Return the first offset that has not been learned in each partition of the labels topic."""
        return self._interleaver.get_positions()

    def get_offsets_to_commit(self) -> GroupOffsets:
        return {
            (self._topic, partition): max(offset, self._committed_offsets[partition])
            for partition, offset in self.get_positions().items()
        }

    def has_unread_labels(self) -> bool:
        """Ask the brokers whether any label remains. False while the model has no rows to label."""
        if not self._reader.active.model.rows:
            return False
        positions = self.get_positions()
        end_offsets = self._session.client.list_offsets(self._topic, positions, LATEST)
        return any(positions[partition] < end for partition, end in end_offsets.items())

    def _process_messages(self) -> tuple[int, list[RejectedMessage]]:
        """Return the count of messages read, and the invalid ones."""
        # In a backlog, a label waits until the input has reached the time at which it was written.
        input_interleaver = self._reader.interleaver
        is_backlog = sum(input_interleaver.get_lag().values()) > MAX_BATCH_RECORDS
        max_timestamp_ms = input_interleaver.stream_time_ms if is_backlog else math.inf
        self._interleaver.fetch_records(0)
        message_count, rejected = 0, []
        deadline = time.monotonic() + _TIME_BUDGET_SECONDS
        while time.monotonic() < deadline and len(
            message := self._interleaver.take_oldest(1, max_timestamp_ms)
        ):
            message_count += 1
            try:
                if message.value[0] is not None:
                    self._learn_label(message)
            except InvalidLabelError as error:
                rejected.append(RejectedMessage.from_record(self._topic, message, 0, str(error)))
        return message_count, rejected

    def _learn_label(self, message: Records) -> None:
        active = self._reader.active
        row = parse_label_message(message, self._label_field, active.decoder, self._lookup)
        try:
            active.model.learn_label(row.features, row.label)
        except ValueError as error:
            raise InvalidLabelError(str(error)) from None
