"""Keeps a worker in its consumer group during a session, and detects the end of its assignment."""

import threading
import time

from marginstream.io.kafka.clients.protocols import GroupMember, PartitionAssignment
from marginstream.pipeline.worker_status import WorkerStatus

# Often enough that a rebalance is not delayed, and seldom enough that the polls cost little.
_POLL_INTERVAL_SECONDS = 0.2


class PartitionsRevokedError(Exception):
    """A rebalance ended the session's assignment."""


class StopRequestedError(Exception):
    """The worker was asked to stop before it had anything to commit."""


class Membership:
    """The group membership of ``member`` for as long as it holds ``assignment``."""

    def __init__(
        self,
        member: GroupMember,
        assignment: PartitionAssignment,
        status: WorkerStatus,
        stop_event: threading.Event,
    ) -> None:
        self.member, self.assignment = member, assignment
        self._status, self._stop_event = status, stop_event
        self._polled_at = time.monotonic()

    def poll_group(self) -> None:
        """Run the group protocol if it is due, and raise `PartitionsRevokedError` after a rebalance."""
        if time.monotonic() - self._polled_at >= _POLL_INTERVAL_SECONDS:
            self.member.poll(0)
            self._polled_at = self._status.last_heartbeat = time.monotonic()
        if self.member.assignment is not self.assignment:
            raise PartitionsRevokedError

    def poll_group_or_stop(self) -> None:
        """`poll_group` for a wait before the first batch, where a stop raises `StopRequestedError`."""
        if self._stop_event.is_set():
            raise StopRequestedError
        self.poll_group()
