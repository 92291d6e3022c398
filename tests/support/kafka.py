"""One broker per test process, and topics that are written and read as a user would.

A test module takes ``pytestmark = kafka.MARKS``, and calls `get_shared_broker` or creates a `Topic`.
"""

import atexit
import json
import tempfile
import time
import uuid
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from marginstream.io.kafka.clients.connection import ConnectionOptions
from marginstream.io.kafka.model_topic import read_model
from marginstream.io.kafka.topics import Topics
from tests.support import command
from tests.support.broker import Broker, find_missing_programs

MARKS = [pytest.mark.server, pytest.mark.xdist_group("kafka")]
CLIENTS = ["kafka-python", "confluent"]
# A crashed worker's session and transaction time out within seconds.
SHORT_TIMEOUT_OPTIONS = [
    "-X",
    "session.timeout.ms=2500",
    "-X",
    "heartbeat.interval.ms=200",
    "-X",
    "transaction.timeout.ms=3000",
]
CENTERS = np.array([[0, 0], [10, 0], [0, 10], [10, 10]])
_CLIENT_SETTINGS = {"log_level": 0, "reconnect.backoff.max.ms": 200, "retry.backoff.max.ms": 200}


@cache
def get_shared_broker():
    if missing := find_missing_programs(secure=True):
        pytest.skip(f"a real Kafka broker needs {' and '.join(missing)}")
    stack = ExitStack()
    atexit.register(stack.close)
    directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    return stack.enter_context(Broker(directory, secure=True))


def make_blob_records(count, seed=0):
    """Return records of four well-separated clusters, with the fields x, y and true_label."""
    random = np.random.default_rng(seed)
    true_labels = random.integers(len(CENTERS), size=count)
    points = (CENTERS[true_labels] + random.normal(size=(count, 2))).round(3)
    return [
        {"x": x, "y": y, "true_label": label}
        for (x, y), label in zip(points.tolist(), true_labels.tolist(), strict=True)
    ]


def make_rotating_records(count):
    """Return numbered records of four clusters that rotate by 180 degrees, so that a stale model is wrong."""
    records = make_blob_records(count)
    for index, record in enumerate(records):
        angle = np.pi * (record["true_label"] / 2 + index / count)
        noise = np.array([record["x"], record["y"]]) - CENTERS[record["true_label"]]
        record["x"], record["y"] = (10 * np.array([np.cos(angle), np.sin(angle)]) + noise).round(3).tolist()
        record["number"] = index
    return records


