"""The order of a Kafka commit. No other module of the worker produces a message or commits an offset.

A commit writes the new models, then the output (results, rejects and events), then the group's offsets. So no
offset is committed without its results, and no result without the model that it requires. After any failure
the session ends, and the next one resumes from the last commit.
"""

from collections.abc import Sequence

from marginstream.io.kafka.clients.errors import MessageTooLargeError
from marginstream.io.kafka.clients.protocols import GroupOffsets, PartitionAssignment
from marginstream.io.kafka.outbox import MessageBatch, PendingOutput
from marginstream.io.kafka.size_limits import get_record_size
from marginstream.io.protocols import Progress
from marginstream.pipeline.kafka.late_labels import LateLabelLearner
from marginstream.pipeline.kafka.model_publisher import ModelPublisher
from marginstream.pipeline.kafka.reader import BatchReader
from marginstream.pipeline.kafka.session import WorkerContext
from marginstream.pipeline.worker_status import WorkerStatus


class TopicCommitter:
    """The run loop's committer: collects the models and offsets that belong to the sink's output."""

    def __init__(
        self,
        writer: CommitWriter,
        status: WorkerStatus,
        reader: BatchReader,
        publisher: ModelPublisher | None = None,
        labels: LateLabelLearner | None = None,
    ) -> None:
        self._writer, self._status = writer, status
        self._reader, self._publisher, self._labels = reader, publisher, labels

    def commit(self, progress: Progress, output: PendingOutput) -> None:
        models: list[MessageBatch] = []
        if self._publisher:
            self._publisher.publish_if_due(is_final=progress.is_final)
            models = self._publisher.take_messages()
        offsets = self._reader.get_offsets_to_commit()
        if self._labels:
            offsets |= self._labels.get_offsets_to_commit()
        self._writer.write_commit(models, output.messages, offsets)
        self._status.tombstone_count += output.tombstone_count


class CommitWriter:
    """Owns the producer of a session with a non-empty ``assignment``."""

    def __init__(self, context: WorkerContext, assignment: PartitionAssignment) -> None:
        self._member, self._assignment, self._size_limits = context.member, assignment, context.size_limits
        topics = context.job.topics
        self._is_transactional = not topics.at_least_once
        # The id names a partition, so that its next owner aborts a crashed owner's transaction at once.
        transactional_id = f"{topics.transactional_prefix}{min(assignment.partitions)}"
        self._producer = context.client.create_producer(
            transactional_id if self._is_transactional else None, self._size_limits.batch_bytes
        )
        self._committed_offsets: GroupOffsets = {}

    def write_commit(
        self, models: Sequence[MessageBatch], outputs: Sequence[MessageBatch], offsets: GroupOffsets
    ) -> None:
        """Commit, unless nothing is new. Unchanged ``offsets`` are sent too: they fence a replaced worker."""
        if not models and not outputs and offsets == self._committed_offsets:
            return
        try:
            if self._is_transactional:
                self._commit_exactly_once(models, outputs, offsets)
            else:
                self._commit_at_least_once(models, outputs, offsets)
        except MessageTooLargeError:
            self._size_limits.reduce_limits(_find_largest_record_size(outputs))
            raise
        self._committed_offsets = offsets

    def _commit_exactly_once(
        self, models: Sequence[MessageBatch], outputs: Sequence[MessageBatch], offsets: GroupOffsets
    ) -> None:
        self._producer.begin_transaction()
        self._send_messages(models)
        self._send_messages(outputs)
        self._producer.commit_transaction(offsets, self._assignment)

    def _commit_at_least_once(
        self, models: Sequence[MessageBatch], outputs: Sequence[MessageBatch], offsets: GroupOffsets
    ) -> None:
        if models:
            if self._committed_offsets:
                # Repeating the last offsets fails for a replaced leader, before it can publish a model.
                self._member.commit_offsets(self._committed_offsets)
            self._send_messages(models)
            self._producer.flush()
        if outputs:
            self._send_messages(outputs)
            self._producer.flush()
        self._member.commit_offsets(offsets)

    def _send_messages(self, batches: Sequence[MessageBatch]) -> None:
        for batch in batches:
            self._producer.send(*batch)

    def close(self) -> None:
        self._producer.close()


def _find_largest_record_size(batches: Sequence[MessageBatch]) -> int:
    sizes = (max(map(get_record_size, batch.keys, batch.values, strict=False)) for batch in batches)
    return max(sizes, default=0)
