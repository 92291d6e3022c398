"""Builds the run loop of a session from its parts, for a leader or a follower."""

from __future__ import annotations

from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, NamedTuple

from marginstream.io.kafka.clients.protocols import PartitionAssignment
from marginstream.io.kafka.outbox import Outbox, PendingOutput
from marginstream.pipeline.kafka.commit import CommitWriter, TopicCommitter
from marginstream.pipeline.kafka.follower import FollowerReader
from marginstream.pipeline.kafka.initial_model import load_initial_model
from marginstream.pipeline.kafka.late_labels import LateLabelLearner
from marginstream.pipeline.kafka.leader import LeaderReader
from marginstream.pipeline.kafka.model_budget import ModelBudget
from marginstream.pipeline.kafka.model_publisher import ModelPublisher
from marginstream.pipeline.kafka.session import Session, WorkerContext
from marginstream.pipeline.kafka.sink import TopicSink
from marginstream.pipeline.kafka.source import TopicSource
from marginstream.pipeline.kafka.start_offsets import resolve_learning_offsets, resolve_output_offsets
from marginstream.pipeline.loop import Loop

if TYPE_CHECKING:
    from marginstream.cluster import Model


class SessionOutput(NamedTuple):
    outbox: Outbox
    writer: CommitWriter


def open_output(context: WorkerContext, assignment: PartitionAssignment, stack: ExitStack) -> SessionOutput:
    """Create the producer. Call this before reading offsets or models: it fences the previous owner."""
    job = context.job
    partition_count = context.client.get_partition_count(job.topics.output)
    if not partition_count:
        raise RuntimeError(f"the topic {job.topics.output} was deleted")
    outbox = Outbox(job.topics, partition_count, context.size_limits, include_names=job.include_names)
    return SessionOutput(outbox, stack.enter_context(closing(CommitWriter(context, assignment))))


def build_leader_loop(session: Session, output: SessionOutput) -> Loop[PendingOutput]:
    """Restore the group's model and offsets, and commit a start offset for each partition without one."""
    topic = session.topics.topic
    partitions = range(session.client.get_partition_count(topic))
    committed = session.membership.member.get_committed_offsets(topic, partitions)
    newest = session.model_reader.find_newest()
    manifest = newest.manifest if newest else None
    active = load_initial_model(session.job, session.model_reader, newest)

    output_offsets = resolve_output_offsets(session, partitions, committed, has_model=newest is not None)
    # This includes the followers' new partitions, so that --from resolves to one moment for all workers.
    start_offsets = {
        (topic, partition): offset
        for partition, offset in output_offsets.items()
        if partition in session.assigned_partitions or partition not in committed
    }
    output.writer.write_commit([], [], start_offsets)
    learning_offsets = resolve_learning_offsets(session, partitions, output_offsets, manifest)

    budget = ModelBudget()
    reader = LeaderReader(session, active, output_offsets, learning_offsets, budget)
    labels = LateLabelLearner(session, reader, output.outbox, manifest) if session.topics.labels else None
    publisher = ModelPublisher(session, reader, labels, newest, budget)

    def update_model() -> Model:
        if labels:
            labels.learn_labels()
        return active.model

    return Loop(
        active.model,
        TopicSource(session, reader, labels),
        TopicSink(output.outbox, session.status, publisher),
        TopicCommitter(output.writer, session.status, reader, publisher, labels),
        update_model=update_model,
        should_learn=lambda: reader.is_learning,
    )


def build_follower_loop(session: Session, output: SessionOutput | None) -> Loop[PendingOutput]:
    """Wait for the leader's offsets and model. A standby worker has no partitions, and so no ``output``."""
    reader = FollowerReader(session)
    return Loop(
        reader.active.model,
        TopicSource(session, reader),
        TopicSink(output.outbox, session.status) if output else None,
        TopicCommitter(output.writer, session.status, reader) if output else None,
        update_model=lambda: reader.active.model,
        should_learn=lambda: False,
    )
