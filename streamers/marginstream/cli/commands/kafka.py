"""``marginstream kafka``."""

from __future__ import annotations

import argparse
import gc
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from marginstream.cli import kafka_options, options
from marginstream.cli.logging_setup import escape_control_characters, log

if TYPE_CHECKING:
    from marginstream.io.kafka.topics import Topics
    from marginstream.pipeline.kafka.dry_run import DryRunReport

# Less than the ten seconds after which Docker kills a container.
_STOP_TIMEOUT_SECONDS = 8.0
# Enough to show the causes of the rejects.
_MAX_EXAMPLE_REJECTS = 5
# More objects than a batch of messages, which the garbage collector would otherwise scan repeatedly.
_GC_THRESHOLD_OBJECTS = 100_000


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("topic", metavar="TOPIC", help="a topic of JSON or Avro records")
    add = parser.add_argument_group("topics").add_argument
    kafka_options.add_group_options(add)
    add("-o", "--output", metavar="TOPIC", help="where results go (default: TOPIC.clusters)")
    add("--rejected", metavar="TOPIC", help="where invalid records go (default: TOPIC.rejected)")
    add("--events", metavar="TOPIC", help="where drift and cluster events go (default: TOPIC.events)")
    add("--labels", metavar="TOPIC", help="learn from the labels that arrive on this topic")
    add("--schema-registry", metavar="URL", help="read Avro records with this registry's schemas")
    add = parser.add_argument_group("starting and stopping").add_argument
    add(
        "--from",
        dest="start",
        metavar="WHERE",
        help="a new group's start: earliest (default), latest or a time",
    )
    add("--from-model", metavar="N|PATH", help="start from a retained model version, or from saved state")
    add("--skip-lost", action="store_true", help="continue although retention deleted unread records")
    add("--until-idle", type=float, metavar="SECONDS", help="stop when no record has arrived for this long")
    add("--dry-run", action="store_true", help="write nothing; show features, results, topics and ACLs")
    add("--at-least-once", action="store_true", help="use no transactions; a crash may repeat results")
    add("--transactional-prefix", metavar="TEXT", help="of the transactional ids (default: GROUP.TOPIC.)")
    kafka_options.add_connection_options(parser)
    options.add_model_options(parser)
    options.add_column_options(parser)
    options.add_monitoring_options(parser)


def run_command(args: argparse.Namespace) -> None:
    from marginstream.cli.run_context import open_run_context
    from marginstream.io.kafka.clients.connection import ConnectionOptions
    from marginstream.io.kafka.topics import Topics
    from marginstream.io.schema.options import ReadOptions
    from marginstream.pipeline.kafka.job import Job
    from marginstream.pipeline.kafka.worker import run_worker
    from marginstream.pipeline.settings import Settings
    from marginstream.pipeline.worker_status import WorkerStatus

    topics = options.build_from_args(Topics, args)
    job = options.build_from_args(
        Job,
        args,
        connection=options.build_from_args(ConnectionOptions, args),
        topics=topics,
        settings=options.build_from_args(Settings, args, pipeline=args.pipeline or topics.group),
        read_options=options.build_from_args(ReadOptions, args),
    )
    if args.dry_run:
        from marginstream.pipeline.kafka.dry_run import perform_dry_run

        for line in _format_dry_run(perform_dry_run(job), topics):
            print(escape_control_characters(line))
        return
    gc.set_threshold(_GC_THRESHOLD_OBJECTS)
    status = WorkerStatus()
    with (
        open_run_context(job.settings, is_unbounded=True, status=status) as context,
        _enforce_stop_timeout(context.stop_event),
    ):
        run_worker(job, context.observers, context.stop_event, status)
    if status.tombstone_count:
        log.info("Tombstones skipped: %s", f"{status.tombstone_count:,}")
    if status.late_label_count:
        log.info("Late labels learned: %s", f"{status.late_label_count:,}")
    if context.summary.row_count:
        log.info("The results are on %s.", job.topics.output)
    if context.summary.reject_count:
        log.warning("the rejected records are on %s", job.topics.rejected)


@contextmanager
def _enforce_stop_timeout(stop_event: threading.Event) -> Iterator[None]:
    """Exit the process if the block does not end soon after ``stop_event``. That loses no record."""
    finished = threading.Event()

    def run_watchdog() -> None:
        while not stop_event.is_set():
            if finished.is_set():
                return
            time.sleep(0.2)
        if not finished.wait(_STOP_TIMEOUT_SECONDS):
            log.error(
                "the final commit timed out after %.0f s; the next worker resumes from the previous commit",
                _STOP_TIMEOUT_SECONDS,
            )
            os._exit(1)

    threading.Thread(target=run_watchdog, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def _format_dry_run(report: DryRunReport, topics: Topics) -> Iterator[str]:
    from marginstream.io.kafka.acls import list_required_acls
    from marginstream.pipeline.observers.schema_log import format_schema_lines

    def describe_existence(topic: str) -> str:
        states = {True: "exists", False: "missing", None: "not visible to this user"}
        return states[report.topic_exists.get(topic)]

    yield f"Read {report.record_count:,} records of {topics.topic}, and wrote nothing."
    if report.authorization_error:
        yield f"{report.authorization_error}."
    if report.schema:
        yield ""
        yield from format_schema_lines(report.schema)
    missing_topics = [spec.name for spec in report.output_specs if not report.topic_exists.get(spec.name)]
    for title, lines in {
        "The first results": report.example_results,
        f"Would be rejected ({len(report.rejects):,})": report.rejects[:_MAX_EXAMPLE_REJECTS],
        "Topics to read": [f"{name}: {describe_existence(name)}" for name in topics.inputs],
        "Topics to write": [f"{spec}: {describe_existence(spec.name)}" for spec in report.output_specs],
        "ACLs": list_required_acls(topics),
        "ACLs to create what is missing": [f"Create on Topic {name}" for name in missing_topics],
    }.items():
        if lines:
            yield from ("", f"{title}:", *(f"  {line}" for line in lines))
