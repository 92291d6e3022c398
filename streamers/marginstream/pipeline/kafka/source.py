"""The run loop's source in a Kafka session."""

from collections.abc import Iterator

from marginstream.io.batch import Batch
from marginstream.io.kafka.clients.protocols import LATEST
from marginstream.io.kafka.clients.records import NO_RECORDS
from marginstream.pipeline.kafka.late_labels import LateLabelLearner
from marginstream.pipeline.kafka.reader import BatchReader
from marginstream.pipeline.kafka.session import Session


class TopicSource:
    """Yields the batches of ``reader``. Between them, it polls the group and updates the status's lag."""

    is_unbounded = True

    def __init__(self, session: Session, reader: BatchReader, labels: LateLabelLearner | None = None) -> None:
        self._session, self._reader, self._labels = session, reader, labels

    def read_batches(self) -> Iterator[Batch]:
        """Ends after ``--until-idle``. Raises `PartitionsRevokedError` at a rebalance."""
        session, reader = self._session, self._reader
        session.status.is_ready = True
        session.idle_timer.record_activity()
        while True:
            session.membership.poll_group()
            batch = reader.read_batch()
            lag = reader.interleaver.get_lag()
            session.status.lag = {partition: lag[partition] for partition in session.assigned_partitions}
            if batch is not None or reader.has_buffered_records():
                session.idle_timer.record_activity()
            elif session.idle_timer.check_expired(self._is_caught_up):
                return
            yield (
                reader.active.decoder.decode_batch(NO_RECORDS, evolve_schema=False)
                if batch is None
                else batch
            )

    def _is_caught_up(self) -> bool:
        """Ask the brokers whether all labels and all assigned partitions were read to their ends."""
        if self._labels and self._labels.has_unread_labels():
            return False
        session, partitions = self._session, self._session.assigned_partitions
        # A standby worker asks for partition 0, so that it too notices an outage.
        end_offsets = session.client.list_offsets(session.topics.topic, partitions or [0], LATEST)
        positions = self._reader.interleaver.get_positions()
        return all(positions[partition] >= end_offsets[partition] for partition in partitions)
