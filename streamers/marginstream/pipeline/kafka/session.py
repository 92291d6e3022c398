"""The resources of a session: one run of the loop, from the last commit to a rebalance, failure or stop."""

import threading
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from marginstream.io.kafka.clients.protocols import Client, Consumer, GroupMember
from marginstream.io.kafka.model_topic import ModelTopicReader
from marginstream.io.kafka.size_limits import SizeLimits
from marginstream.pipeline.kafka.idle_timer import IdleTimer
from marginstream.pipeline.kafka.job import Job
from marginstream.pipeline.kafka.membership import Membership
from marginstream.pipeline.worker_status import WorkerStatus


@dataclass(frozen=True)
class WorkerContext:
    """The state that outlives a session."""

    job: Job
    client: Client
    member: GroupMember
    stop_event: threading.Event
    status: WorkerStatus
    size_limits: SizeLimits = field(default_factory=SizeLimits)


class Session:
    """Opens the consumers of the input and the model topic. Closing ``stack`` closes them."""

    def __init__(self, context: WorkerContext, membership: Membership, stack: ExitStack) -> None:
        self.job, self.topics, self.client = context.job, context.job.topics, context.client
        self.status, self.size_limits = context.status, context.size_limits
        self.membership, self.stack = membership, stack
        self.assigned_partitions = sorted(membership.assignment.partitions)
        self.idle_timer = IdleTimer(self.job.until_idle)
        self.consumer: Consumer = stack.enter_context(
            closing(self.client.create_consumer(self.topics.group, self.topics.topic))
        )
        self.model_reader = stack.enter_context(
            closing(ModelTopicReader(self.client, self.topics, membership.poll_group_or_stop))
        )
