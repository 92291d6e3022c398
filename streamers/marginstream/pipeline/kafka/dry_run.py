"""``--dry-run``: processes a sample of the input as a worker would, but writes nothing and joins no group."""

from __future__ import annotations

import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from marginstream.io.kafka.clients.defaults import REQUEST_TIMEOUT_SECONDS
from marginstream.io.kafka.clients.errors import AuthorizationError
from marginstream.io.kafka.clients.factory import create_client
from marginstream.io.kafka.clients.protocols import EARLIEST, LATEST, Client
from marginstream.io.kafka.clients.records import Records, concatenate_records
from marginstream.io.kafka.interleave import Interleaver
from marginstream.io.kafka.model_topic import ModelTopicReader
from marginstream.io.kafka.offsets import find_offsets_at
from marginstream.io.kafka.outbox import encode_results
from marginstream.io.kafka.provisioning import TopicSpec, count_input_partitions, list_output_specs
from marginstream.io.parsing.limits import INFERENCE_SAMPLE_ROWS
from marginstream.io.schema.sample_buffer import SampleBuffer
from marginstream.pipeline.kafka.initial_model import load_initial_model
from marginstream.pipeline.kafka.job import Job
from marginstream.pipeline.kafka.reader import FETCH_DURATION_SECONDS
from marginstream.pipeline.labeller import Labeller

if TYPE_CHECKING:
    from collections.abc import Sequence

    from marginstream.io import Reject
    from marginstream.io.schema.schema import Schema

# Enough to show the format of the results.
_MAX_EXAMPLE_RESULTS = 5


@dataclass
class DryRunReport:
    topic_exists: dict[str, bool | None] = field(default_factory=dict)
    """By topic name. None if this principal may not describe the topic."""
    output_specs: list[TopicSpec] = field(default_factory=list)
    record_count: int = 0
    schema: Schema | None = None
    example_results: list[str] = field(default_factory=list)
    rejects: Sequence[Reject] = ()
    authorization_error: str | None = None
    """The denied request that ended the dry run early."""


def perform_dry_run(job: Job) -> DryRunReport:
    report = DryRunReport()
    with closing(create_client(job.connection)) as client:
        try:
            partition_count = count_input_partitions(client, job.topics)
            report.output_specs = list_output_specs(job.topics, partition_count)
            for name in [*job.topics.inputs, *(spec.name for spec in report.output_specs)]:
                report.topic_exists[name] = _check_topic_exists(client, name)
            _process_sample(job, client, range(partition_count), report)
        except AuthorizationError as error:
            report.authorization_error = str(error)
            report.output_specs = report.output_specs or list_output_specs(job.topics, 1)
    return report


def _check_topic_exists(client: Client, topic: str) -> bool | None:
    try:
        return client.get_partition_count(topic) > 0
    except AuthorizationError:
        return None


def _process_sample(job: Job, client: Client, partitions: range, report: DryRunReport) -> None:
    """Add the schema, the rejects and the first results of a sample to ``report``."""
    with ExitStack() as stack:
        model_reader, newest = None, None
        if report.topic_exists[job.topics.model_topic]:
            model_reader = stack.enter_context(closing(ModelTopicReader(client, job.topics)))
            newest = model_reader.find_newest()
        active = load_initial_model(job, model_reader, newest)
    records = _read_sample(job, client, partitions)
    if active.decoder.schema is None:
        active.decoder.infer_schema(records)
    batch = active.decoder.decode_batch(records, evolve_schema=not job.settings.frozen)
    report.record_count, report.schema, report.rejects = len(records), batch.schema, batch.rejects
    if len(batch):
        labeller = Labeller(active.model, is_unbounded=False, should_learn=lambda: not job.settings.frozen)
        (results,) = labeller.add_batch(batch) or labeller.flush()
        model_version = newest.manifest.version if newest else 1
        values = encode_results(results, model_version, include_names=job.include_names)
        report.example_results = [value.decode() for value in values[:_MAX_EXAMPLE_RESULTS]]


def _read_sample(job: Job, client: Client, partitions: range) -> Records:
    """Read the first records at ``--from``, or the newest records if there are none."""
    topic = job.topics.topic
    starts = find_offsets_at(client, topic, partitions, job.parse_start_timestamp())
    ends = client.list_offsets(topic, partitions, LATEST)
    if starts == ends:
        log_starts = client.list_offsets(topic, partitions, EARLIEST)
        offset_count = INFERENCE_SAMPLE_ROWS // len(partitions) + 1
        starts = {
            partition: max(log_starts[partition], ends[partition] - offset_count) for partition in partitions
        }
    with closing(client.create_consumer(job.topics.group, topic)) as consumer:
        interleaver, sample = Interleaver(consumer, starts), SampleBuffer[Records]()
        deadline = time.monotonic() + REQUEST_TIMEOUT_SECONDS
        while (
            sample.record_count < INFERENCE_SAMPLE_ROWS
            and any(offset < ends[partition] for partition, offset in interleaver.get_positions().items())
            and time.monotonic() <= deadline
        ):
            interleaver.fetch_records(FETCH_DURATION_SECONDS)
            records = interleaver.take_oldest(INFERENCE_SAMPLE_ROWS - sample.record_count)
            sample.add_part(records, len(records))
    return concatenate_records(sample.parts)
