import json
import threading
from contextlib import contextmanager

import pytest
from confluent_kafka.admin import NewPartitions

from marginstream.io import ReadOptions
from marginstream.io.kafka.clients.connection import ConnectionOptions
from marginstream.io.kafka.topics import Topics
from marginstream.pipeline.kafka import partition_sampler
from marginstream.pipeline.kafka.job import Job
from marginstream.pipeline.kafka.worker import run_worker
from marginstream.pipeline.observers.scores import compute_adjusted_rand_index
from marginstream.pipeline.settings import Settings
from marginstream.pipeline.worker_status import WorkerStatus
from tests.support import kafka
from tests.support.command import run_cli, wait_until
from tests.support.kafka import Topic, make_blob_records, make_rotating_records

pytestmark = kafka.MARKS


def partition_by_true_label(index, record):
    return record["true_label"]


@contextmanager
def run_worker_threads(topic, worker_count, client="kafka-python"):
    """Run workers on threads, and yield their statuses once all are ready and one is the leader."""
    connection = ConnectionOptions([topic.address], client, client_setting=["heartbeat.interval.ms=100"])
    job = Job(connection, Topics(topic.name), Settings(k=4), ReadOptions(features=("x", "y")))
    stop_event, statuses = threading.Event(), [WorkerStatus() for _ in range(worker_count)]
    threads = [threading.Thread(target=run_worker, args=(job, [], stop_event, status)) for status in statuses]
    for thread in threads:
        thread.start()
    try:
        wait_until(
            lambda: all(s.is_ready for s in statuses) and [s.role for s in statuses].count("leader") == 1
        )
        yield statuses
    finally:
        stop_event.set()
        for thread in threads:
            thread.join()


@pytest.mark.parametrize(("worker_count", "rate"), [(1, None), (2, None), (1, 4000), (2, 4000)])
def test_partitions_split_by_class_score_as_the_unsplit_file(worker_count, rate, tmp_path):
    records, file, output = make_rotating_records(12_000), tmp_path / "in.jsonl", tmp_path / "output.jsonl"
    file.write_text("".join(json.dumps(record) + "\n" for record in records))
    assert run_cli("replay", file, "-k", 4, "--features", "x,y", "-o", output).exit_code == 0
    replayed = [json.loads(line)["cluster"] for line in output.read_text().splitlines()]

    topic = Topic(4)
    with run_worker_threads(topic, worker_count) as statuses:
        # A transaction makes the whole backlog appear at once.
        topic.produce_records(
            records, partition_by_true_label, rate=rate, **({} if rate else {"transactional_id": topic.name})
        )
        topic.wait_for_outputs()
        wait_until(lambda: not any(lag for status in statuses for lag in status.lag.values()))
    topic.assert_exactly_once()
    true_labels = [record["true_label"] for record in records]
    kafka_ari, replay_ari = (
        compute_adjusted_rand_index(true_labels[500:], ids[500:])
        for ids in (topic.read_ids_in_input_order(), replayed)
    )
    assert replay_ari > 0.8
    assert kafka_ari > replay_ari - 0.05


@pytest.mark.parametrize("client", kafka.CLIENTS)
def test_on_a_busy_topic_the_leader_learns_a_sample_of_all_partitions(client, monkeypatch):
    monkeypatch.setattr(partition_sampler, "_BURST_RECORDS", 600)
    monkeypatch.setattr(partition_sampler, "_RECORDS_PER_SECOND", 300)
    monkeypatch.setattr(partition_sampler, "_RESUME_AT_RECORDS", 300)
    topic = Topic(4)
    with run_worker_threads(topic, 2, client):
        topic.produce_records(make_blob_records(12_000), partition_by_true_label, rate=8000)
        topic.wait_for_outputs()
    topic.assert_exactly_once()
    topic.assert_one_id_per_true_label()
    model = topic.read_saved_model()
    assert model.rows < 10_000
    assert all(0.15 < share < 0.35 for share in model.stats().shares.values())


def test_a_worker_without_partitions_is_a_standby_and_a_new_partition_is_read_from_its_start():
    topic = Topic(1)
    topic.produce_records(make_blob_records(600))
    with run_worker_threads(topic, 2) as statuses:
        topic.wait_for_outputs()
        assert sorted(status.role for status in statuses) == ["leader", "standby"]
    topic.admin.create_partitions([NewPartitions(topic.name, 2)])[topic.name].result()
    topic.produce_records(make_blob_records(100, 1), lambda *_: 1)
    topic.run_until_idle("--from", "latest")
    topic.assert_exactly_once()
    topic.assert_one_id_per_true_label()