class Topic:
    """A new topic. `produced_records` maps each produced (partition, offset) to its record."""

    def __init__(self, partitions=1, name=None, address=None, **config):
        self.address = address or get_shared_broker().address
        self.name, self.partitions = name or f"t{uuid.uuid4().hex[:8]}", partitions
        self.group = f"marginstream-{self.name}"
        self.admin = AdminClient({"bootstrap.servers": self.address} | _CLIENT_SETTINGS)
        self.produced_records = {}
        config = {name.replace("_", "."): str(value) for name, value in config.items()}
        self.admin.create_topics([NewTopic(self.name, partitions, config=config)])[self.name].result()
        command.wait_until(lambda: self.has_topic(""))

    def has_topic(self, suffix):
        """Whether a topic exists whose name is this one's plus `suffix`."""
        return self.name + suffix in self.admin.list_topics(timeout=30).topics

    def produce_records(
        self, records, partition=lambda index, record: 0, key=lambda index: None, rate=None, **settings
    ):
        """Produce dicts, bytes or tombstones (None), with timestamps that keep their order."""
        settings = {name.replace("_", "."): value for name, value in settings.items()}
        producer = Producer(
            {"bootstrap.servers": self.address, "enable.idempotence": True} | _CLIENT_SETTINGS | settings
        )
        producer.list_topics(self.name, timeout=30)
        if "transactional.id" in settings:
            producer.init_transactions()
            producer.begin_transaction()
        start, failures = time.time(), []
        first_timestamp = 0 if rate else int(start * 1000) - len(records)

        def make_delivery_callback(record):
            def on_delivery(error, message):
                failures.extend([error] if error else [])
                self.produced_records[message.partition(), message.offset()] = record

            return on_delivery

        for index, record in enumerate(records):
            if rate:
                time.sleep(max(0, start + index / rate - time.time()))
            value = json.dumps(record).encode() if isinstance(record, dict) else record
            options = {
                "partition": partition(index, record),
                "timestamp": 0 if rate else first_timestamp + index,
            }
            producer.produce(
                self.name, value, key(index), on_delivery=make_delivery_callback(record), **options
            )
            producer.poll(0)
        assert producer.flush(command.TIMEOUT_SECONDS) == 0
        assert not failures
        if "transactional.id" in settings:
            producer.commit_transaction()

    def create_consumer(self, **settings):
        defaults = {"bootstrap.servers": self.address, "group.id": "test", "enable.auto.commit": False}
        return Consumer(
            defaults
            | {"fetch.wait.max.ms": 20, "isolation.level": "read_committed"}
            | _CLIENT_SETTINGS
            | settings
        )

    def read_messages(self, suffix=""):
        """Return all committed messages of the topic whose name is this one's plus `suffix`."""
        name, messages = self.name + suffix, []
        with closing(self.create_consumer(**{"enable.partition.eof": True})) as consumer:
            unfinished = set(consumer.list_topics(name, timeout=30).topics[name].partitions)
            consumer.assign([TopicPartition(name, partition, -2) for partition in unfinished])
            while unfinished:
                for message in consumer.consume(100_000, 0.02):
                    if not message.error():
                        messages.append(message)
                    elif message.error().code() == KafkaError._PARTITION_EOF:
                        unfinished.discard(message.partition())
                    else:
                        raise KafkaException(message.error())
        return messages

    @contextmanager
    def follow_messages(self, suffix):
        """Yield a function that returns the messages written since the last call."""
        name = self.name + suffix
        with closing(self.create_consumer()) as consumer:
            keys = [
                TopicPartition(name, p, -1)
                for p in consumer.list_topics(name, timeout=30).topics[name].partitions
            ]
            consumer.assign(keys)
            yield lambda: [message for message in consumer.consume(100_000, 0.005) if not message.error()]

    def read_saved_model(self):
        return read_model(ConnectionOptions([self.address]), Topics(self.name))[0].model

    def read_results(self):
        return [json.loads(message.value()) for message in self.read_messages(".clusters")]

    def read_rejects(self):
        """Return the headers of each rejected record, with its ``key`` and ``value``."""
        return [
            {name: value.decode() for name, value in m.headers()} | {"key": m.key(), "value": m.value()}
            for m in self.read_messages(".rejected")
        ]

    def count_outputs(self):
        """Count the results and rejects of each input (partition, offset)."""
        outputs = self.read_results() + [r for r in self.read_rejects() if r["topic"] == self.name]
        return Counter((int(output["partition"]), int(output["offset"])) for output in outputs)

    def wait_for_outputs(self):
        expected = {position for position, record in self.produced_records.items() if record is not None}
        try:
            command.wait_until(lambda: expected <= self.count_outputs().keys() or time.sleep(0.2))
        except AssertionError as error:
            error.add_note(self._describe_missing_outputs(expected - self.count_outputs().keys()))
            raise

    def _describe_missing_outputs(self, missing):
        """Report the offsets that distinguish lost records, a stalled worker and an open transaction."""
        request = [ConsumerGroupTopicPartitions(self.group)]
        group = self.admin.list_consumer_group_offsets(request)[self.group].result().topic_partitions
        lines = [
            f"{len(missing)} records have no output, from the offsets {dict(sorted(missing, reverse=True))}",
            f"the group's offsets: { {key.partition: key.offset for key in group} }",
        ]
        keys = [TopicPartition(f"{self.name}.clusters", p) for p in range(self.partitions)]
        ends = dict.fromkeys([*keys, TopicPartition(f"{self.name}.rejected", 0)], OffsetSpec.latest())
        for level in IsolationLevel:
            futures = self.admin.list_offsets(ends, isolation_level=level).values()
            lines.append(f"the outputs' ends, {level.name}: {[end.result().offset for end in futures]}")
        return "\n".join(lines)

    def assert_exactly_once(self):
        assert self.count_outputs() == Counter(
            position for position, record in self.produced_records.items() if record is not None
        )

    def read_ids_in_input_order(self):
        ids = {
            self.produced_records[r["partition"], r["offset"]]["number"]: r["cluster"]
            for r in self.read_results()
        }
        return [ids[number] for number in range(len(self.produced_records))]

    def count_ids_by_true_label(self):
        """Return a Counter of cluster ids for each true label."""
        ids = {}
        for result in self.read_results():
            label = self.produced_records[result["partition"], result["offset"]]["true_label"]
            ids.setdefault(label, Counter())[result["cluster"]] += 1
        return ids

    def assert_one_id_per_true_label(self):
        ids = self.count_ids_by_true_label()
        assert len({counts.most_common(1)[0][0] for counts in ids.values()}) == len(ids), ids
        assert all(max(counts.values()) >= 0.98 * counts.total() for counts in ids.values()), ids

    def build_arguments(self, *options):
        return ["kafka", self.name, "--brokers", self.address, *options]

    def run_until_idle(self, *options):
        """Run a worker in this process until the topic is idle, and return its standard error."""
        exit_code, stderr = command.run_cli(*self.build_arguments("--until-idle", 0.2, *options))
        assert exit_code == 0, stderr
        return stderr

    @contextmanager
    def start_worker(self, *options):
        """Start a worker process, whose ``read_stderr()`` returns its standard error so far."""
        with (
            tempfile.NamedTemporaryFile() as log,
            command.start_process(*self.build_arguments(*options), stderr=log) as process,
        ):
            process.read_stderr = lambda: Path(log.name).read_text()
            try:
                yield process
            except AssertionError as error:
                error.add_note(
                    f"a worker with the exit code {process.poll()} logged:\n{process.read_stderr()}"
                )
                raise
