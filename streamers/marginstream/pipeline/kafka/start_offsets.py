"""Determines the offsets at which a session starts to produce results, and to learn."""

import logging

from marginstream.io.errors import InputError
from marginstream.io.kafka.clients.protocols import EARLIEST, PartitionOffsets
from marginstream.io.kafka.offsets import fetch_watermarks, find_offsets_at, reset_invalid_offsets
from marginstream.io.state.manifest import Manifest
from marginstream.pipeline.kafka.session import Session

# A larger gap between the model's offsets and the group's was skipped on purpose, and is not learned.
_MAX_RELEARNED_RECORDS = 2_000_000

log = logging.getLogger("marginstream")


def resolve_output_offsets(
    session: Session, partitions: range, committed: PartitionOffsets, *, has_model: bool
) -> PartitionOffsets:
    """Return the first offset that needs a result in each of ``partitions``.

    A group without ``committed`` offsets starts at ``--from``, and a new partition at its oldest record.
    """
    job, topic = session.job, session.topics.topic
    if not committed and has_model and job.start is None:
        raise InputError(
            f"the group {session.topics.group} has a model but its offsets have expired or were deleted; "
            "choose where to resume with --from earliest, --from latest or --from TIME"
        )
    offsets = committed
    if not committed:
        offsets = find_offsets_at(session.client, topic, partitions, job.parse_start_timestamp())
    elif len(committed) < len(partitions):
        offsets = session.client.list_offsets(topic, partitions, EARLIEST) | committed
    assigned = {partition: offsets[partition] for partition in session.assigned_partitions}
    return offsets | validate_committed_offsets(session, assigned)


def resolve_learning_offsets(
    session: Session, partitions: range, output_offsets: PartitionOffsets, manifest: Manifest | None
) -> PartitionOffsets:
    """Return the first offset to learn in each of ``partitions``: where the model of ``manifest`` stopped.

    That may be before ``output_offsets`` after a crash, or after them in a partition that a follower had.
    """
    offsets = output_offsets
    if manifest and not session.job.settings.frozen:
        learned = output_offsets | manifest.learned_offsets
        gap = sum(max(offset - learned[partition], 0) for partition, offset in output_offsets.items())
        if gap <= _MAX_RELEARNED_RECORDS:
            offsets = learned
    offsets = {partition: offsets[partition] for partition in partitions}
    return reset_invalid_offsets(session.client, session.topics.topic, offsets)


def validate_committed_offsets(session: Session, committed: PartitionOffsets) -> PartitionOffsets:
    """Return ``committed`` if every offset still exists in the input topic.

    One that is out of range raises `InputError`, or with ``--skip-lost`` becomes the log start offset.
    """
    if not committed:
        return {}
    topic, offsets = session.topics.topic, dict(committed)
    starts, ends = fetch_watermarks(session.client, topic, committed)
    for partition, offset in committed.items():
        if offset > ends[partition]:
            cause = f"the group is at offset {offset}, but the partition ends at {ends[partition]}"
        elif offset < starts[partition]:
            cause = f"offsets {offset} to {starts[partition] - 1} were deleted before they were read"
        else:
            continue
        if not session.job.skip_lost:
            raise InputError(
                f"{topic} partition {partition}: {cause}; --skip-lost resumes from its oldest record"
            )
        log.warning("%s partition %d: %s; resuming from its oldest record", topic, partition, cause)
        offsets[partition] = starts[partition]
    return offsets
