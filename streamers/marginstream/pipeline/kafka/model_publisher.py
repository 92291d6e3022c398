"""Decides when the leader publishes its model, and buffers the model's messages for the next commit."""

import time

from marginstream import io
from marginstream.io.kafka.clients.protocols import PartitionOffsets
from marginstream.io.kafka.model_messages import encode_model_messages
from marginstream.io.kafka.model_topic import PublishedModel
from marginstream.io.kafka.outbox import MessageBatch
from marginstream.pipeline.kafka.initial_model import can_resume_from
from marginstream.pipeline.kafka.late_labels import LateLabelLearner
from marginstream.pipeline.kafka.leader import LeaderReader
from marginstream.pipeline.kafka.model_budget import ModelBudget
from marginstream.pipeline.kafka.session import Session

# Bounds the work that a crash repeats: the records since the last published model are learned again.
_PUBLISH_INTERVAL_SECONDS = 5.0
# A follower may run ahead of the newest model by this many intervals, so it need not wait for the next one.
_LOOKAHEAD_INTERVALS = 2


class ModelPublisher:
    """Publishes the model of ``reader`` as the versions after ``newest``, and sets the status's version."""

    def __init__(
        self,
        session: Session,
        reader: LeaderReader,
        labels: LateLabelLearner | None,
        newest: PublishedModel | None,
        budget: ModelBudget,
    ) -> None:
        self._session, self._reader, self._labels, self._budget = session, reader, labels, budget
        self._messages: list[MessageBatch] = []
        self._manifest = newest.manifest if newest else None
        # The state at the last publication, or at the start of the session.
        self._is_published = can_resume_from(session.job, newest)
        self._published_id_version = reader.active.model.id_version
        self._published_schema = reader.active.decoder.schema
        self._published_offsets = reader.learning_offsets
        self._published_label_count = 0
        session.status.model_version = self._manifest.version if self._manifest else 0

    def publish_if_required(self, results: io.Results) -> None:
        """Publish if ``results`` must not be committed without the model, or the followers need a new one.

        Otherwise a crash could restore a model that lacks an event, id or feature that the output shows.
        """
        active = self._reader.active
        if (
            results.events
            or active.model.id_version != self._published_id_version
            or not self._is_published
            or active.decoder.schema is not self._published_schema
            or (
                self._reader.follower_partitions
                and self._count_new_records() >= self._budget.interval_records
            )
        ):
            self._publish_model()

    def publish_if_due(self, *, is_final: bool) -> None:
        """Publish what the model has learned since the last publication, periodically and at the end."""
        is_due = is_final or time.monotonic() - self._budget.published_at >= _PUBLISH_INTERVAL_SECONDS
        has_new_labels = self._labels is not None and self._labels.message_count > self._published_label_count
        if is_due and (has_new_labels or self._count_new_records()) and not self._session.job.settings.frozen:
            self._publish_model()

    def take_messages(self) -> list[MessageBatch]:
        """Return the messages of the models that were published since the last call."""
        messages, self._messages = self._messages, []
        return messages

    def _count_new_records(self) -> int:
        """Count the input offsets that the reader has passed since the last publication."""
        positions = self._reader.get_positions().items()
        return sum(max(offset - self._published_offsets[partition], 0) for partition, offset in positions)

    def _publish_model(self) -> None:
        model, decoder = self._reader.active.model, self._reader.active.decoder
        if not model.rows or decoder.schema is None:
            return
        session, previous = self._session, self._manifest
        data = io.to_bytes(io.Checkpoint(model, decoder.to_position()))
        self._budget.record_publication(len(data), self._count_new_records())
        self._published_offsets = self._published_offsets | {
            partition: max(offset, self._published_offsets[partition])
            for partition, offset in self._reader.get_positions().items()
        }
        self._manifest, messages = encode_model_messages(
            data,
            model.rows,
            previous.retained_models if previous else [],
            session.size_limits.chunk_bytes,
            learned_offsets=self._published_offsets,
            label_offsets=self._get_label_offsets(),
            max_lookahead_records=_LOOKAHEAD_INTERVALS * self._budget.interval_records,
            initial_model_id=session.job.initial_model_id or (previous.initial_model_id if previous else ""),
        )
        keys, values = zip(*messages, strict=True)
        self._messages.append(MessageBatch(session.topics.model_topic, 0, keys, values))
        self._is_published = True
        self._published_id_version, self._published_schema = model.id_version, decoder.schema
        self._published_label_count = self._labels.message_count if self._labels else 0
        session.status.model_version = self._manifest.version

    def _get_label_offsets(self) -> PartitionOffsets:
        """A run without ``--labels`` passes on the previous manifest's offsets."""
        if self._labels:
            return self._labels.get_positions()
        return self._manifest.label_offsets if self._manifest else {}
