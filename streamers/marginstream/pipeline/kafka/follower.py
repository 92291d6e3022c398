"""The follower's reader. A follower lacks partition 0, and assigns clusters with the leader's models."""

import math
import time

from marginstream.io.kafka.clients.protocols import GroupOffsets, PartitionOffsets
from marginstream.io.kafka.clients.records import NO_RECORDS, Records
from marginstream.io.kafka.interleave import Interleaver
from marginstream.io.kafka.model_topic import PublishedModel
from marginstream.io.kafka.topic_batch import TopicBatch
from marginstream.io.state.manifest import Manifest
from marginstream.io.state.positions import SourcePosition
from marginstream.pipeline.kafka.initial_model import ActiveModel, can_resume_from, restore_model
from marginstream.pipeline.kafka.reader import FETCH_DURATION_SECONDS, MAX_BATCH_RECORDS
from marginstream.pipeline.kafka.session import Session
from marginstream.pipeline.kafka.start_offsets import validate_committed_offsets

# Bounds a model's staleness: a follower pauses when it has run ahead of the newest model for this long.
_MAX_LOOKAHEAD_SECONDS = 30.0
# About the time that a new leader needs for its first commit.
_OFFSET_RETRY_SECONDS = 0.2
_MAX_OFFSET = 1 << 62


class FollowerReader:
    """Pairs each record with the first published model that has learned it.

    Construction blocks until the leader has committed this worker's start offsets and published a model.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        offsets = validate_committed_offsets(session, _wait_for_committed_offsets(session))
        session.status.is_ready = True
        self._published = _find_first_model(session, _wait_for_model(session), offsets)
        """The model that applies to the next records. It is deserialized at the end of `read_batch`."""
        self.active, self._decoder_position = self._deserialize_model()
        session.status.model_version = self._published.manifest.version
        self._lookahead_started_at = math.inf
        self.interleaver = Interleaver(session.consumer, offsets)

    def read_batch(self) -> TopicBatch | None:
        records = self._take_records()
        if not len(records):
            self.interleaver.fetch_records(FETCH_DURATION_SECONDS)
            records = self._take_records()
        if self._published.manifest.version != self._session.status.model_version:
            self._activate_model()
        return self.active.decoder.decode_batch(records, evolve_schema=False) if len(records) else None

    def has_buffered_records(self) -> bool:
        return self.interleaver.count_buffered_records() > 0

    def get_offsets_to_commit(self) -> GroupOffsets:
        topic = self._session.topics.topic
        return {(topic, partition): offset for partition, offset in self.interleaver.get_positions().items()}

    def _deserialize_model(self) -> tuple[ActiveModel, SourcePosition | None]:
        checkpoint = self._published.load_checkpoint()
        origin = f"the model on {self._published.topic}"
        return restore_model(self._session.job, checkpoint, origin), checkpoint.source

    def _activate_model(self) -> None:
        """Switch to the published model. The decoder is replaced only if the saved schema has changed."""
        restored, position = self._deserialize_model()
        self.active.model = restored.model
        if position != self._decoder_position:
            self.active.decoder, self._decoder_position = restored.decoder, position
        self._session.status.model_version = self._published.manifest.version

    def _take_records(self) -> Records:
        """Advance to the first model that has learned an unread record, and take those it may label."""
        positions, is_frozen = self.interleaver.get_positions(), self._session.job.settings.frozen
        while not (learned_ends := _find_learned_ends(self._published.manifest, positions)):
            if not (newer := self._session.model_reader.read_next()):
                break
            self._published, self._lookahead_started_at = newer, math.inf
        if learned_ends and not is_frozen:
            return self.interleaver.take_before_offsets(learned_ends, MAX_BATCH_RECORDS)
        if not (self._can_look_ahead(positions) or is_frozen):
            return NO_RECORDS
        end_offsets = dict.fromkeys(self._session.assigned_partitions, _MAX_OFFSET)
        records = self.interleaver.take_before_offsets(end_offsets, MAX_BATCH_RECORDS)
        if len(records):
            self._lookahead_started_at = min(self._lookahead_started_at, time.monotonic())
        return records

    def _can_look_ahead(self, positions: PartitionOffsets) -> bool:
        """Whether the model may label records that it has not learned: it is the newest, and not stale."""
        manifest = self._published.manifest
        unlearned_count = sum(
            positions[partition] + lag - manifest.learned_offsets.get(partition, 0)
            for partition, lag in self.interleaver.get_lag().items()
        )
        return (
            self._session.model_reader.is_at_end
            and unlearned_count <= manifest.max_lookahead_records
            and time.monotonic() - self._lookahead_started_at < _MAX_LOOKAHEAD_SECONDS
        )


def _wait_for_committed_offsets(session: Session) -> PartitionOffsets:
    """Block until every assigned partition has an offset. The leader commits the start of a new one."""
    partitions, member = session.assigned_partitions, session.membership.member
    if not partitions:
        return {}
    while len(committed := member.get_committed_offsets(session.topics.topic, partitions)) < len(partitions):
        session.membership.poll_group_or_stop()
        time.sleep(_OFFSET_RETRY_SECONDS)
    return committed


def _wait_for_model(session: Session) -> PublishedModel:
    """Block until the model topic has a model to resume from, and return the newest."""
    newest = session.model_reader.find_newest()
    while newest is None or not can_resume_from(session.job, newest):
        session.membership.poll_group_or_stop()
        newest = session.model_reader.read_next(FETCH_DURATION_SECONDS)
    return newest


def _find_first_model(session: Session, newest: PublishedModel, offsets: PartitionOffsets) -> PublishedModel:
    """Return the oldest model that has learned a record at ``offsets``, or ``newest`` if there is none."""

    def is_too_old(manifest: Manifest) -> bool:
        is_superseded = manifest.initial_model_id != newest.manifest.initial_model_id
        return is_superseded or not _find_learned_ends(manifest, offsets)

    if is_too_old(newest.manifest) or session.job.settings.frozen:
        return newest
    session.model_reader.find_newest(is_too_old)  # Positions the reader after that model.
    while True:
        session.membership.poll_group_or_stop()
        model = session.model_reader.read_next(FETCH_DURATION_SECONDS)
        if model and not is_too_old(model.manifest):
            return model
        if session.model_reader.is_at_end:
            return newest


def _find_learned_ends(manifest: Manifest, positions: PartitionOffsets) -> PartitionOffsets:
    """Return the model's learned offset for each partition in which that is beyond ``positions``."""
    return {
        partition: manifest.learned_offsets[partition]
        for partition, offset in positions.items()
        if offset < manifest.learned_offsets.get(partition, 0)
    }
