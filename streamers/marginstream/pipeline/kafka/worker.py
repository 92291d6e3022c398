"""Runs one session per partition assignment, and starts a new one after a rebalance or a retriable error."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

from marginstream.io.errors import InputError
from marginstream.io.kafka.acls import create_missing_acl_error
from marginstream.io.kafka.clients.errors import (
    AuthorizationError,
    MessageTooLargeError,
    RetriableError,
    TransactionsUnsupportedError,
)
from marginstream.io.kafka.clients.factory import create_client
from marginstream.io.kafka.clients.protocols import PartitionAssignment
from marginstream.io.kafka.provisioning import provision_topics
from marginstream.pipeline.kafka.assembly import build_follower_loop, build_leader_loop, open_output
from marginstream.pipeline.kafka.job import Job
from marginstream.pipeline.kafka.membership import Membership, PartitionsRevokedError, StopRequestedError
from marginstream.pipeline.kafka.session import Session, WorkerContext
from marginstream.pipeline.observers.base import Observer
from marginstream.pipeline.worker_status import WorkerStatus

# Results become visible to read_committed consumers this often.
_COMMIT_INTERVAL_SECONDS = 0.1
# Outside a session, a stop request is noticed within this time.
_GROUP_POLL_TIMEOUT_SECONDS = 0.2
# The backoff doubles: a short fault costs little time, and a long outage few requests.
_MIN_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 0.2, 3.0
# A lasting failure is logged this often, and not at every retry.
_WARNING_INTERVAL_SECONDS = 30.0

log = logging.getLogger("marginstream")


def run_worker(
    job: Job, observers: Sequence[Observer], stop_event: threading.Event, status: WorkerStatus
) -> None:
    """Process the topic until ``stop_event`` is set or ``--until-idle`` expires, and update ``status``."""
    job.validate_resources()
    try:
        with closing(create_client(job.connection)) as client:
            provision_topics(client, job.topics)
            member = client.create_group_member(job.topics.group, job.topics.topic)
            with closing(member), suppress(StopRequestedError):
                _Worker(WorkerContext(job, client, member, stop_event, status), observers).run_sessions()
    except AuthorizationError as error:
        raise create_missing_acl_error(job.topics, error) from None
    except TransactionsUnsupportedError as error:
        raise InputError(
            f"this cluster does not support transactions ({error}); pass --at-least-once"
        ) from None
    finally:
        status.is_ready = False


class _Worker:
    def __init__(self, context: WorkerContext, observers: Sequence[Observer]) -> None:
        self._context, self._observers = context, observers
        self._logged_assignment: PartitionAssignment | None = None
        self._backoff_seconds = _MIN_BACKOFF_SECONDS
        self._warned_at: float | None = None

    def run_sessions(self) -> None:
        """Run sessions until one ends normally. A failed one loses only its uncommitted work."""
        while True:
            try:
                with ExitStack() as stack:
                    try:
                        return self._run_session(self._wait_for_assignment(), stack)
                    except PartitionsRevokedError:
                        # Rejoin before the session's clients close, since the whole group waits for it.
                        self._wait_for_assignment()
            except MessageTooLargeError:
                pass  # The size limits were reduced, so the next session sends smaller messages.
            except RetriableError as error:
                self._back_off(error)
            self._context.status.restart_count += 1

    def _run_session(self, assignment: PartitionAssignment, stack: ExitStack) -> None:
        context, is_leader = self._context, 0 in assignment.partitions
        membership = Membership(context.member, assignment, context.status, context.stop_event)
        output = open_output(context, assignment, stack) if assignment.partitions else None
        session = Session(context, membership, stack)
        context.status.role = "leader" if is_leader else "follower" if assignment.partitions else "standby"
        self._log_assignment(assignment)
        loop = (
            build_leader_loop(session, output)
            if output and is_leader
            else build_follower_loop(session, output)
        )
        replace(
            loop,
            observers=self._observers,
            commit_interval_seconds=_COMMIT_INTERVAL_SECONDS,
            stop_event=context.stop_event,
        ).run()

    def _log_assignment(self, assignment: PartitionAssignment) -> None:
        """Log the role and the partitions, if they are new or a failure was logged."""
        if assignment is not self._logged_assignment or self._warned_at is not None:
            topic, role = self._context.job.topics.topic, self._context.status.role
            partitions = ", ".join(map(str, sorted(assignment.partitions))) or "none"
            log.info("Reading %s as %s; partitions: %s", topic, role, partitions)
        self._logged_assignment = assignment

    def _wait_for_assignment(self) -> PartitionAssignment:
        """Poll the group until the member has an assignment, or raise `StopRequestedError`."""
        member, status, stop_event = self._context.member, self._context.status, self._context.stop_event
        if member.assignment is None:
            status.role, status.is_ready, status.lag = "joining", False, {}
        while (assignment := member.assignment) is None and not stop_event.is_set():
            member.poll(_GROUP_POLL_TIMEOUT_SECONDS)
            status.last_heartbeat = time.monotonic()
        if assignment is None or stop_event.is_set():
            raise StopRequestedError
        return assignment

    def _back_off(self, error: RetriableError) -> None:
        """Log ``error`` and wait, while staying in the group. The worker buffers no records meanwhile."""
        context, now = self._context, time.monotonic()
        if context.status.is_ready:  # The last session had started, so this is a new failure.
            self._backoff_seconds, self._warned_at = _MIN_BACKOFF_SECONDS, None
        context.status.is_ready, context.status.last_heartbeat = False, now
        if self._warned_at is None or now - self._warned_at > _WARNING_INTERVAL_SECONDS:
            log.warning("%s; retrying from the last commit", str(error).rstrip("."))
            self._warned_at = now
        while time.monotonic() < now + self._backoff_seconds and not context.stop_event.is_set():
            try:
                context.member.poll(_GROUP_POLL_TIMEOUT_SECONDS)
            except RetriableError:
                time.sleep(_GROUP_POLL_TIMEOUT_SECONDS)
        self._backoff_seconds = min(2 * self._backoff_seconds, _MAX_BACKOFF_SECONDS)
